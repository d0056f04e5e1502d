import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { LoamsError } from "../model/errors.ts";
import { LIMITS } from "../model/limits.ts";
import { smallFile } from "./small-file.ts";

/** Reads JSON that may have comments and trailing commas. An error names the file and the line. */
export function readJsonc(root: string, file: string): unknown {
  const text = new TextDecoder().decode(smallFile(root, file));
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
