import { woken } from "../progress.ts";

const WHOLE_READS = ["arrayBuffer", "blob", "bytes", "formData", "json", "text"];

/**
 * Has a call say when a body wakes it. Without that, a call that spins on what it has just read
 * leaves a neighbour as the last to have said that it had the thread, and so to be blamed and charged.
 */
export function watchBodies(): void {
  for (const name of WHOLE_READS) {
    watch(Request.prototype, name);
    watch(Response.prototype, name);
  }
  watch(ReadableStreamDefaultReader.prototype, "read");
  watch(ReadableStreamBYOBReader.prototype, "read");
  const { values } = ReadableStream.prototype;
  ReadableStream.prototype.values = function (...args) {
    const chunks = values.apply(this, args);
    watch(chunks, "next");
    return chunks;
  };
  ReadableStream.prototype[Symbol.asyncIterator] = ReadableStream.prototype.values;
}

function watch(owner: object, name: string): void {
  const original: (...args: unknown[]) => Promise<unknown> = Reflect.get(owner, name);
  function value(this: unknown, ...args: unknown[]): Promise<unknown> {
    return original.apply(this, args).finally(woken);
  }
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}
