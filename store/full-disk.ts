import { statfsSync } from "node:fs";
import { LoamsError } from "../model/errors.ts";
import type { Logger } from "../model/log.ts";

/** Small writes may work between large ones that fail, so there is no telling when it is over. */
const TELL_EVERY_MS = 60_000;

/** For a failure that does not give its cause. */
export function hasNoRoom(folder: string): boolean {
  try {
    const { bavail, files, ffree } = statfsSync(folder);
    return bavail === 0 || (files > 0 && ffree === 0);
  } catch {
    return false;
  }
}

/** A full disk is an outage like that of a back end: writers are told to try again, and the operator why. */
export class FullDisk {
  readonly #folder: string;
  readonly #logger: Logger;
  #toldAt = Number.NEGATIVE_INFINITY;

  constructor(folder: string, logger: Logger) {
    this.#folder = folder;
    this.#logger = logger;
  }

  refusal(mayHaveCommitted = false): LoamsError {
    if (performance.now() - this.#toldAt >= TELL_EVERY_MS) {
      this.#toldAt = performance.now();
      this.#logger.error({ folder: this.#folder }, "The data folder's disk is full, so writes are refused");
    }
    return mayHaveCommitted
      ? new LoamsError("UNAVAILABLE", "The server's disk filled during a change, which may have been made", {
          started: true,
        })
      : new LoamsError(
          "UNAVAILABLE",
          "The server's disk is full; try again once the operator has made room",
          {
            retryAfterSeconds: 5,
          },
        );
  }
}
