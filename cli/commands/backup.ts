import { rename, rm, stat, writeFile } from "node:fs/promises";
import { LoamsError } from "../../model/errors.ts";
import { KIB } from "../../model/limits.ts";
import { restoreInto } from "../../server/restore.ts";
import { Client } from "../client.ts";
import { configOf, type ServerFlags } from "../settings.ts";
import { figure, progress, type Reporting, report } from "../terminal.ts";

/** An earlier backup under the same name stays until the new one is whole. */
export async function backup({ out, ...options }: Reporting & { out: string }): Promise<void> {
  const { body } = await new Client().send("GET", ["backup"]);
  const partial = `${out}.${process.pid}.partial`;
  progress("Saving the backup");
  try {
    await writeFile(partial, body ?? "", { mode: 0o600, flush: true });
    await rename(partial, out);
  } catch (error) {
    // Whatever ends a response early, `fetch` gives a TypeError.
    if (!(error instanceof TypeError)) throw error;
    throw new LoamsError(
      "UNAVAILABLE",
      "The backup broke off, and nothing was saved; the server's log says why",
    );
  } finally {
    await rm(partial, { force: true });
  }
  const { size } = await stat(out);
  report(options, { file: out, bytes: size }, () => `Saved ${out} (${figure(Math.ceil(size / KIB))} KiB)`);
}

const KEY_ADVICE = "A backup has no key for its secrets. Give the old server's with --secrets-key.";

export async function restore(file: string, options: Reporting & ServerFlags): Promise<void> {
  const config = configOf(options);
  progress(`Restoring ${file}`);
  const tell = ({ cause }: { cause?: string }, message: string): void =>
    progress(cause ? `${message}: ${cause}` : message);
  await restoreInto(config, file, { info: tell, warn: tell, error: tell });
  // Their values may hold passwords.
  const flags = (["database", "objects", "redis"] as const)
    .filter((name) => config[name])
    .map((it) => ` --${it} URL`);
  report(
    options,
    { data: config.data },
    ({ data }) => `Restored. Start it with: loams serve --data ${data}${flags.join("")}\n${KEY_ADVICE}`,
  );
}
