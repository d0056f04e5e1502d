import type { Readable } from "node:stream";
import { messageOf } from "../../model/errors.ts";
import { headerValue } from "../../model/headers.ts";
import { LAMBDA_LIMITS, type LambdaEvent } from "../../model/lambda-protocol.ts";
import {
  type Invocation,
  type InvocationContext,
  type InvocationRequest,
  type ResponseSink,
  RunnerError,
  type Settlement,
} from "../runner.ts";
import { refusalOf, wordsOf } from "./aws-errors.ts";
import { type Cause, failureOf } from "./failures.ts";
import { borrow, type Supplier } from "./supplies.ts";
import type { Part, Version } from "./version.ts";

/** How long after its deadline a call's usage may still come. Lambda's own clock starts after up to 10 s of start-up. */
const USAGE_GRACE_MS = 20_000;
const NEVER_STARTED: Settlement = { started: false };

/**
 * The life of one call. Lambda can't be told to stop, so a call that nobody waits for any more is
 * still read to its end, where its usage is.
 */
export class LambdaCall implements Invocation {
  readonly settled: Promise<Settlement>;
  readonly #version: Version;
  readonly #invocationId: string;
  readonly #connection = new AbortController();
  /** Gone once it has been told the outcome, or has asked to hear no more. */
  #sink: ResponseSink | undefined;
  #timer: NodeJS.Timeout;
  #wake: (() => void) | undefined;
  #phase: "reading" | "sent" | "declined" | "answering" = "reading";

  constructor(
    version: Version,
    supplier: Supplier,
    context: InvocationContext,
    request: InvocationRequest,
    sink: ResponseSink,
  ) {
    this.#version = version;
    this.#invocationId = context.invocationId;
    this.#sink = sink;
    this.#timer = setTimeout(() => this.#expire(), Math.max(1, context.deadline - Date.now()));
    this.settled = this.#run(supplier, context, request).finally(() => clearTimeout(this.#timer));
  }

  resume(): void {
    if (this.#phase !== "reading") this.#wake?.();
  }

  cancel(): void {
    this.#letGo();
  }

  /** The runner is closing. */
  abort(): void {
    const started = this.#phase !== "reading";
    this.#letGo()?.fail(new RunnerError("NotProvisioned", "The server is shutting down", { started }));
    this.#connection.abort();
  }

  async #run(
    supplier: Supplier,
    context: InvocationContext,
    request: InvocationRequest,
  ): Promise<Settlement> {
    const { method, scheme, target, headers, body } = request;
    const base64 = body && (await this.#read(body));
    if (!this.#sink) return NEVER_STARTED;

    using loan = await borrow(supplier, this.#version.revision, this.#invocationId, context.deadline).catch(
      (error: unknown) => this.#refuseUnready(messageOf(error)),
    );
    if (!loan || !this.#sink) return NEVER_STARTED;

    this.#phase = "sent";
    return await this.#send({
      invocationId: this.#invocationId,
      remainingMs: context.deadline - Date.now(),
      request: { method, url: `${scheme}://${headerValue(headers, "host")}${target}`, headers, base64 },
      ...loan.supplies,
    });
  }

  async #send(event: LambdaEvent): Promise<Settlement> {
    try {
      const { usage, fault } = await this.#version.run(event, this.#connection.signal, (part) =>
        this.#take(part),
      );
      if (this.#phase === "declined") return NEVER_STARTED;
      if (fault || this.#sink) this.#fail(fault ?? "crash");
      return { started: true, usage };
    } catch (error) {
      const refusal = refusalOf(error);
      if (refusal?.kind === "NotProvisioned") this.#log(`Lambda did not take the call: ${wordsOf(error)}`);
      if (refusal) this.#letGo()?.fail(refusal);
      return NEVER_STARTED;
    }
  }

  /** Ends early, with nothing, if the sink goes or has been failed. */
  #read(body: Readable): Promise<string | null> {
    const refuse = (message: string): void =>
      this.#letGo()?.fail(new RunnerError("Unsupported", message, { started: false }));
    return new Promise((resolve) => {
      const chunks: Buffer[] = [];
      let bytes = 0;
      this.#wake = () => resolve(null);
      body.on("data", (chunk: Buffer) => {
        bytes += chunk.length;
        if (bytes <= LAMBDA_LIMITS.requestBytes) chunks.push(chunk);
        else refuse("The request's body is more than Lambda takes");
      });
      body.on("end", () => resolve(Buffer.concat(chunks.splice(0)).toString("base64")));
      body.on("error", () => refuse("The request's body broke off"));
    });
  }

  #take(part: Part): Promise<void> | undefined {
    const isAnswering = this.#phase === "answering";
    if (part instanceof Uint8Array) {
      if (!isAnswering || this.#sink?.data(part) !== false || !this.#sink) return undefined;
      return new Promise((resolve) => {
        this.#wake = resolve;
      });
    }
    if (part.type === "unloadable") this.#log(`The function did not load: ${part.stack}`);
    if (part.type === "unready" && this.#phase === "sent" && this.#version.revision.secrets) {
      this.#phase = "declined";
      this.#refuseUnready(part.reason);
    } else if (part.type === "head" && this.#phase === "sent") {
      this.#phase = "answering";
      this.#sink?.head(part.status, part.statusText, part.headers);
    } else if (part.type === "end" && isAnswering) this.#letGo()?.end([]);
    else this.#fail(part.type === "fail" ? part.cause : "unloadable");
    return undefined;
  }

  /** Why is for the author, and not for callers. */
  #refuseUnready(reason: string): undefined {
    this.#log(`The call did not start on Lambda: ${reason}`);
    const message = "The function could not be made ready on Lambda; `loams logs` says why";
    this.#letGo()?.fail(new RunnerError("NotProvisioned", message, { started: false, retryAfterSeconds: 1 }));
  }

  /** A limit is also logged, since after the head or in `waitUntil` work the caller never reads of it. */
  #fail(cause: Cause): void {
    const failure = failureOf(cause, this.#version);
    if (failure.limit || cause === "size") this.#log(failure.message);
    if (cause === "crash") this.#log("The function's process on Lambda ended before the call did");
    this.#letGo()?.fail(failure);
  }

  #expire(): void {
    const { kind, message } = failureOf("deadline", this.#version);
    this.#letGo()?.fail(new RunnerError(kind, message, { started: this.#phase !== "reading" }));
    this.#timer = setTimeout(() => this.#connection.abort(), USAGE_GRACE_MS);
  }

  /** Returns the sink for its last word, if it still awaits one. */
  #letGo(): ResponseSink | undefined {
    const sink = this.#sink;
    this.#sink = undefined;
    this.#wake?.();
    return sink;
  }

  #log(message: string): void {
    this.#version.log.console({ level: "error", message, invocationId: this.#invocationId });
  }
}
