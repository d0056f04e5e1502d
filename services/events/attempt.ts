/** One attempt at one delivery: the call, what comes of it, and what the function's log is told. */

import type { Clock } from "../../model/clock.ts";
import { LoamsError } from "../../model/errors.ts";
import { FailedCall } from "../../model/internal-call.ts";
import type { LogEntry, Logger } from "../../model/log.ts";
import type { Claim, Fate } from "../../store/events/queue.ts";
import type { FunctionNotes } from "../notes.ts";
import type { Courier } from "./courier.ts";
import { fateOf, type Verdict } from "./fate.ts";
import type { Subscriber } from "./subscribers.ts";

const LONGEST_CAUSE = 300;

export interface AttemptParts {
  courier: Courier;
  notes: FunctionNotes;
  clock: Clock;
  logger: Logger;
}

/** Never rejects. What fails once the server is stopping is not held against the event. */
export async function attempt(
  { courier, notes, clock, logger }: AttemptParts,
  to: Subscriber,
  { id, event, attempts }: Claim,
  { signal, isStopping }: { signal: AbortSignal; isStopping(): boolean },
): Promise<Fate> {
  const { topic, pubsub, max_attempts } = to.subscription;
  const attributes = { ...event.attributes, topic, pubsubname: pubsub };
  const verdict: Verdict =
    Date.parse(String(event.attributes.expiration)) <= clock.now()
      ? { status: "DROP", cause: "The event has expired" }
      : await courier(to, { ...event, attributes }, signal).catch((error) =>
          isStopping() ? { status: "LATER", afterMs: 0 } : verdictOfError(error, logger),
        );
  const now = clock.now();
  const fate = fateOf(verdict, attempts, to.subscription, now, Math.random());
  if (!("cause" in verdict)) return fate;

  const tell = (level: LogEntry["level"], what: string): void =>
    notes.write(to.fn.revision, {
      level,
      invocationId: verdict.invocationId,
      message: `Delivery ${id} from ${topic} ${what}: ${verdict.cause}`,
    });
  if (fate.state === "done") tell("warn", "is dropped");
  else if (fate.state === "dead") tell("error", "is now among `loams events dead`");
  else tell("warn", `failed attempt ${attempts + 1} of ${max_attempts}, and waits ${fate.at - now} ms`);
  return fate;
}

function verdictOfError(error: unknown, logger: Logger): Verdict {
  if (!(error instanceof LoamsError)) {
    logger.error({ err: error }, "An event could not be delivered");
    return { status: "RETRY", cause: "The server failed; its log says why" };
  }
  const { code, message, started, retryAfterSeconds = 1 } = error;
  if (!started && (code === "RATE_LIMITED" || code === "FORBIDDEN"))
    return { status: "LATER", afterMs: retryAfterSeconds * 1000 };
  return {
    status: "RETRY",
    cause: `${code}: ${message.replace(/\p{Cc}.*/su, "")}`.slice(0, LONGEST_CAUSE),
    invocationId: error instanceof FailedCall ? error.invocationId : undefined,
  };
}
