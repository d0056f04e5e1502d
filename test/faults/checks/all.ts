import {
  failedWithoutCause,
  internalErrors,
  neverEnded,
  ranThoughRefused,
  ranTwice,
  wrongAnswers,
} from "./calls.ts";
import { recordedTwice, recordsOfNoCall, unrecorded, wronglyRecorded } from "./usage.ts";
import { lostChanges, lostWrites } from "./writes.ts";

const all =
  (...checks) =>
  (history) =>
    checks.flatMap((check) => check(history));

/** By promise, the way to find its violations in a history. */
export const PROMISES = {
  "no call runs twice": all(ranTwice, ranThoughRefused),
  "each call on a metered runner has one record, but for the open batch at a kill": all(
    ...[recordedTwice, wronglyRecorded, unrecorded, recordsOfNoCall],
  ),
  "no acknowledged write is lost": all(lostWrites, lostChanges),
  "a call is answered in full, or fails for a cause that is named": all(
    ...[wrongAnswers, neverEnded, failedWithoutCause, internalErrors],
  ),
  "a server keeps its sandbox, and ends only when it is told to": ({ mishaps }) => mishaps,
  "nothing is left behind": ({ leftovers }) => leftovers,
};
