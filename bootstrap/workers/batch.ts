/**
 * One side of a Cap'n Web session in which each side speaks once. Cap'n Web's own batches end before a stream has been
 * read, and so lose the body of a `Request` or a `Response`. This one waits for its streams, and holds them whole.
 */
import type { RpcTransport } from "capnweb";
import { MIB } from "../../model/limits.ts";

const MOST_LENGTH = 32 * MIB;

const OVER =
  "What a call through a service binding returns can't be used once it has been awaited, unless it is data";
const NO_CALLBACKS = "A function or RpcTarget that is passed through a service binding can't be called";

const HEAD = /^\["(\w+)"(?:,(\d+))?/;
const END_OF_STREAM = /^\["stream",\["pipeline",\d+,\["(?:close|abort)"\]/;
/** Each side counts these messages, and the count is the id by which one is answered. */
const NUMBERED = new Set(["push", "pipe", "stream"]);

export class Batch implements RpcTransport {
  readonly #side: "caller" | "callee";
  readonly #said: string[] = [];
  readonly #heard: string[] = [];
  /** The results that the other side has asked for. */
  readonly #owed = new Set<string | undefined>();
  #change = Promise.withResolvers<void>();
  #length = 0;
  #lastId = 0;
  #openStreams = 0;
  #isSent = false;
  #failure: { error: unknown } | undefined;

  constructor(side: "caller" | "callee") {
    this.#side = side;
  }

  /** Resolves with all that this side has to say. */
  async whole(): Promise<string> {
    while (!this.#failure && this.#owed.size + this.#openStreams > 0) await this.#change.promise;
    if (this.#failure) throw this.#failure.error;
    this.#isSent = true;
    return this.#said.splice(0).join("\n");
  }

  readonly hear = (text: string): void => {
    for (const message of text.split("\n").filter(Boolean)) {
      const [, kind, id] = HEAD.exec(message) ?? [];
      if (kind === "pull") this.#owed.add(id);
      this.#heard.push(message);
    }
    this.#changed();
  };

  async send(message: string): Promise<void> {
    const [, kind = "", id] = HEAD.exec(message) ?? [];
    const isQuestion = kind === "push" || kind === "pull";
    if (isQuestion && this.#side === "callee") throw new TypeError(NO_CALLBACKS);
    if (isQuestion && this.#isSent) throw new Error(OVER);
    if (this.#isSent) return;
    this.#length += message.length;
    if (this.#length > MOST_LENGTH)
      throw new RangeError(`The arguments or the result of an RPC call are over ${MOST_LENGTH / MIB} MiB`);
    this.#said.push(message);

    if (NUMBERED.has(kind)) this.#lastId += 1;
    if (kind === "resolve" || kind === "reject") this.#owed.delete(id);
    if (kind === "pipe") this.#openStreams += 1;
    if (END_OF_STREAM.test(message)) this.#openStreams -= 1;
    // A stream waits for its chunks to be acknowledged, which the other side can't do yet.
    if (kind === "stream") this.#heard.push(`["resolve",${this.#lastId},null]`);
    this.#changed();
  }

  /** It never ends, since that would cut the streams that have not been read. */
  async receive(): Promise<string> {
    for (;;) {
      const message = this.#heard.shift();
      if (message !== undefined) return message;
      await this.#change.promise;
    }
  }

  abort(error: unknown): void {
    this.#failure = { error };
    this.#changed();
  }

  #changed(): void {
    this.#change.resolve();
    this.#change = Promise.withResolvers();
  }
}
