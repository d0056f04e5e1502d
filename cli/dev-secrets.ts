/** The secrets of `loams dev`, which it reads from a file of the project and holds only in memory. */
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import type { WorkerHome } from "../builder/function-build.ts";
import { LoamsError } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import { EnvName } from "../model/names.ts";
import { flawOf } from "../model/secrets.ts";
import { type Snapshot, serverSecretsOf } from "../model/snapshot.ts";
import { textOf } from "./secret-input.ts";

const DEV_VARS = ".dev.vars";

/**
 * The syntax of dotenv, by which Wrangler reads these files. Node's `parseEnv` differs: it ends a value at an escaped
 * quote, and takes the next line for the value of `NAME= `.
 */
const ENTRY =
  /^[ \t]*(?:export[ \t]+)?([\w.-]+)(?:[ \t]*=|:[ \t])[ \t]*(?:(["'`])((?:\\\2|(?!\2)[\s\S])*)\2[ \t]*(?:#.*)?$|([^#\n]*))/gm;

export interface DevSecrets {
  /** The one that was read, or else the one to make. */
  file: string;
  /** Of declared names only, unless a Worker gets all. */
  values: Map<string, string>;
  missing: string[];
}

export function devSecrets(
  root: string,
  { functions, endpoints = {}, queries = {} }: Pick<Snapshot, "functions" | "endpoints" | "queries">,
  homes: readonly WorkerHome[] = [],
): DevSecrets {
  const declared = new Set([
    ...functions.flatMap((fn) => fn.environments.development.secrets ?? []),
    ...serverSecretsOf(Object.values(endpoints), Object.values(queries)),
  ]);
  const takesAll = functions.some((fn) => fn.environments.development.worker?.all_secrets);
  const isHome = homes.some((it) => join(it.folder) === ".");
  const files = [...homes.flatMap((it) => filesIn(root, it)), ...(isHome ? [] : filesIn(root))];
  const [file = DEV_VARS] = files;
  const found = new Map(declared.size > 0 || takesAll ? files.flatMap((it) => entriesOf(root, it)) : []);
  const further = takesAll ? found.keys().filter((name) => EnvName.safeParse(name).success) : [];
  const values = new Map<string, string>();
  for (const name of [...declared, ...further]) {
    const value = found.get(name);
    if (!value) continue;
    const flaw = flawOf(value);
    if (flaw) refuse(`${file}: ${name} ${flaw}`);
    values.set(name, value);
  }
  return { file, values, missing: [...declared].filter((name) => !values.has(name)) };
}

/** Later ones come before earlier ones. A Worker has the further ones that Wrangler would read. */
function filesIn(root: string, home?: WorkerHome): string[] {
  const { folder = ".", environment } = home ?? {};
  // Python's virtual environments are often a folder named .env.
  const isThere = (name: string): boolean =>
    statSync(join(root, name), { throwIfNoEntry: false })?.isFile() ?? false;
  const variants = (name: string): string[] =>
    [name, ...(environment ? [`${name}.${environment}`] : [])].map((it) => join(folder, it));
  const devVars = variants(DEV_VARS).findLast(isThere);
  if (devVars) return [devVars];
  return variants(".env")
    .flatMap((name) => (home ? [name, `${name}.local`] : name))
    .filter(isThere);
}

function entriesOf(root: string, file: string): [string, string | undefined][] {
  const path = join(root, file);
  if (statSync(path).size > LIMITS.configFileBytes)
    refuse(`${file}: is larger than ${LIMITS.configFileBytes / MIB} MiB`);
  const text = textOf(readFileSync(path));
  if (text === undefined || text.includes("\0")) refuse(`${file}: is not UTF-8 text; save it as UTF-8`);
  return [...text.replace(/\r\n?/g, "\n").matchAll(ENTRY)].map(([, name = "", quote, quoted, bare]) => [
    name,
    quote === '"' ? quoted?.replaceAll("\\n", "\n").replaceAll("\\r", "\r") : (quoted ?? bare?.trim()),
  ]);
}

function refuse(message: string): never {
  throw new LoamsError("VALIDATION_ERROR", message);
}
