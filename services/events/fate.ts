/** What an attempt's result makes of a delivery. */
import { LONGEST_BACKOFF_MS, type Subscription } from "../../model/subscription.ts";
import type { Fate } from "../../store/events/queue.ts";

/**
 * Beside Dapr's three: `UNHANDLED` is for a function that has no handler for the event, which another attempt
 * would not mend, and `LATER` for a call that the platform put off, which is no attempt.
 */
export type Verdict =
  | { status: "SUCCESS" }
  | { status: "LATER"; afterMs: number }
  | {
      status: "RETRY" | "DROP" | "UNHANDLED";
      /** It is stored and shown, so it holds nothing that the function wrote. */
      cause: string;
      invocationId?: string | undefined;
    };

/** `jitter` is from 0 to 1. It spreads the retries of events that failed together. */
export function fateOf(
  verdict: Verdict,
  failedBefore: number,
  { max_attempts, backoff_ms }: Subscription,
  now: number,
  jitter: number,
): Fate {
  if (verdict.status === "SUCCESS" || verdict.status === "DROP") return { state: "done" };
  if (verdict.status === "LATER") return { state: "waiting", at: now + verdict.afterMs };
  const attempts = failedBefore + 1;
  const failure = { attempts, error: verdict.cause, invocation_id: verdict.invocationId ?? null };
  if (verdict.status === "UNHANDLED" || attempts >= max_attempts) return { state: "dead", at: now, failure };
  const wait = Math.min(backoff_ms * 2 ** failedBefore, LONGEST_BACKOFF_MS);
  return { state: "waiting", at: now + Math.ceil(wait * (1 - jitter / 4)), failure };
}
