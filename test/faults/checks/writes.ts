/** What was acknowledged or refused, set against what is there. */
import { WRITES } from "../targets.ts";
import { isGood, violation } from "./calls.ts";

export function lostWrites({ calls, stored, events }) {
  const faultOf = (call) => {
    const value = stored.get(call.id);
    const isThere = call.operation === "publish" ? events.has(call.id) : Boolean(value);
    if (isGood(call) && !isThere) return "was acknowledged, and is lost";
    if (call.answer?.refusal?.retryable && isThere) return "was refused as not made, and is there";
    return value && !(value.isIntact && value.bytes === call.bodyBytes) ? "is damaged" : undefined;
  };
  return calls
    .filter((call) => WRITES.includes(call.operation) && faultOf(call))
    .map((call) => violation(faultOf(call), call));
}

/** A call sees the last change that was acknowledged before it began, or one that was tried after that. */
export function lostChanges({ calls, changes }) {
  const bySetting = Map.groupBy(changes, (change) => change.setting);
  const isPossible = (setting, value, { beganAt, endedAt }) => {
    const tried = (bySetting.get(setting) ?? []).filter((change) => change.beganAt <= endedAt);
    const last = tried.findLastIndex((change) => !change.failure && change.endedAt < beganAt);
    return value === undefined || tried.slice(Math.max(last, 0)).some((change) => change.value === value);
  };
  const isUpToDate = (call) =>
    isPossible(`${call.project}/${call.environment}`, call.answer.version, call) &&
    isPossible(`${call.environment} secret`, call.answer.secret, call);
  return calls
    .filter((call) => isGood(call) && !isUpToDate(call))
    .map((call) => violation("saw a version or a secret that had been replaced", call));
}
