import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import type { Mount } from "./confinement.ts";

/** The shared libraries that one of the server's own programs needs, and no others. */
export async function librariesOf(program: string): Promise<Mount[]> {
  const { stdout } = await promisify(execFile)("ldd", [program], { env: { PATH: process.env.PATH } });
  const paths = [...stdout.matchAll(/(?:^\s*|=> )(\/.*) \(0x/gm)].flatMap(([, path]) => path ?? []);
  // glibc loads this one by itself, to unwind a stack.
  const unwinders = paths
    .map((path) => join(dirname(path), "libgcc_s.so.1"))
    .filter((path) => existsSync(path));
  return [...new Set([...paths, ...unwinders])].map((path) => ({ from: path, to: path }));
}
