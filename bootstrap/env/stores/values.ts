import { ServiceError } from "../ask.ts";

/** A view of the same memory, if the value is bytes of any kind. */
export function bytesOf(value: unknown): Uint8Array | undefined {
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  return ArrayBuffer.isView(value)
    ? new Uint8Array(value.buffer, value.byteOffset, value.byteLength)
    : undefined;
}

/** A number, as workerd makes one of whatever it is given. */
export function integerOf(value: unknown): number | undefined {
  if (value === undefined) return undefined;
  const integer = Math.trunc(Number(value)) || 0;
  if (integer !== (integer | 0)) throw new TypeError(`${value} is out of range: it must fit in 32 bits`);
  return integer;
}

/** Restates a refusal as workerd's bindings do: a plain error, whose message starts with what failed. */
export function failedAs(lead: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof ServiceError ? new Error(`${lead}: ${error.message}`, { cause: error }) : error;
  };
}

/** For an answer that is not the services' own, such as a proxy's. */
export async function unexpected(lead: string, response: Response): Promise<Error> {
  await response.body?.cancel();
  return new Error(`${lead}: ${response.status} ${response.statusText}`);
}
