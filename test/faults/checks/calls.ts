/** What clients saw, set against what the witness saw. Each check returns a line for each violation. */
import { WRITES } from "../targets.ts";

export const isGood = (call) => call.status === 200 && call.answer !== undefined;

export function violation(what, subject) {
  return `${what}: ${JSON.stringify(subject)}`;
}

export function ranTwice({ calls, runs }) {
  return calls.filter(({ id }) => runs.get(id)?.length > 1).map((call) => violation("ran twice", call));
}

/** A client that sends such a call again would have it run twice. */
export function ranThoughRefused({ calls, runs }) {
  return calls
    .filter(({ id, answer }) => answer?.error?.retryable && runs.has(id))
    .map((call) => violation("ran, though its error says that it never started", call));
}

export function wrongAnswers({ calls, runs }) {
  const faultOf = ({ id, isStatic, answer, answerBytes, receivedBytes, operation, bodyBytes }) => {
    if (answerBytes && receivedBytes !== answerBytes) return "a part of the answer passed for all of it";
    if (operation === "upload" && answer.result !== bodyBytes)
      return "a part of the request passed for all of it";
    return isStatic || (answer.id === id && runs.has(id)) ? undefined : "got an answer that is not its own";
  };
  return calls.filter((call) => isGood(call) && faultOf(call)).map((call) => violation(faultOf(call), call));
}

export function neverEnded({ calls }) {
  return calls.filter((call) => call.isStuck).map((call) => violation("outlasted its wall_ms", call));
}

/** So a deploy, a consumer's trouble or another client's manners may fail no call. */
export function failedWithoutCause({ calls, changes, runs, excuses }) {
  const during = ({ beganAt, endedAt }) => excuses.filter(({ from, to }) => from <= endedAt && beganAt <= to);
  const isCovered = (call, { covers, from }) => {
    if (covers === "writes") return WRITES.includes(call.operation);
    return covers === "all" || !(runs.get(call.id)?.[0] < from);
  };
  const isMeantToWork = ({ manner }) => manner === undefined || manner === "slow";
  // Its runner has room for one call, and Lambda may be starting.
  const isOverflow = (call) => call.function === "burst" && call.status === 429;
  const failed = [
    ...calls
      .filter((call) => !isGood(call) && isMeantToWork(call) && !isOverflow(call))
      .filter((call) => !during(call).some((excuse) => isCovered(call, excuse))),
    ...changes.filter((change) => change.failure && during(change).length === 0),
  ];
  return failed.map((it) => violation("failed with no fault to cause it", it));
}

/** Every fault here is one that the server should know by name. */
export function internalErrors({ calls, changes }) {
  return [
    ...calls.filter(({ answer }) => (answer?.error ?? answer?.refusal)?.code === "INTERNAL_ERROR"),
    ...changes.filter(({ failure }) => /server failed/i.test(failure ?? "")),
  ].map((it) => violation("met an internal error", it));
}
