/** How a call that is made by one protocol reaches a function that speaks the other. */
import { unescape as percentDecoded } from "node:querystring";
import { LoamsError } from "../../../model/errors.ts";
import { GRPC_STATUS, type GrpcStatus } from "../../../model/grpc.ts";
import { type HeaderLines, pairsOf } from "../../../model/headers.ts";
import { KIB } from "../../../model/limits.ts";
import type { InvokeRequest } from "./generated/dapr_pb.ts";

const MOST_TARGET_BYTES = 8 * KIB;
const PROTOBUF_TYPE = "application/x-protobuf";
/** Numbered from 1. */
const VERBS = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];
const OF_ONE_PROTOCOL = /^(?:grpc-.*|content-(?:type|length|encoding)|accept-encoding|date|host)$/;

/** Dapr's two tables, which are not each other's reverse. */
const GRPC_BY_HTTP: Record<number, GrpcStatus> = {
  400: "INTERNAL",
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  408: "CANCELLED",
  409: "ALREADY_EXISTS",
  429: "RESOURCE_EXHAUSTED",
  501: "UNIMPLEMENTED",
  503: "UNAVAILABLE",
  504: "DEADLINE_EXCEEDED",
};
const HTTP_BY_GRPC: Record<number, number> = {
  [GRPC_STATUS.CANCELLED]: 408,
  [GRPC_STATUS.INVALID_ARGUMENT]: 400,
  [GRPC_STATUS.DEADLINE_EXCEEDED]: 504,
  [GRPC_STATUS.NOT_FOUND]: 404,
  [GRPC_STATUS.ALREADY_EXISTS]: 409,
  [GRPC_STATUS.PERMISSION_DENIED]: 403,
  [GRPC_STATUS.RESOURCE_EXHAUSTED]: 429,
  [GRPC_STATUS.FAILED_PRECONDITION]: 400,
  [GRPC_STATUS.ABORTED]: 409,
  [GRPC_STATUS.OUT_OF_RANGE]: 400,
  [GRPC_STATUS.UNIMPLEMENTED]: 501,
  [GRPC_STATUS.UNAVAILABLE]: 503,
  [GRPC_STATUS.UNAUTHENTICATED]: 401,
};

export function grpcFailureOf(httpStatus: number): GrpcStatus {
  return GRPC_BY_HTTP[httpStatus] ?? "UNKNOWN";
}

export function httpFailureOf(grpcStatus: number): number {
  return HTTP_BY_GRPC[grpcStatus] ?? 500;
}

/** The lines that both protocols can carry, with a repeated name once, as HTTP/2 wants of many. */
export function metadataIn(lines: HeaderLines): HeaderLines {
  const kept = pairsOf(lines).filter(([name, value]) => {
    const lower = name.toLowerCase();
    const form = lower.endsWith("-bin") ? /^[\w+/=, ]*$/ : /^[ -~]*$/;
    return /^[\w.-]+$/.test(name) && !OF_ONE_PROTOCOL.test(lower) && form.test(value);
  });
  return [...new Headers(kept)].flat();
}

/** Empty if the message does not say. */
export function contentTypeOf({ contentType, data }: Pick<InvokeRequest, "contentType" | "data">): string {
  if (!/^[ -~]{0,1024}$/.test(contentType))
    throw new LoamsError(
      "VALIDATION_ERROR",
      "The content type must be a line of up to 1024 ASCII characters",
    );
  return contentType || (data?.typeUrl ? PROTOBUF_TYPE : "");
}

export function requestLineOf({ method: path, http }: InvokeRequest): { method: string; target: string } {
  const method = VERBS[(http?.verb ?? 0) - 1];
  if (!method || method === "CONNECT")
    throw new LoamsError("VALIDATION_ERROR", "The function speaks HTTP, so the call needs an HTTP verb");
  const text = `/${path.replace(/^\//, "")}${http?.query ? `?${http.query}` : ""}`;
  if (Buffer.byteLength(text) > MOST_TARGET_BYTES)
    throw new LoamsError(
      "VALIDATION_ERROR",
      `A method and its query may have ${MOST_TARGET_BYTES / KIB} KiB`,
    );
  return { method, target: text.replace(/[^!-~]|#/gu, encodeURIComponent) };
}

export function invocationOf(
  method: string,
  target: string,
): { method: string; http: { verb: number; query: string } } {
  const [, path = "", query = ""] = /^\/?([^?]*)\??(.*)$/s.exec(target) ?? [];
  return { method: percentDecoded(path), http: { verb: VERBS.indexOf(method) + 1, query } };
}
