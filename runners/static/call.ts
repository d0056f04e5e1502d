import {
  type Invocation,
  type InvocationContext,
  type InvocationRequest,
  type ResponseSink,
  RunnerError,
  type RunnerErrorKind,
  type Settlement,
} from "../runner.ts";
import { answerOf } from "./answer.ts";
import type { StoredSite } from "./stored-site.ts";

/** Sends one answer, no faster than the caller takes it. */
export class Call implements Invocation {
  readonly #sink: ResponseSink;
  readonly #settlement = Promise.withResolvers<Settlement>();
  readonly #reading = new AbortController();
  readonly #timer: NodeJS.Timeout;
  #pause: PromiseWithResolvers<void> | undefined;
  #isOver = false;

  constructor(deadline: number, sink: ResponseSink) {
    this.#sink = sink;
    const late = (): void => this.fail("DeadlineExceeded", "The file was not sent within the wall_ms limit");
    this.#timer = setTimeout(late, Math.max(1, deadline - Date.now()));
  }

  get settled(): Promise<Settlement> {
    return this.#settlement.promise;
  }

  /** Rejects if the store fails while the call is still on. */
  async send(site: StoredSite, context: InvocationContext, request: InvocationRequest): Promise<void> {
    try {
      const answer = await answerOf(site, context, request, this.#reading.signal);
      const { status, headers, body = [] } = answer;
      const head = (): void => this.#sink.head(status, "", headers);
      // The head waits for the first bytes, so that a store that is down gives an error and not a broken body.
      let chunks = 0;
      for await (const chunk of request.method === "HEAD" ? [] : body) {
        await this.#pause?.promise;
        if (this.#isOver) return;
        if (chunks++ === 0) head();
        if (!this.#sink.data(chunk)) this.#pause = Promise.withResolvers();
      }
      if (chunks === 0 && !this.#isOver) head();
      if (this.#finish()) this.#sink.end([]);
    } catch (error) {
      if (!this.#isOver) throw error;
    }
  }

  resume(): void {
    this.#pause?.resolve();
  }

  cancel(): void {
    if (this.#finish()) this.#reading.abort();
  }

  fail(kind: RunnerErrorKind, message: string): void {
    if (this.#isOver) return;
    this.cancel();
    this.#sink.fail(new RunnerError(kind, message, { started: true }));
  }

  /** False if it was over already. It settles as started, so that it is counted, but it has no usage. */
  #finish(): boolean {
    if (this.#isOver) return false;
    this.#isOver = true;
    clearTimeout(this.#timer);
    this.resume();
    this.#settlement.resolve({ started: true });
    return true;
  }
}
