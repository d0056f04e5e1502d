/** One request to an endpoint, as its binding sees it. */
import { LoamsError } from "../../model/errors.ts";
import type { HeaderLines } from "../../model/headers.ts";
import type { SiteFunction } from "../../model/site.ts";
import type { Result } from "../../model/typed/execution.ts";
import type { Principal } from "../../model/typed/protocol.ts";
import type { Incoming } from "../http/visitor.ts";

export interface Exchange {
  readonly request: Incoming;
  /** What follows the endpoint's prefix, still encoded. */
  readonly path: string;
  readonly query: string;
  authenticate(): Promise<Principal>;
  /** It is read once, and kept, with room for what it becomes when it is parsed. */
  body(): Promise<Buffer>;
  /** Counts an answer that is no call's output in the org's share of memory, or throws. A client may be slow to read it. */
  reserve(bytes: number): void;
  /** The call is cancelled if the client hangs up. */
  run(fn: SiteFunction, caller: Principal, input: unknown): Promise<Result>;
}

export interface Answer {
  status: number;
  /** JSON, or nothing. */
  body: string;
  headers?: HeaderLines;
}

export interface Binding {
  /** For a preflight. */
  readonly methods: readonly string[];
  /** Rejects with a `LoamsError` for what is the platform's to refuse. */
  answer(exchange: Exchange): Promise<Answer>;
}

export class NotAllowed extends LoamsError {
  readonly methods: string;

  constructor(methods: readonly string[]) {
    super("METHOD_NOT_ALLOWED", `This URL takes ${methods.join(", ")}`);
    this.methods = methods.join(", ");
  }
}
