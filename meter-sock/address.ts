import { closeSync, openSync } from "node:fs";
import { basename, dirname } from "node:path";

/** The size of `sun_path`, less its terminator. */
const MOST_PATH_BYTES = 107;

/** A name for a socket that `bind` and `connect` take however deep its folder lies. It holds until released. */
export function addressOf(path: string): { path: string; release(): void } {
  if (Buffer.byteLength(path) <= MOST_PATH_BYTES) return { path, release() {} };
  const folder = openSync(dirname(path), "r");
  return { path: `/proc/self/fd/${folder}/${basename(path)}`, release: () => closeSync(folder) };
}
