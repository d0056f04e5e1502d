/** Usage records, set against the calls. */
import { WALL_MS } from "../targets.ts";
import { violation } from "./calls.ts";

export const BATCH_MS = 1000;
/** A call settles a little after its client has the last byte: on Lambda, once the REPORT line has come. */
const SETTLING_MS = 200;
/** A server that is behind may begin a call whose client has left. */
const BACKLOG_MS = 5000;

export function recordedTwice({ records }) {
  return [...Map.groupBy(records, (record) => record.invocation_id).values()]
    .filter((same) => same.length > 1)
    .map((same) => violation("recorded twice", same));
}

export function wronglyRecorded({ calls, records }) {
  const callOf = new Map(calls.map((call) => [call.invocationId, call]));
  const faultOf = (record, call) => {
    if (!call.isMetered) return "recorded, though its runner is not metered";
    if (call.answer?.error?.retryable) return "recorded, though it never started";
    const isAlike = record.function === call.function && (record.runner || "supervisor") === call.runner;
    return isAlike ? undefined : "recorded for another function or runner";
  };
  return records.flatMap((record) => {
    const call = callOf.get(record.invocation_id);
    const fault = call && faultOf(record, call);
    return fault ? violation(fault, { call, record }) : [];
  });
}

export function unrecorded(history) {
  const { calls, records, runs } = history;
  const recorded = new Set(records.map((record) => record.invocation_id));
  const owed = calls.filter((call) => call.isMetered && runs.has(call.id) && !mayBeLost(call, history));
  const [named, nameless] = [owed.filter((it) => it.invocationId), owed.filter((it) => !it.invocationId)];
  return [
    ...named.filter((call) => !recorded.has(call.invocationId)),
    ...pairUp(nameless, history).calls,
  ].map((call) => violation("has no record", call));
}

export function recordsOfNoCall(history) {
  const nameless = history.calls.filter((call) => call.isMetered && !call.invocationId);
  return pairUp(nameless, history).records.map((record) => violation("is the record of no call", record));
}

/** A kill takes the calls in flight and the open batch. One whose end no client saw may run on until its `wall_ms`. */
function mayBeLost({ beganAt, endedAt, answer }, { kills }) {
  const settledBy = (answer ? endedAt : Math.max(endedAt, beganAt + WALL_MS)) + SETTLING_MS;
  return kills.some(({ workingAt, killedAt }) => beganAt <= killedAt && settledBy >= workingAt - BATCH_MS);
}

/**
 * A client that got no head does not know its call's id. So such calls are paired with the records that no other call
 * names, by function and time of start. Serving the earliest deadline first pairs as many as can be. Returns the rest.
 */
function pairUp(nameless, { calls, records, runs }) {
  const named = new Set(calls.map((call) => call.invocationId));
  const spare = records
    .filter((record) => !named.has(record.invocation_id) && record.function !== "subscriber")
    .sort((a, b) => a.start_unix_ms - b.start_unix_ms);
  const latestStartOf = (call) => runs.get(call.id)?.[0] ?? call.endedAt + BACKLOG_MS;
  const unpaired = [];
  for (const call of nameless.toSorted((a, b) => latestStartOf(a) - latestStartOf(b))) {
    const index = spare.findIndex(
      ({ function: name, start_unix_ms: start }) =>
        name === call.function && call.beganAt <= start && start <= latestStartOf(call),
    );
    if (index < 0) unpaired.push(call);
    else spare.splice(index, 1);
  }
  return { calls: unpaired, records: spare };
}
