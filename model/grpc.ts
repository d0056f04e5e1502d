import type { ErrorCode, LoamsError } from "./errors.ts";
import type { HeaderLines } from "./headers.ts";

export const GRPC_TYPE = "application/grpc";

export const GRPC_STATUS = {
  CANCELLED: 1,
  UNKNOWN: 2,
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  NOT_FOUND: 5,
  ALREADY_EXISTS: 6,
  PERMISSION_DENIED: 7,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  ABORTED: 10,
  OUT_OF_RANGE: 11,
  UNIMPLEMENTED: 12,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  UNAUTHENTICATED: 16,
};
export type GrpcStatus = keyof typeof GRPC_STATUS;

/** Clients retry on UNAVAILABLE, so a function that failed is INTERNAL. */
const BY_CODE: Partial<Record<ErrorCode, GrpcStatus>> = {
  VALIDATION_ERROR: "INVALID_ARGUMENT",
  UNAUTHENTICATED: "UNAUTHENTICATED",
  FORBIDDEN: "PERMISSION_DENIED",
  NOT_FOUND: "UNIMPLEMENTED",
  CONFIGURATION_ERROR: "FAILED_PRECONDITION",
  PAYLOAD_TOO_LARGE: "RESOURCE_EXHAUSTED",
  RATE_LIMITED: "RESOURCE_EXHAUSTED",
  CPU_LIMIT: "RESOURCE_EXHAUSTED",
  MEMORY_LIMIT: "RESOURCE_EXHAUSTED",
  UNAVAILABLE: "UNAVAILABLE",
  TIMEOUT: "DEADLINE_EXCEEDED",
};

/** gRPC-Web is left out: it is plain HTTP to everything between its ends. */
export function isGrpcType(contentType = ""): boolean {
  return /^application\/grpc(?:$|[+;])/.test(contentType);
}

export function statusLines(status: GrpcStatus, message: string): HeaderLines {
  const text = encodeURI(message.toWellFormed()).replace(/%20(?!$)/g, " ");
  return ["grpc-status", String(GRPC_STATUS[status]), "grpc-message", text];
}

/** An error as a gRPC client reads it, since it would show nothing of a JSON body. */
export function grpcStatusOf(
  { code, message }: LoamsError,
  label: string = code,
  status = BY_CODE[code] ?? "INTERNAL",
): HeaderLines {
  return statusLines(status, `${label}: ${message}`);
}
