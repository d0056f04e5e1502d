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
  /** A hash of all the other fields. */
  readonly id: string;
  readonly function: string;
  /** The artifact's digest. */
  readonly version: string;
  readonly contract: Contract;
}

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
  return { id: sha256(JSON.stringify(fields, sortKeys)), ...fields };
}

function sortKeys(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
