import { sha256 } from "./digest.ts";
import type { Environment } from "./names.ts";
import type { Contract, Settings } from "./settings.ts";
import type { FunctionSnapshot } from "./snapshot.ts";

export interface Placement {
  readonly org: string;
  readonly project: string;
  readonly environment: Environment;
}

/** An artifact with its owner and resolved settings: what a runner deploys. */
export interface Revision extends Placement, Readonly<Settings> {
  /** A hash of all the other fields. It is the same on the burst runner, where only `runner` differs. */
  readonly id: string;
  readonly function: string;
  /** The artifact's digest. */
  readonly version: string;
  readonly contract: Contract;
  /** The id of the test that it was made for. */
  readonly test?: string | undefined;
  /** Only on the burst runner: what `runner` was when the id was made. */
  readonly home?: string | undefined;
}

/** What a line of a log is filed under. */
export type LogSource = Pick<Revision, keyof Placement | "function" | "version">;

export function revisionOf({ org, project, environment }: Placement, fn: FunctionSnapshot): Revision {
  const { name, version, contract } = fn;
  const fields = {
    org,
    project,
    environment,
    function: name,
    version,
    contract,
    ...fn.environments[environment],
  };
  return { id: idOf(fields), ...fields };
}

/** A copy that shares no instance with the original. */
export function forTest({ id: _, ...fields }: Revision, test: string): Revision {
  return { id: idOf({ ...fields, test }), ...fields, test };
}

export function hasTrueId({ id, home, ...fields }: Revision): boolean {
  if (home === undefined) return id === idOf(fields);
  return fields.runner === fields.burst && id === idOf({ ...fields, runner: home });
}

/** The revision as its burst runner has it. */
export function burstOf(revision: Revision): Revision | undefined {
  const { burst, runner, home = runner } = revision;
  return burst === undefined ? undefined : { ...revision, runner: burst, home };
}

/** The revision once for each runner that it names. */
export function onEachRunner(revision: Revision): Revision[] {
  return [revision, burstOf(revision) ?? []].flat();
}

export function placementKey({ org, project, environment }: Placement): string {
  return `${org}/${project}/${environment}`;
}

/** The same for all revisions of a function in an environment. */
export function functionKey({ org, project, environment, function: fn }: Omit<LogSource, "version">): string {
  return `${org}/${project}/${environment}/${fn}`;
}

/** Tells a revision on one runner from the same on another. */
export function keyOnRunner({ runner, id }: Pick<Revision, "runner" | "id">): string {
  return `${runner}/${id}`;
}

function idOf(fields: Omit<Revision, "id">): string {
  return sha256(JSON.stringify(fields, sortKeys));
}

function sortKeys(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
