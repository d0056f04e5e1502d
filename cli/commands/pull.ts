import { mkdirSync, realpathSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { manifestDocument } from "../../builder/project.ts";
import { statOf } from "../../builder/stat.ts";
import { LoamsError } from "../../model/errors.ts";
import { MANIFEST_FILE } from "../../model/manifest.ts";
import { Name } from "../../model/names.ts";
import { parseAs } from "../../model/problems.ts";
import { clashAmong, listOf, Workspace } from "../../model/workspace.ts";
import { Client } from "../client.ts";
import type { ProjectOptions } from "../project-option.ts";
import { progress, report, table } from "../terminal.ts";
import { isDirect, writeAt } from "../workspace/folder.ts";
import { type FileMerge, mergesOf } from "../workspace/merges.ts";
import { type Note, notesOf, touchedIn, writeNotes } from "../workspace/notes.ts";

const REMARKS: Partial<Record<FileMerge["outcome"], string>> = {
  restored: "you deleted it, but the console has changed it",
  kept: "the console deleted it, but you have changed it",
  conflict: "choose between the marked lines",
  unresolved: "it still has the markers of an earlier pull",
  blocked: "a link, a folder or a binary file is in the way",
};
/** These have not taken in the console's text. */
const LEFT_ALONE = ["unresolved", "blocked"];

export async function pull(folder = ".", options: ProjectOptions): Promise<void> {
  const hasManifest = statOf(join(folder, MANIFEST_FILE)) !== undefined;
  const project = projectIn(folder, hasManifest, options);
  const workspace = await workspaceOf(project, hasManifest, options);
  mkdirSync(folder, { recursive: true });
  const root = realpathSync(folder);

  const notes = hasManifest ? notesOf(root, workspace) : new Map<string, Note>();
  const merges = mergesOf(root, hasManifest ? touchedIn(workspace, notes) : workspace.files, notes);
  // The manifest is last, so that a first pull that is cut short is still a first pull.
  const isManifest = ({ file }: FileMerge): number => Number(file.path === MANIFEST_FILE);
  for (const { file, outcome, text } of merges.toSorted((a, b) => isManifest(a) - isManifest(b))) {
    if (text !== undefined) writeAt(root, file.path, text);
    const { path, base, content, edited } = file;
    if ((edited || notes.has(path)) && !LEFT_ALONE.includes(outcome))
      notes.set(path, { path, base, content });
  }
  if (notes.size > 0) writeNotes(root, workspace, [...notes.values()]);

  const files = merges
    .filter(({ outcome }) => outcome !== "unchanged")
    .map(
      ({ file, outcome }) =>
        ({ path: file.path, outcome: !hasManifest && outcome === "restored" ? "created" : outcome }) as const,
    );
  if (files.length > 0) wakeDev(root);
  report(options, { project, revision: workspace.revision, files }, () =>
    files.length === 0
      ? "There is nothing to pull"
      : table(
          [],
          files.map(({ path, outcome }) => [outcome, path, REMARKS[outcome] ?? ""]),
        ),
  );
  if (!hasManifest && !options.json)
    progress("The server keeps only typed functions' sources, so those of any other are not here");
  const open = files.filter(({ outcome }) => outcome === "conflict" || LEFT_ALONE.includes(outcome));
  if (open.length > 0)
    throw new LoamsError(
      "CONFLICT",
      `Could not merge ${listOf(open.map(({ path }) => path))}; do so by hand`,
    );
}

function projectIn(folder: string, hasManifest: boolean, { project }: ProjectOptions): string {
  if (project === undefined) {
    if (hasManifest) return parseAs(Name, manifestDocument(folder).project, `${MANIFEST_FILE}: project`);
    throw new LoamsError(
      "VALIDATION_ERROR",
      `There is no ${MANIFEST_FILE} here; name a project with --project`,
    );
  }
  const own = hasManifest ? namedIn(folder) : undefined;
  if (own !== undefined && own !== project)
    throw new LoamsError(
      "VALIDATION_ERROR",
      `This is the folder of "${own}"; pull "${project}" into another`,
    );
  return parseAs(Name, project, "--project");
}

/** Nothing if the manifest can't be read, as when it has a conflict's markers. */
function namedIn(folder: string): string | undefined {
  try {
    return Name.parse(manifestDocument(folder).project);
  } catch {
    return undefined;
  }
}

/** The schema holds each path to the rules that the server should have. */
async function workspaceOf(
  project: string,
  hasManifest: boolean,
  options: ProjectOptions,
): Promise<Workspace> {
  const response = await new Client(options).send("GET", ["projects", project, "workspace"]);
  const workspace = parseAs(Workspace, await response.json().catch(() => undefined), "The server's answer");
  const clash = clashAmong(workspace.files.map(({ path }) => path));
  if (clash) throw new LoamsError("VALIDATION_ERROR", `The server's answer: ${clash}`);
  if (!hasManifest && workspace.files.length === 0)
    throw new LoamsError("NOT_FOUND", `The server has no sources of ${project}`);
  return workspace;
}

/** `loams dev` does not watch the notes, and may have looked at the files before those were written. */
function wakeDev(root: string): void {
  const [manifest, now] = [join(root, MANIFEST_FILE), new Date()];
  const isThere = statOf(manifest) && isDirect(root, MANIFEST_FILE);
  utimesSync(isThere ? manifest : root, now, now);
}
