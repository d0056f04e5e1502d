import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import { placementKey, type Revision } from "../../model/revision.ts";
import type { RunnerSecrets } from "../../model/secrets.ts";

/** Most such checks are answered by the cache. */
const CHECK_EVERY_MS = 5000;
/** A store that is slow delays a call by no more than this. */
const MOST_WAIT_MS = 2000;

export function bytesOf(values: Record<string, string>): number {
  return Buffer.byteLength(Object.values(values).join(""));
}

/** The secrets that one instance was started with. Only calls and changes make it look whether they still hold. */
export class HeldSecrets {
  readonly close: () => void;
  readonly #secrets: RunnerSecrets;
  readonly #revision: Revision;
  readonly #now: () => number;
  #onStale = (): void => {};
  #values: Record<string, string> | undefined;
  #checkedAt: number;
  #pending: Promise<void> | undefined;

  constructor(secrets: RunnerSecrets, revision: Revision, now = () => performance.now()) {
    this.#secrets = secrets;
    this.#revision = revision;
    this.#now = now;
    this.#checkedAt = now();
    this.close = secrets.onChange((placement) => {
      if (placementKey(placement) === placementKey(revision)) this.#checkBeforeCalls();
    });
  }

  async take(): Promise<Record<string, string>> {
    const values = await this.#secrets.snapshotOf(this.#revision);
    if (bytesOf(values) > LIMITS.functionSecretsBytes) {
      const message = `Its secrets come to over ${LIMITS.functionSecretsBytes / MIB} MiB; declare fewer`;
      throw new LoamsError("VALIDATION_ERROR", message);
    }
    this.#values = values;
    return values;
  }

  /** A change may have come while the instance started. `onStale` follows each check that finds one. */
  started(onStale: () => void): void {
    this.#onStale = onStale;
    this.#checkBeforeCalls();
  }

  /** A call has come. Returns what it should wait for: a check after a change, or after a quiet spell. */
  beforeCall(): Promise<void> | undefined {
    const ageMs = this.#now() - this.#checkedAt;
    if (ageMs > LIMITS.secretCacheMs) this.#checkBeforeCalls();
    else if (ageMs > CHECK_EVERY_MS) void this.#check();
    return this.#pending;
  }

  #checkBeforeCalls(): void {
    const pending = Promise.race([this.#check(), sleep(MOST_WAIT_MS, undefined, { ref: false })]).then(() => {
      if (this.#pending === pending) this.#pending = undefined;
    });
    this.#pending = pending;
  }

  /** While a store can't be reached the instance stays, since no other could start. */
  async #check(): Promise<void> {
    this.#checkedAt = this.#now();
    const isStale = await this.#secrets.snapshotOf(this.#revision).then(
      (values) => !isDeepStrictEqual(values, this.#values),
      (error) => error instanceof LoamsError && error.code === "NOT_FOUND",
    );
    if (isStale) this.#onStale();
  }
}
