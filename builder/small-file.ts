import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { LoamsError } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import { statOf } from "./stat.ts";

/** The bytes of a file that people write. One that is too large is refused unread. */
export function smallFile(root: string, file: string, mostBytes: number = LIMITS.configFileBytes): Buffer {
  const path = resolve(root, file);
  const found = statOf(path);
  if (!found?.isFile()) throw new LoamsError("VALIDATION_ERROR", `there is no file ${JSON.stringify(file)}`);
  if (found.size > mostBytes)
    throw new LoamsError("VALIDATION_ERROR", `${file}: is larger than ${mostBytes / MIB} MiB`);
  return readFileSync(path);
}
