/** Stored values on their way to a function. Each holds a connection, and a file on the server, until it ends. */
import { currentCall } from "../../progress.ts";

/** By a call's context: for each of its bodies that has not ended, the way to drop it. */
const unfinished = new WeakMap<object, Set<() => void>>();

/**
 * The rest of a response, which lasts as long as the call that asked for it, as in workerd.
 * It takes a reader, since Node cancels a body that has none once its response is collected.
 */
export function bodyOfCall(reader: ReadableStreamDefaultReader, start = new Uint8Array()): ReadableStream {
  const context = currentCall.getStore()?.context ?? {};
  const drops = unfinished.get(context) ?? new Set();
  unfinished.set(context, drops);
  let drop = (): void => {};
  const body: ReadableStream = ledBy(start, reader, (controller) => {
    drop = () => {
      if (body.locked) return;
      controller.error(new Error("A stored value can be read only in the call that got it"));
      reader.cancel().catch(() => {});
    };
  });
  drops.add(drop);
  const forget = (): boolean => drops.delete(drop);
  reader.closed.then(forget, forget);
  return body;
}

/** Waits for a call's `waitUntil` work, which may add to itself, and then drops the bodies that nothing is reading. */
export async function finishCall(context: object, work: unknown[]): Promise<void> {
  while (work.length > 0) await Promise.all(work.splice(0));
  for (const drop of unfinished.get(context) ?? []) drop();
}

export function ledBy(
  start: Uint8Array,
  reader: ReadableStreamDefaultReader,
  onStart?: (controller: ReadableStreamDefaultController) => void,
): ReadableStream {
  return new ReadableStream({
    start(controller) {
      onStart?.(controller);
      if (start.length > 0) controller.enqueue(start);
    },
    async pull(controller) {
      const { value, done } = await reader.read();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: (reason) => reader.cancel(reason),
  });
}
