/** The key for secrets: 32 bytes in base64 on the first line. Further lines are keys that it takes over from. */
import { closeSync, fsyncSync, openSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { systemCodeOf } from "../model/errors.ts";
import { KIB } from "../model/limits.ts";

const MOST_BYTES = 64 * KIB;
const KEY = /^[A-Za-z0-9+/]{43}=?$/;

/** None if there is no file. It throws the rest of a sentence about the file. */
export function readKeys(path: string): Buffer[] {
  let text: string | undefined;
  try {
    const stat = statSync(path);
    if (stat.isFile() && stat.size <= MOST_BYTES) text = readFileSync(path, "utf8");
  } catch (error) {
    if (systemCodeOf(error) === "ENOENT") return [];
    throw new Error(`can't be read (${systemCodeOf(error)})`);
  }
  const lines = text
    ?.split("\n")
    .map((line) => line.trim())
    .filter((line) => line !== "" && !line.startsWith("#"));
  if (!lines?.every((line) => KEY.test(line))) throw new Error("is not a file of 32 bytes in base64");
  return lines.map((line) => Buffer.from(line, "base64"));
}

/** It is on the disk, whole, before this returns: nothing may depend on a key that a power cut could take back. */
export function writeKeys(path: string, keys: Buffer[]): void {
  const text = keys.map((key) => `${key.toString("base64")}\n`).join("");
  try {
    writeFileSync(`${path}.new`, text, { mode: 0o600, flush: true });
    renameSync(`${path}.new`, path);
    const folder = openSync(dirname(path), "r");
    fsyncSync(folder);
    closeSync(folder);
  } catch (error) {
    throw new Error(`can't be written (${systemCodeOf(error)})`);
  }
}
