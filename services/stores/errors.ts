import { type ErrorCode, LoamsError } from "../../model/errors.ts";

/** A refusal for which Workers code knows a number: the HTTP status of KV, or the code of R2. */
export class StoreError extends LoamsError {
  readonly number: number;

  constructor(code: ErrorCode, number: number, message: string) {
    super(code, message);
    this.number = number;
  }
}
