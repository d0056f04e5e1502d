/** The secrets of `loams dev`, which it reads from a file of the project and holds only in memory. */
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { LoamsError } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import { EnvName } from "../model/names.ts";
import { flawOf } from "../model/secrets.ts";
import { type Snapshot, serverSecretsOf } from "../model/snapshot.ts";
import { textOf } from "./secret-input.ts";

const FILES = [".dev.vars", ".env"] as const;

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
): DevSecrets {
  const declared = new Set([
    ...functions.flatMap((fn) => fn.environments.development.secrets ?? []),
    ...serverSecretsOf(Object.values(endpoints), Object.values(queries)),
  ]);
  // Python's virtual environments are often a folder named .env.
  const file = FILES.find((name) => statSync(join(root, name), { throwIfNoEntry: false })?.isFile());
  const takesAll = functions.some((fn) => fn.environments.development.worker?.all_secrets);
  const found = new Map(file && (declared.size > 0 || takesAll) ? entriesOf(root, file) : []);
  const further = takesAll ? found.keys().filter((name) => EnvName.safeParse(name).success) : [];
  const values = new Map<string, string>();
  for (const name of [...declared, ...further]) {
    const value = found.get(name);
    if (!value) continue;
    const flaw = flawOf(value);
    if (flaw) refuse(`${file}: ${name} ${flaw}`);
    values.set(name, value);
  }
  return { file: file ?? FILES[0], values, missing: [...declared].filter((name) => !values.has(name)) };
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
