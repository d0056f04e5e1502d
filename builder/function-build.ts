import type { Message } from "esbuild";
import type { FunctionManifest } from "../model/manifest.ts";
import type { FunctionSnapshot } from "../model/snapshot.ts";
import type { Schedule } from "../model/typed/schedule.ts";
import type { Signature } from "../model/typed/signature.ts";
import type { Project } from "./project.ts";

const SOURCE_LINE_LENGTH = 160;

export interface FunctionBuild {
  /** The packed artifact, unless the log has errors. */
  bytes: Uint8Array | undefined;
  log: string[];
  /** The absolute paths of the source files. */
  inputs: Set<string>;
  /** The globals that its bundle for Node names, and that only workerd has. */
  lacking?: string[];
  /** The names that its `durable` module exports. */
  durable?: string[] | undefined;
  /** Of a typed function, and the functions that it calls. */
  typed?: Signature;
  calls?: string[];
  /** Whether its code names a `scheduled` method. */
  mayBeScheduled?: boolean;
  /** Of a Worker: what its Wrangler config decides, its cron triggers, and the function that holds its assets. */
  snapshot?: Partial<FunctionSnapshot>;
  schedules?: Record<string, Schedule>;
  site?: { bytes: Uint8Array; snapshot: Omit<FunctionSnapshot, "version"> };
  home?: WorkerHome;
}

/** Where Wrangler would look for a Worker's `.dev.vars`, and for which environment's. */
export interface WorkerHome {
  /** From the project's folder. */
  folder: string;
  environment: string | undefined;
}

/** Builds the functions of one contract. It may throw a `LoamsError` in place of a log with one error. */
export type Builder = (project: Project, name: string, fn: FunctionManifest) => Promise<FunctionBuild>;

export function placeOf({ location }: Message): string {
  return location ? `${location.file}:${location.line}:${location.column + 1}: ` : "";
}

export function describe(kind: "error" | "warning", message: Message): string {
  const isMissingPackage = /^Could not resolve "[^./]/.test(message.text);
  const isOfAFramework = message.text.startsWith('Could not resolve "virtual:');
  const remedy = isOfAFramework ? "build the app first" : "add it to package.json and run `npm install`";
  const advice = isMissingPackage ? `; ${remedy}` : "";
  const source = message.location?.lineText.trim().slice(0, SOURCE_LINE_LENGTH);
  return `${placeOf(message)}${kind}: ${message.text}${advice}${source ? `\n    ${source}` : ""}`;
}
