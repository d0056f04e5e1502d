import { setTimeout as sleep } from "node:timers/promises";

/** Runs a task now, and again `pauseMs` after each end, until the signal fires or the task rejects. */
export async function repeatUntil(
  signal: AbortSignal,
  pauseMs: number,
  task: () => Promise<unknown>,
): Promise<void> {
  while (!signal.aborted) {
    await task();
    await sleep(pauseMs, undefined, { signal }).catch(() => {});
  }
}

/** The same, whatever the task throws. Returns the way to stop, which waits for a run under way. */
export function repeat(
  pauseMs: number,
  task: () => Promise<unknown>,
  onError: (error: unknown) => void,
): () => Promise<void> {
  const stopping = new AbortController();
  const running = repeatUntil(stopping.signal, pauseMs, () => task().catch(onError));
  return () => {
    stopping.abort();
    return running;
  };
}

/** Has a task run once more after each call. Those who ask while it runs share the next run. */
export function coalesced(task: () => Promise<void>): () => Promise<void> {
  let last: Promise<void> = Promise.resolve();
  let next: Promise<void> | undefined;
  const begin = (): Promise<void> => {
    next = undefined;
    return task();
  };
  return () => {
    next ??= last.then(begin, begin);
    last = next;
    return next;
  };
}
