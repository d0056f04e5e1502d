/** A project's workspace: its folder's files as the CLI last sent them, and the console's edits on top. */
import { z } from "zod";
import { Activation, FailedBuild } from "./api.ts";
import { counted, InputsByFunction, SourcePath, sizeProblem } from "./build.ts";
import { MANIFEST_FILE } from "./manifest.ts";
import { Digest } from "./names.ts";
import { table } from "./problems.ts";
import { Snapshot } from "./snapshot.ts";
import { SavedVersion } from "./typed/draft.ts";
import { hasBuildCommand } from "./workers/build-command.ts";

export const TSCONFIG_FILE = "tsconfig.json";

const SOURCE_EXTENSION = /\.(?:[cm]?[jt]s|[jt]sx|jsonc?|txt|html|sql)$/;
/** Other tools act on these. */
const RESERVED = /^(?:node_modules|package(?:-lock)?\.json|npm-shrinkwrap\.json|wrangler\.jsonc?)$/;

/** As a file system that ignores case compares names. */
function folded(path: string): string {
  return path.normalize("NFKC").toUpperCase().toLowerCase();
}

/** `loams pull` writes these on a colleague's machine. */
export const WorkspacePath = SourcePath.superRefine((path, context) => {
  const names = folded(path).split("/");
  const reserved = names.find((name) => RESERVED.test(name));
  if (names.some((name) => name.startsWith(".")))
    context.addIssue("must have no part that begins with a dot");
  else if (/[:\p{Cf}]/u.test(path)) context.addIssue("must have no colon or invisible character");
  else if (reserved) context.addIssue(`must not name ${reserved}`);
  else if (path !== MANIFEST_FILE && !SOURCE_EXTENSION.test(path))
    context.addIssue(
      `must be ${MANIFEST_FILE}, or a TypeScript, JavaScript, .json, .txt, .html or .sql file`,
    );
});

/** Why `paths` can't all be in one folder on every machine. Clashes among `existing` are let be. */
export function clashAmong(paths: Iterable<string>, existing: Iterable<string> = []): string | undefined {
  // A folder's name ends in a slash.
  const partsOf = (path: string): string[] => [
    ...[...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1)),
    path,
  ];
  const keyOf = (part: string): string => folded(part.replace(/\/$/, ""));
  const known = new Set([...existing].flatMap(partsOf));
  const spellings = new Map([...known].map((part) => [keyOf(part), part]));
  for (const path of paths) {
    for (const part of partsOf(path).filter((it) => !known.has(it))) {
      const other = spellings.get(keyOf(part)) ?? part;
      if (other !== part) return `${path} clashes with ${other}`;
      spellings.set(keyOf(part), part);
    }
  }
  return undefined;
}

/** As a workspace holds text: with LF, and no byte order mark. */
export function plainText(text: string): string {
  const lines = text.replace(/^\uFEFF+/, "").replace(/\r+(\n?)/g, (all, feed) => feed || all);
  return lines.toWellFormed();
}

function onceEach(files: { path: string }[], context: z.RefinementCtx): void {
  const seen = new Set<string>();
  for (const [i, { path }] of files.entries()) {
    if (seen.has(path)) context.addIssue({ code: "custom", path: [i, "path"], message: "comes twice" });
    seen.add(path);
  }
}

const WorkspaceFile = z.object({
  path: WorkspacePath,
  content: z.string().nullable().describe("Null if it was deleted in the console"),
  digest: Digest.nullable().describe("Of `content`"),
  base: z.string().nullable().describe("The folder's text, for an edited file that the folder has"),
  edited: z.object({ at: z.string(), by: z.string().describe("The id of the token") }).nullable(),
});
export type WorkspaceFile = z.infer<typeof WorkspaceFile>;

export const Workspace = z.object({
  id: z.string().describe("Tells it from that of any other project, on any server"),
  revision: Digest,
  editable: z.boolean().describe("False if the project was last deployed without its sources"),
  files: z.array(WorkspaceFile),
});
export type Workspace = z.infer<typeof Workspace>;

const FileChange = table({
  path: WorkspacePath,
  content: z
    .string()
    .refine(
      (text) => !hasBuildCommand(plainText(text)),
      "must not be a Wrangler config with a build.command, which would run on the machine of whoever pulls it",
    )
    .nullable()
    .describe("Null deletes it"),
  replaces: Digest.nullable().describe("Its present digest, or null if it must not exist"),
});
export type FileChange = z.infer<typeof FileChange>;

export const WorkspacePatch = table({ files: counted(z.array(FileChange).min(1).superRefine(onceEach)) });

export const AtRevision = table({ revision: Digest });

export const WorkspaceSave = z.object({
  log: z.string(),
  versions: z.array(SavedVersion).nullable().describe("Null if the build failed"),
});
export type WorkspaceSave = z.infer<typeof WorkspaceSave>;

export const WorkspaceDeploy = z.object({
  log: z.string(),
  activation: Activation.nullable().describe("Null if the build failed"),
});

const FolderFiles = z
  .array(table({ path: WorkspacePath, content: z.string() }))
  .superRefine((files, context) => {
    onceEach(files, context);
    const paths = files.map(({ path }) => path);
    const problem = paths.includes(MANIFEST_FILE) ? clashAmong(paths) : `must include ${MANIFEST_FILE}`;
    for (const message of [problem, sizeProblem(files)]) if (message) context.addIssue(message);
  });

export const FolderSources = table({
  files: counted(FolderFiles),
  inputs: InputsByFunction.describe("Which of the files each function was built from"),
});
export type FolderSources = z.infer<typeof FolderSources>;

const FromFolder = table({
  sources: FolderSources.optional().describe("They replace the workspace. Without them it is removed"),
  workspace_revision: Digest.optional().describe(
    "The revision whose edits the client has merged or discards",
  ),
});
export type FromFolder = z.infer<typeof FromFolder>;

export const NewDeployment = table({
  snapshot: Snapshot,
  ...FromFolder.shape,
  build_log: FailedBuild.shape.build_log.default(""),
});

/** The first few, for a message. */
export function listOf(paths: readonly string[]): string {
  const more = paths.length > 20 ? ` and ${paths.length - 20} more` : "";
  return paths.slice(0, 20).join(", ") + more;
}

export function unpulledEdits(paths: readonly string[]): string {
  const remedy = "run `loams pull` to merge them into the folder, or `loams deploy --discard-edits`";
  return `The console has edits to ${listOf(paths)}; ${remedy}`;
}
