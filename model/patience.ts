import { addAbortListener } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 2000;

/** Repeats an attempt, with growing pauses, while its error may pass and there is time. */
export async function patiently<T>(
  attempt: () => Promise<T>,
  mayPass: (error: unknown) => boolean,
  forMs: number,
  signal: AbortSignal,
): Promise<T> {
  const until = performance.now() + forMs;
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    try {
      return await attempt();
    } catch (error) {
      if (!mayPass(error) || performance.now() >= until) throw error;
    }
    await sleep(pauseMs, undefined, { signal });
  }
}

/** Stops waiting for the work, which goes on. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  const { promise, reject } = Promise.withResolvers<never>();
  using _listener = addAbortListener(signal, () => reject(signal.reason));
  return await Promise.race([work, promise]);
}
