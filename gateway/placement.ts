import type { Revision } from "../model/revision.ts";
import {
  type Invocation,
  type InvocationContext,
  type InvocationRequest,
  type ResponseSink,
  type Runner,
  RunnerError,
  type Settlement,
} from "../runners/runner.ts";

/** What the gateway needs in order to put a call somewhere. */
export interface Places {
  /** Throws if the server does not offer the revision's runner. */
  runnerOf(revision: Revision): Runner;
  /** Deploys a revision that its runner does not know, as after a restart. */
  provision(revision: Revision): Promise<void>;
}

/**
 * A call on its runner. It is tried a second time in one case: the runner did not know the
 * revision, so that user code surely never started.
 */
export class PlacedCall implements Invocation, ResponseSink {
  readonly settled: Promise<Settlement>;
  readonly #sink: ResponseSink;
  #attempt: Invocation | undefined;
  #needsProvision = false;
  #isCancelled = false;

  constructor(
    places: Places,
    revision: Revision,
    context: InvocationContext,
    request: InvocationRequest,
    sink: ResponseSink,
  ) {
    const runner = places.runnerOf(revision);
    this.#sink = sink;
    this.#attempt = runner.invoke(context, request, this);
    const retry = async (first: Settlement): Promise<Settlement> => {
      const failure = await places.provision(revision).then(() => undefined, notProvisioned);
      if (failure && !this.#isCancelled) sink.fail(failure);
      if (failure || this.#isCancelled) return first;
      this.#attempt = runner.invoke(context, request, sink);
      return this.#attempt.settled;
    };
    this.settled = this.#attempt.settled.then((first) => (this.#needsProvision ? retry(first) : first));
  }

  resume(): void {
    this.#attempt?.resume();
  }

  cancel(): void {
    this.#isCancelled = true;
    this.#attempt?.cancel();
  }

  head(status: number, statusText: string, headers: string[]): void {
    this.#sink.head(status, statusText, headers);
  }

  data(chunk: Uint8Array): boolean {
    return this.#sink.data(chunk);
  }

  end(trailers: string[]): void {
    this.#sink.end(trailers);
  }

  fail(error: RunnerError): void {
    this.#needsProvision = error.kind === "NotFound" && !error.started;
    if (!this.#needsProvision) this.#sink.fail(error);
  }
}

/** Why code does not load is for its author, who finds it in the log, and not for its callers. */
function notProvisioned(): RunnerError {
  const message = "The function could not be made ready; `loams logs` says why";
  return new RunnerError("NotProvisioned", message, { started: false, retryAfterSeconds: 1 });
}
