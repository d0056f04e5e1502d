/** The statuses that Dapr's clients expect of its gRPC API. */
import type { IncomingMessage } from "node:http";
import { Http2ServerRequest } from "node:http2";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type ErrorCode, LoamsError, STATUS_BY_CODE } from "../../../model/errors.ts";
import { GRPC_TYPE, type GrpcStatus, grpcStatusOf, isGrpcType, statusLines } from "../../../model/grpc.ts";
import { type HeaderLines, pairsOf } from "../../../model/headers.ts";
import type { ServiceContext } from "../../context.ts";
import { errorCodeOf } from "../errors.ts";

/** By Dapr's error code, where the gateway's status for the error would mean something else here. */
const DAPRS: Record<string, GrpcStatus> = {
  ERR_SECRET_STORE_NOT_FOUND: "INVALID_ARGUMENT",
};
const BY_CODE: Partial<Record<ErrorCode, GrpcStatus>> = { NOT_FOUND: "NOT_FOUND", CONFLICT: "ABORTED" };

/** A failure that has its status already: one of gRPC itself, or another function's. */
export class GrpcError extends LoamsError {
  readonly lines: HeaderLines;

  constructor(code: ErrorCode, lines: HeaderLines) {
    super(code, "The gRPC call failed");
    this.lines = lines;
  }
}

export function unimplemented(message: string): GrpcError {
  const accepted = ["grpc-accept-encoding", "identity"];
  return new GrpcError("NOT_FOUND", [...statusLines("UNIMPLEMENTED", message), ...accepted]);
}

export function isGrpc(incoming: IncomingMessage | Http2ServerRequest): boolean {
  return incoming instanceof Http2ServerRequest && isGrpcType(incoming.headers["content-type"]);
}

function linesOf(error: LoamsError): HeaderLines {
  if (error instanceof GrpcError) return error.lines;
  const label = errorCodeOf(error);
  return grpcStatusOf(error, label, DAPRS[label] ?? BY_CODE[error.code]);
}

/** Ends a call with these trailers. If nothing has been sent they are its head, as gRPC has it. */
export function endCall({ env: { incoming, outgoing } }: ServiceContext, lines: HeaderLines): Response {
  if (outgoing.headersSent) {
    const byName = Object.entries(Object.groupBy(pairsOf(lines), ([name]) => name));
    outgoing.addTrailers(Object.fromEntries(byName.map(([name, all]) => [name, all?.map((it) => it[1])])));
  } else {
    outgoing.setHeader("content-type", GRPC_TYPE);
    for (const [name, value] of pairsOf(lines)) outgoing.appendHeader(name, value);
  }
  outgoing.end();
  incoming.resume();
  return RESPONSE_ALREADY_SENT;
}

export function failCall(c: ServiceContext, error: LoamsError): Response {
  c.set("status", c.get("status") ?? STATUS_BY_CODE[error.code]);
  return endCall(c, linesOf(error));
}
