import { LoamsError, STATUS_BY_CODE } from "../../model/errors.ts";
import { grpcStatusOf } from "../../model/grpc.ts";
import { forwardable, type HeaderLines } from "../../model/headers.ts";
import type { Revision } from "../../model/revision.ts";
import type { Reply } from "../attempts.ts";
import { notePassed } from "./sweep.ts";
import type { Outlet } from "./visitor.ts";

/** Each of these would let one org's function act on the whole of an origin that others share. */
const ORIGIN_WIDE = new Set([
  "alt-svc",
  "clear-site-data",
  "nel",
  "report-to",
  "service-worker-allowed",
  "set-cookie",
  "strict-transport-security",
]);

/** Writes a call's answer to the client as it comes. */
export class HttpReply implements Reply {
  bytes = 0;
  /** The status to count it under: an error's own, even when that came after the head. */
  status: number | undefined;
  readonly #outlet: Outlet;
  readonly #invocationId: string;
  readonly #isGrpc: boolean;
  readonly #own: HeaderLines;
  #isSharedOrigin = false;
  #isOver = false;

  constructor(outlet: Outlet, invocationId: string, isGrpc: boolean) {
    this.#outlet = outlet;
    this.#invocationId = invocationId;
    this.#isGrpc = isGrpc;
    this.#own = ["x-loams-invocation-id", invocationId];
  }

  routedTo({ org, project, runner }: Revision, isSharedOrigin: boolean): void {
    this.#own.push("x-loams-runner", runner, "x-loams-tenant", `${org}/${project}`);
    if (isSharedOrigin) this.#own.push("content-security-policy", "sandbox");
    this.#isSharedOrigin = isSharedOrigin;
  }

  placedOn(runner: string): void {
    this.#own[this.#own.indexOf("x-loams-runner") + 1] = runner;
  }

  head(status: number, statusText: string, headers: HeaderLines): void {
    try {
      const lines = forwardable(headers, this.#isSharedOrigin ? ORIGIN_WIDE : undefined);
      lines.push(...this.#own);
      this.#outlet.head(status, statusText, lines);
      this.status = status;
    } catch {
      this.fail(
        new LoamsError("UPSTREAM_ERROR", "The function's response is not valid HTTP", { started: true }),
      );
    }
  }

  data(chunk: Uint8Array): boolean {
    this.bytes += chunk.length;
    notePassed(chunk.length);
    return this.#isOver || this.#outlet.write(chunk);
  }

  end(trailers: HeaderLines): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#outlet.end(trailers.length > 0 ? forwardable(trailers, ORIGIN_WIDE) : trailers);
  }

  /** After the head, the only honest thing left is to break off. Only gRPC has a way to say why. */
  fail(error: LoamsError): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.status = STATUS_BY_CODE[error.code];
    const outlet = this.#outlet;
    if (this.#isGrpc) {
      const status = grpcStatusOf(error);
      if (!outlet.hasHead)
        outlet.head(200, "", ["content-type", "application/grpc", ...status, ...this.#own]);
      outlet.end(status);
    } else if (outlet.hasHead) outlet.abort();
    else {
      const { status, headers, body } = error.render(this.#invocationId);
      const bytes = Buffer.from(body);
      this.bytes = bytes.length;
      outlet.head(status, "", [
        ...Object.entries(headers).flat(),
        "content-length",
        String(bytes.length),
        ...this.#own,
      ]);
      outlet.write(bytes);
      outlet.end([]);
    }
  }
}
