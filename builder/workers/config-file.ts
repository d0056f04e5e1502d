/** Finds and reads a Wrangler config, or the one that a framework's build has put in its place. */
import { dirname, join, relative, resolve } from "node:path";
import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { bounded, JsonObject } from "../../model/json.ts";
import { LIMITS } from "../../model/limits.ts";
import { parseAs } from "../../model/problems.ts";
import { parseToml } from "../../model/toml.ts";
import { readJsonc } from "../jsonc.ts";
import { smallFile } from "../small-file.ts";
import { statOf } from "../stat.ts";

/** In the order in which Wrangler looks for them. */
const NAMES = ["wrangler.json", "wrangler.jsonc", "wrangler.toml"];
const REDIRECT = ".wrangler/deploy/config.json";

const Pointer = z.object({ configPath: z.string().min(1) });
const Redirect = Pointer.extend({ auxiliaryWorkers: z.array(Pointer).default([]) });
const Document = bounded(JsonObject, 2 * LIMITS.configFileBytes);

export interface ConfigFile {
  /** From the project's folder. */
  file: string;
  /** Where its paths count from. */
  folder: string;
  /** The folder of the config that its author wrote, from the project's. */
  home: string;
  document: JsonObject;
  /** The configs of further Workers that the same build wrote. */
  others: string[];
  inputs: string[];
}

export function hasWranglerConfig(folder: string): boolean {
  return [...NAMES, REDIRECT].some((name) => statOf(join(folder, name))?.isFile());
}

/** `path` is a config or its folder. A redirect stands for the one that Wrangler would find by itself. */
export function readConfigFile(root: string, path: string): ConfigFile {
  const given = resolve(root, path);
  const folder = statOf(given)?.isDirectory() ? given : dirname(given);
  const usual = NAMES.map((name) => join(folder, name)).find((it) => statOf(it)?.isFile());
  const own = given === folder ? usual : given;
  const redirect = join(folder, REDIRECT);
  if (own !== undefined && (own !== usual || !statOf(redirect))) return read(root, own);

  const shown = relative(root, redirect);
  const { configPath, auxiliaryWorkers } = parseAs(Redirect, readJsonc(root, shown), shown);
  const target = resolve(dirname(redirect), configPath);
  if (!statOf(target)?.isFile()) {
    const problem = `points at ${relative(root, target)}, which is not there; build the app again`;
    throw new LoamsError("VALIDATION_ERROR", `${shown}: ${problem}`);
  }
  return {
    ...read(root, target),
    home: relative(root, folder),
    others: auxiliaryWorkers.map((it) => relative(root, resolve(dirname(redirect), it.configPath))),
    inputs: [redirect, target, ...(own ? [own] : [])],
  };
}

function read(root: string, path: string): ConfigFile {
  const file = relative(root, path);
  const parsed = /\.toml$/i.test(file)
    ? asJson(parseToml(smallFile(root, file), file, LIMITS.jsonDepth))
    : readJsonc(root, file);
  return {
    file,
    folder: dirname(path),
    home: dirname(file),
    document: parseAs(Document, parsed, file),
    others: [],
    inputs: [path],
  };
}

/** TOML has dates of its own, and a `compatibility_date` may be written as one. */
function asJson(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value));
}
