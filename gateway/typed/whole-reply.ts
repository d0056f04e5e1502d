import { z } from "zod";
import { tooLarge } from "../../model/body.ts";
import { LoamsError } from "../../model/errors.ts";
import { type HeaderLines, headerValue } from "../../model/headers.ts";
import { LIMITS } from "../../model/limits.ts";
import { fromJson } from "../../model/problems.ts";
import type { Placement } from "../../model/revision.ts";
import type { Order, Result } from "../../model/typed/execution.ts";
import { FAILURE_CODES, TICKED_HEADER, type TypedFailure } from "../../model/typed/protocol.ts";
import type { Reply } from "../attempts.ts";

const MESSAGE_LENGTH = 4096;

const Failure: z.ZodType<TypedFailure> = z.object({
  code: z.enum(FAILURE_CODES),
  message: z.string(),
  started: z.boolean(),
});

interface Redacting {
  redact(placement: Placement, text: string): string;
}

/** Gathers a typed function's answer, and reads it as an output or a failure. */
export class WholeReply implements Reply {
  readonly result: Promise<Result>;
  /** When it had its result, in milliseconds since 1970. */
  endedAt: number | undefined;
  isCancelled = false;
  onCancel: (() => void) | undefined;
  readonly #resolve: (result: Result) => void;
  readonly #order: Order;
  readonly #secrets: Redacting;
  readonly #onOver: () => void;
  readonly #chunks: Uint8Array[] = [];
  #bytes = 0;
  #status = 0;
  #runner: string | undefined;

  constructor(order: Order, secrets: Redacting, onOver: () => void) {
    const { promise, resolve } = Promise.withResolvers<Result>();
    this.result = promise;
    this.#resolve = resolve;
    this.#order = order;
    this.#secrets = secrets;
    this.#onOver = onOver;
  }

  placedOn(runner: string): void {
    this.#runner = runner;
  }

  head(status: number, _statusText: string, headers: HeaderLines): void {
    this.#status = status;
    if (!this.#order.fn.typed && headerValue(headers, TICKED_HEADER) === undefined)
      this.#breakOff(failed("The function's default export has no scheduled() method"));
  }

  data(chunk: Uint8Array): boolean {
    this.#bytes += chunk.length;
    try {
      if (this.#bytes > LIMITS.typedValueBytes)
        throw failed(tooLarge("The output", LIMITS.typedValueBytes).message);
      this.#order.hold?.reserve(chunk.length);
      this.#chunks.push(chunk);
    } catch (error) {
      if (!(error instanceof LoamsError)) throw error;
      this.#breakOff(new LoamsError(error.code, error.message, { started: true }));
    }
    return true;
  }

  end(): void {
    const text = Buffer.concat(this.#chunks.splice(0)).toString();
    if (this.#status === 200) this.#finish({ output: text, runner: this.#runner });
    else this.fail(this.#failureIn(text));
  }

  fail(error: LoamsError): void {
    this.#finish({ error, runner: this.#runner });
  }

  cancel(): void {
    if (this.endedAt !== undefined) return;
    this.isCancelled = true;
    this.#breakOff(new LoamsError("UNAVAILABLE", "The caller has gone", { started: true }));
  }

  #failureIn(text: string): LoamsError {
    const failure = fromJson(Failure, text);
    if (!failure) return failed(`The function answered ${this.#status}, and not as a typed one does`);
    // Longer than any secret, so that none is cut before it is looked for.
    const whole = this.#secrets.redact(
      this.#order.site,
      failure.message.slice(0, MESSAGE_LENGTH + LIMITS.secretBytes),
    );
    return new LoamsError(failure.code, whole.slice(0, MESSAGE_LENGTH), failure);
  }

  #breakOff(error: LoamsError): void {
    this.fail(error);
    this.onCancel?.();
  }

  #finish(result: Result): void {
    if (this.endedAt !== undefined) return;
    this.endedAt = Date.now();
    this.#onOver();
    this.#resolve(result);
  }
}

function failed(message: string): LoamsError {
  return new LoamsError("UPSTREAM_ERROR", message, { started: true });
}
