/** What a run tells whoever started it. */
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isGood } from "./checks/calls.ts";
import { WRITES } from "./targets.ts";

export function replayOf({ seed, minutes, parts }) {
  const flags = Object.keys(parts).flatMap((part) => (parts[part] ? `--${part}` : []));
  return `Seed ${seed}. To replay it: ${["npm run faults -- --seed", seed, "--minutes", minutes, ...flags].join(" ")}`;
}

function counts(items, keyOf) {
  return [...Map.groupBy(items, keyOf)].map(([key, { length }]) => `${length} ${key}`).join(", ");
}

export function summaryOf({ calls, runs, records, kills, changes }, rounds) {
  const recorded = new Set(records.map((record) => record.invocation_id));
  const lost = calls.filter(
    (it) => it.isMetered && it.answer && runs.has(it.id) && !recorded.has(it.invocationId),
  );
  const ageOf = (call) => kills.find(({ killedAt }) => killedAt >= call.beganAt)?.killedAt - call.endedAt;
  const outcomeOf = ({ answer, status }) =>
    answer ? ((answer.error ?? answer.refusal)?.code ?? status) : "broken";
  const faults = rounds.flatMap((round) => [...round.conditions, round.strike]);
  return [
    `${faults.length} faults in ${rounds.length} rounds: ${counts(faults, (it) => it.kind)}`,
    `${calls.length} calls: ${counts(calls, outcomeOf)}`,
    `Answered by: ${counts(calls.filter(isGood), (it) => it.runner)}`,
    `Acknowledged: ${calls.filter((it) => isGood(it) && WRITES.includes(it.operation)).length} writes, ${changes.filter((it) => !it.failure).length} changes`,
    `${records.length} records. Kills took ${lost.length} of finished calls, the oldest ${Math.max(0, ...lost.map(ageOf))} ms before`,
  ].join("\n");
}

/** Timing is not replayed, so a failure keeps its history and the servers' logs. Returns their folder. */
export function keepEvidence({ history, members }, rounds) {
  const folder = mkdtempSync(join(tmpdir(), "loams-faults-"));
  const asArrays = (_key, value) => (value instanceof Map || value instanceof Set ? [...value] : value);
  writeFileSync(join(folder, "history.json"), JSON.stringify({ rounds, ...history }, asArrays));
  for (const { name, log } of members) writeFileSync(join(folder, `${name}.log`), log);
  return folder;
}
