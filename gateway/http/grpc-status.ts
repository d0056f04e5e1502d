import type { ErrorCode, LoamsError } from "../../model/errors.ts";
import type { HeaderLines } from "../../model/headers.ts";

const STATUS = {
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  PERMISSION_DENIED: 7,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  UNIMPLEMENTED: 12,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  UNAUTHENTICATED: 16,
};

/** Clients retry on UNAVAILABLE, so a function that failed is INTERNAL. */
const BY_CODE: Partial<Record<ErrorCode, keyof typeof STATUS>> = {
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

/** An error as a gRPC client reads it, since it would show nothing of a JSON body. */
export function grpcStatusOf({ code, message }: LoamsError): HeaderLines {
  const text = encodeURI(`${code}: ${message}`.toWellFormed()).replaceAll("%20", " ");
  return ["grpc-status", String(STATUS[BY_CODE[code] ?? "INTERNAL"]), "grpc-message", text];
}
