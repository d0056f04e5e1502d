import { type ErrorCode, LoamsError, STATUS_BY_CODE } from "../../model/errors.ts";
import { REFUSED_HEADER } from "../../model/services-protocol.ts";

/** A failure for which Dapr's clients know a code, such as `ERR_STATE_SAVE`. */
export class DaprError extends LoamsError {
  readonly errorCode: string;

  constructor(code: ErrorCode, errorCode: string, message: string) {
    super(code, message);
    this.errorCode = errorCode;
  }
}

export function errorCodeOf(error: LoamsError): string {
  return error instanceof DaprError ? error.errorCode : `ERR_${error.code}`;
}

/** In the form of Dapr's errors. */
export function refusalOf(error: LoamsError): Response {
  const { code, message, started, retryAfterSeconds } = error;
  const headers: Record<string, string> = { [REFUSED_HEADER]: code };
  if (retryAfterSeconds !== undefined) headers["retry-after"] = String(retryAfterSeconds);
  return Response.json(
    { errorCode: errorCodeOf(error), message, retryable: !started },
    { status: STATUS_BY_CODE[code], headers },
  );
}
