import { readFileSync } from "node:fs";
import type { FindAccess } from "../remote/access.ts";

/** The kubelet replaces the file whole when its token is renewed. A pod with none has no services. */
export function accessIn(path: string | undefined): FindAccess {
  return () => (path === undefined ? undefined : JSON.parse(readFileSync(path, "utf8")));
}
