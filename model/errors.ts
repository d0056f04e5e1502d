export const STATUS_BY_CODE = {
  VALIDATION_ERROR: 400,
  UNAUTHENTICATED: 401,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  METHOD_NOT_ALLOWED: 405,
  CONFLICT: 409,
  PAYLOAD_TOO_LARGE: 413,
  RATE_LIMITED: 429,
  INTERNAL_ERROR: 500,
  UPSTREAM_ERROR: 502,
  CPU_LIMIT: 503,
  MEMORY_LIMIT: 503,
  UNAVAILABLE: 503,
  CONFIGURATION_ERROR: 503,
  TIMEOUT: 504,
} as const;

export type ErrorCode = keyof typeof STATUS_BY_CODE;

interface ErrorOptions {
  /** Whether user code may have started. */
  started?: boolean;
  retryAfterSeconds?: number | undefined;
}

/** A failure whose message is fit for whoever asked: it holds no stack, secret or host path. */
export class LoamsError extends Error {
  readonly code: ErrorCode;
  readonly started: boolean;
  readonly retryAfterSeconds: number | undefined;

  constructor(code: ErrorCode, message: string, options: ErrorOptions = {}) {
    super(message);
    this.code = code;
    this.started = options.started ?? false;
    this.retryAfterSeconds = options.retryAfterSeconds ?? (code === "RATE_LIMITED" ? 1 : undefined);
  }

  /** The HTTP response that reports this error, the same on every listener. */
  render(requestId: string): { status: number; headers: Record<string, string>; body: string } {
    const headers: Record<string, string> = { "content-type": "application/json" };
    if (this.retryAfterSeconds !== undefined) headers["retry-after"] = String(this.retryAfterSeconds);
    if (this.code === "UNAUTHENTICATED") headers["www-authenticate"] = "Bearer";
    const error = { code: this.code, message: this.message, requestId, retryable: !this.started };
    return { status: STATUS_BY_CODE[this.code], headers, body: JSON.stringify({ error }) };
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function systemCodeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

export function isOutOfSpace(error: unknown): boolean {
  return ["ENOSPC", "EDQUOT"].includes(systemCodeOf(error) ?? "");
}
