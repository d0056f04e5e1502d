import { randomUUID } from "node:crypto";
import { open, rm } from "node:fs/promises";
import { join } from "node:path";
import { readWhole, tooLarge } from "../../model/body.ts";
import { isOutOfSpace } from "../../model/errors.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import { Serial } from "../../model/serial.ts";
import type { FullDisk } from "../../store/full-disk.ts";
import type { ApiEnv } from "./access.ts";

const SMALL_BYTES = 4 * MIB;

type Incoming = ApiEnv["Bindings"]["incoming"];
type Keep = (bytes: Uint8Array) => Promise<void>;

/**
 * An artifact is checked whole, in memory. So each org's are read one at a time, and only one large one is held on the
 * whole server. That one first arrives in a file, so that a slow client keeps no other org waiting.
 */
export class Uploads {
  readonly #byOrg = new Serial();
  readonly #large = new Serial();
  readonly #folder: string;
  readonly #fullDisk: FullDisk;

  constructor(folder: string, fullDisk: FullDisk) {
    this.#folder = folder;
    this.#fullDisk = fullDisk;
  }

  async receive(org: string, incoming: Incoming, keep: Keep): Promise<void> {
    const length = Number(incoming.headers["content-length"]);
    checkSize(length);
    await this.#byOrg.run(org, async () => {
      if (length <= SMALL_BYTES) return keep(await readWhole(incoming, SMALL_BYTES, () => true));
      await this.#throughFile(incoming, keep).catch((error) => {
        throw isOutOfSpace(error) ? this.#fullDisk.refusal() : error;
      });
    });
  }

  async #throughFile(incoming: Incoming, keep: Keep): Promise<void> {
    const path = join(this.#folder, `upload-${randomUUID()}`);
    await using file = await open(path, "wx+", 0o600);
    // With no name it goes when it is closed, even by a crash.
    await rm(path);
    let bytes = 0;
    for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
      bytes += chunk.length;
      checkSize(bytes);
      await file.writeFile(chunk);
    }
    await this.#large.run("", async () => {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(bytes), 0, bytes, 0);
      await keep(buffer.subarray(0, bytesRead));
    });
  }
}

function checkSize(bytes: number): void {
  if (bytes > LIMITS.appArtifactBytes) throw tooLarge("The artifact", LIMITS.appArtifactBytes);
}
