import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { LoamsError } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import { statOf } from "./stat.ts";

/** Reads JSON that may have comments and trailing commas. An error names the file and the line. */
export function readJsonc(root: string, file: string): unknown {
  const path = resolve(root, file);
  const found = statOf(path);
  if (!found?.isFile()) refuse(`there is no file ${JSON.stringify(file)}`);
  if (found.size > LIMITS.configFileBytes)
    refuse(`${file}: is larger than ${LIMITS.configFileBytes / MIB} MiB`);
  const text = new TextDecoder().decode(readFileSync(path));
  if (/[\0\uFFFD]/.test(text)) refuse(`${file}: is not UTF-8 text; save it as UTF-8`);
  const errors: ParseError[] = [];
  let document: unknown;
  try {
    document = parse(text, errors, { allowTrailingComma: true });
  } catch {
    refuse(`${file}: is nested more than ${LIMITS.jsonDepth} deep`);
  }
  const [first] = errors;
  if (!first) return document;
  const line = text.slice(0, first.offset).split("\n").length;
  const cause = printParseErrorCode(first.error).replace(/(?<=[a-z])(?=[A-Z])/g, " ");
  return refuse(`${file}:${line}: is not JSON: ${cause.toLowerCase()}`);
}

function refuse(message: string): never {
  throw new LoamsError("VALIDATION_ERROR", message);
}
