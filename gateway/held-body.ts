import { Readable } from "node:stream";
import { memoryFor } from "../model/body.ts";
import type { FairShare } from "../model/fair-share.ts";

/** A request's body, which may be read ahead for a runner that takes it whole and still be given to another. */
export class HeldBody {
  readonly #source: Readable;
  readonly #memory: FairShare;
  readonly #org: string;
  readonly #chunks: Buffer[] = [];
  #heldBytes = 0;
  #isWhole = false;
  #lent: Readable | undefined;

  constructor(source: Readable, memory: FairShare, org: string) {
    this.#source = source;
    this.#memory = memory;
    this.#org = org;
  }

  /** Whether it can still be read from its start. */
  get isIntact(): boolean {
    return this.#isWhole || !this.#lent || !(this.#lent.readableDidRead || this.#lent.destroyed);
  }

  /** Reads it all, unless it turns out larger than `mostBytes` or than the node has memory for. */
  async gather(mostBytes: number): Promise<"whole" | "too large" | "no room"> {
    let bytes = this.#chunks.reduce((sum, chunk) => sum + chunk.length, 0);
    for await (const chunk of this.#isWhole ? [] : this.#source.iterator({ destroyOnReturn: false })) {
      this.#chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > mostBytes) return "too large";
      if (!this.#memory.take(this.#org, memoryFor(chunk))) return "no room";
      this.#heldBytes += memoryFor(chunk);
    }
    this.#isWhole = true;
    return bytes > mostBytes ? "too large" : "whole";
  }

  /** For one runner to read. */
  lend(): Readable {
    const isUntouched = this.#chunks.length === 0 && !this.#isWhole;
    this.#lent = isUntouched
      ? this.#source
      : Readable.from(this.#replay(), { objectMode: false }).on("error", () => {});
    return this.#lent;
  }

  /** Also ends a `gather` that still waits for the client. */
  release(): void {
    if (this.#lent !== this.#source) this.#source.destroy();
    this.#memory.give(this.#org, this.#heldBytes);
    this.#heldBytes = 0;
  }

  async *#replay(): AsyncGenerator<Buffer> {
    yield* this.#chunks;
    if (!this.#isWhole) yield* this.#source;
  }
}
