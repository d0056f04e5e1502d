/** Sees to it that a folder has one writer at a time, and that whoever waits for it does not wait long. */
import { setImmediate } from "node:timers/promises";
import { Serial } from "../../model/serial.ts";
import type { DiskWriter } from "../../model/workers/object-disk.ts";

/** How long a writer has to finish its calls once the next is waiting. Calls to the next wait as long. */
const GRACE_MS = 2000;

export class Turn {
  readonly #writer = Promise.withResolvers<DiskWriter | undefined>();
  readonly #released = Promise.withResolvers<void>();
  /** The copies that are being made. The next writer waits for them too. */
  #copies: Promise<unknown> = Promise.resolve();
  #isReleased = false;
  #isWanted = false;

  attach(writer: DiskWriter): void {
    this.#writer.resolve(writer);
  }

  release(): void {
    this.#isReleased = true;
    this.#writer.resolve(undefined);
    this.#released.resolve();
  }

  get isReleased(): boolean {
    return this.#isReleased;
  }

  get over(): Promise<unknown> {
    return this.#released.promise.then(() => this.#copies);
  }

  async hurry(graceMs: number): Promise<void> {
    if (this.#isWanted) return;
    this.#isWanted = true;
    const writer = await this.#writer.promise;
    const timer = setTimeout(() => writer?.stop("replaced"), graceMs);
    await this.#released.promise;
    clearTimeout(timer);
  }

  whileStill(task: () => Promise<void>): Promise<void> {
    const copy = this.#copies.then(async () => {
      const writer = await this.#writer.promise;
      writer?.freeze();
      await task().finally(() => writer?.thaw());
    });
    this.#copies = copy.catch(() => {});
    return copy;
  }
}

export class Turns {
  readonly #serial = new Serial();
  /** By folder, in order. The first is the one that has it. */
  readonly #queues = new Map<string, Turn[]>();
  readonly #graceMs: number;

  constructor(graceMs = GRACE_MS) {
    this.#graceMs = graceMs;
  }

  has(key: string): boolean {
    return this.#queues.has(key);
  }

  /** Resolves when all earlier turns are over. The caller must release it. */
  take(key: string): Promise<Turn> {
    const turn = new Turn();
    const earlier = this.#queues.get(key) ?? [];
    for (const it of earlier) void it.hurry(this.#graceMs);
    this.#queues.set(key, [...earlier, turn]);
    const leave = (): void => {
      const others = this.#queues.get(key)?.filter((it) => it !== turn) ?? [];
      if (others.length > 0) this.#queues.set(key, others);
      else this.#queues.delete(key);
    };
    return new Promise((resolve, reject) => {
      const hold = (): Promise<unknown> => {
        resolve(turn);
        return turn.over.finally(leave);
      };
      this.#serial.run(key, hold).catch((error) => {
        leave();
        reject(error);
      });
    });
  }

  /** Runs a task while nothing writes, without ending the writer's turn. */
  async whileStill(key: string, task: () => Promise<void>): Promise<void> {
    const [current] = this.#queues.get(key) ?? [];
    if (current && !current.isReleased) return current.whileStill(task);
    if (current) return current.over.then(() => setImmediate()).then(() => this.whileStill(key, task));
    const turn = await this.take(key);
    await task().finally(() => turn.release());
  }
}
