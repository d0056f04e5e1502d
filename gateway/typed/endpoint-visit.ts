import { type Hold, holdFor, tooLarge } from "../../model/body.ts";
import { LoamsError } from "../../model/errors.ts";
import type { FairShare } from "../../model/fair-share.ts";
import type { HeaderLines } from "../../model/headers.ts";
import { weightOf } from "../../model/json.ts";
import { LIMITS } from "../../model/limits.ts";
import type { SiteEndpoint, SiteFunction } from "../../model/site.ts";
import { type Call, newId, type Result } from "../../model/typed/execution.ts";
import type { Principal } from "../../model/typed/protocol.ts";
import type { Incoming } from "../http/visitor.ts";
import type { Authenticator } from "./auth/authenticator.ts";
import type { Exchange } from "./exchange.ts";
import type { Executor } from "./executor.ts";

const CORRELATION_HEADER = "x-correlation-id";
const CORRELATION_ID = new RegExp(`^[\\w.:/=+@-]{1,${LIMITS.correlationIdLength}}$`);

interface VisitParts {
  authenticator: Authenticator;
  executor: Executor;
  bodyMemory: FairShare;
}

/** What one request to an endpoint holds until its client has the answer, or has gone. */
export class EndpointVisit implements Exchange {
  /** Also that of its first call. */
  readonly id = newId();
  readonly request: Incoming;
  readonly path: string;
  readonly query: string;
  caller: Principal | undefined;
  requestBytes = 0;
  isClosed = false;
  readonly #at: SiteEndpoint;
  readonly #parts: VisitParts;
  readonly #hold: Hold;
  readonly #correlationId: string;
  readonly #calls: Call[] = [];
  #body: Promise<Buffer> | undefined;
  #runner: string | undefined;

  constructor(at: SiteEndpoint, request: Incoming, parts: VisitParts) {
    const { target, headers } = request;
    const mark = target.indexOf("?");
    const given = String(headers[CORRELATION_HEADER] ?? headers["x-request-id"] ?? "");
    this.request = request;
    this.path = target.slice(at.prefix.length, mark < 0 ? undefined : mark);
    this.query = mark < 0 ? "" : target.slice(mark + 1);
    this.#at = at;
    this.#parts = parts;
    this.#hold = holdFor(parts.bodyMemory, at.site.org);
    this.#correlationId = CORRELATION_ID.test(given) ? given : this.id;
  }

  async authenticate(): Promise<Principal> {
    const presented = { headers: this.request.headers, body: () => this.body() };
    this.caller = await this.#parts.authenticator.authenticate(this.#at, presented);
    return this.caller;
  }

  body(): Promise<Buffer> {
    this.#body ??= this.#read();
    return this.#body;
  }

  reserve(bytes: number): void {
    this.#hold.reserve(bytes);
  }

  async run(fn: SiteFunction, caller: Principal, input: unknown): Promise<Result> {
    if (this.isClosed) return { error: new LoamsError("UNAVAILABLE", "The caller has gone") };
    const { site, name, endpoint } = this.#at;
    const call = this.#parts.executor.run({
      site,
      fn,
      caller,
      input,
      id: this.#calls.length === 0 ? this.id : newId(),
      source: endpoint.kind,
      endpoint: name,
      correlationId: this.#correlationId,
      traceparent: this.request.headers.traceparent?.toString(),
      hold: this.#hold,
    });
    this.#calls.push(call);
    const result = await call.result;
    this.#runner = result.runner ?? fn.revision.runner;
    return result;
  }

  ownLines(): HeaderLines {
    const { org, project } = this.#at.site;
    const lines = ["x-loams-invocation-id", this.id, "x-loams-tenant", `${org}/${project}`];
    lines.push(CORRELATION_HEADER, this.#correlationId, "cache-control", "no-store");
    if (this.#runner) lines.push("x-loams-runner", this.#runner);
    return lines;
  }

  close(): void {
    this.isClosed = true;
    for (const call of this.#calls) call.cancel();
    this.#hold.release();
  }

  async #read(): Promise<Buffer> {
    const { body, headers } = this.request;
    if (!body) return Buffer.alloc(0);
    if (Number(headers["content-length"]) > LIMITS.typedValueBytes)
      throw tooLarge("The body", LIMITS.typedValueBytes);
    const { promise: late, reject } = Promise.withResolvers<never>();
    const expire = (): void =>
      reject(new LoamsError("TIMEOUT", `The body did not come within ${LIMITS.typedBodyMs / 1000} s`));
    const timer = setTimeout(expire, LIMITS.typedBodyMs);
    const bytes = await Promise.race([this.#hold.read(body, LIMITS.typedValueBytes), late]).finally(() =>
      clearTimeout(timer),
    );
    this.requestBytes = bytes.length;
    this.#hold.reserve(weightOf(bytes, "The body"));
    return bytes;
  }
}
