import { dirname, resolve } from "node:path";
import { isProject, manifestDocument } from "../builder/project.ts";
import { LoamsError } from "../model/errors.ts";
import { MANIFEST_FILE } from "../model/manifest.ts";
import { Name } from "../model/names.ts";
import { parseAs } from "../model/problems.ts";
import type { Reporting } from "./terminal.ts";

export interface ProjectOptions extends Reporting {
  project?: string;
  org?: string;
}

/** The project that was named, or the one whose folder this is or lies in. */
export function impliedProject({ project }: ProjectOptions): string | undefined {
  if (project !== undefined) return parseAs(Name, project, "--project");
  const folder = projectFolder();
  return folder && parseAs(Name, manifestDocument(folder).project, `${MANIFEST_FILE}: project`);
}

export function projectFolder(): string | undefined {
  for (let folder = resolve(); ; folder = dirname(folder)) {
    if (isProject(folder)) return folder;
    if (folder === dirname(folder)) return undefined;
  }
}

export function projectOf(options: ProjectOptions): string {
  const project = impliedProject(options);
  if (project === undefined)
    throw new LoamsError("VALIDATION_ERROR", "Name a project with --project, or run this in its folder");
  return project;
}

/** Of something in the project, in the control API. */
export function projectPath(options: ProjectOptions, ...rest: string[]): string[] {
  return ["projects", projectOf(options), ...rest];
}
