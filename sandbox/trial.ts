import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { messageOf, systemCodeOf } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import type { Isolation, Sandboxes } from "./sandboxes.ts";

export const HOW_TO_GET: Record<Exclude<Isolation, "none">, string> = {
  bubblewrap: "install bubblewrap 0.8 or later (apt install bubblewrap) and allow user namespaces",
  runsc: "install gVisor (apt install runsc) and run the server as root",
};

/** These say nothing of what the machine offers, and must not make a server do without its sandbox. */
const SHORTAGES = ["ENOSPC", "EDQUOT", "EMFILE", "ENFILE", "ENOMEM", "EAGAIN"];

/** Runs `program --version` confined. Returns why that fails on this machine, if it does. */
export async function obstacleTo(
  isolation: Isolation,
  sandboxes: Sandboxes,
  program: string,
  as: "engine" | "app" = "engine",
): Promise<string | undefined> {
  try {
    const sandbox = await sandboxes.start({
      isolation,
      org: "default",
      program,
      args: ["--version"],
      env: { PATH: "/usr/bin:/bin:/usr/sbin:/sbin" },
      app: as === "app" ? { folder: dirname(program), hostPaths: [] } : undefined,
      codeFolder: dirname(program),
      memoryBytes: 256 * MIB,
      // On a full disk this fails here, and not later as a complaint of the sandbox.
      prepare: (working) => writeFile(join(working, "room"), "?"),
    });
    const timer = setTimeout(() => sandbox.kill(), LIMITS.startWallMs);
    const [{ how }, complaint] = await Promise.all([
      sandbox.exited,
      text(sandbox.stderr),
      text(sandbox.stdout),
    ]);
    clearTimeout(timer);
    await sandbox.release();
    if (how === "status 0") return undefined;
    return how === "status 127" && as === "engine"
      ? "it is not installed"
      : complaint.trim().split("\n")[0] || `it ended with ${how}`;
  } catch (error) {
    if (SHORTAGES.includes(systemCodeOf(error) ?? "")) throw error;
    return messageOf(error);
  }
}
