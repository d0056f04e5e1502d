/** Whether a revision's pods fit beside those that are always on. */
import type { Revision } from "../../model/revision.ts";
import { SIDECAR_REQUEST_MB } from "./resources/containers.ts";
import { DEFAULT_REQUEST_MB } from "./resources/namespace.ts";
import type { ClusterSettings } from "./settings.ts";

export function minimumOf({ knative }: Revision): number {
  return knative?.min_instances ?? 0;
}

/** `others` are the org's revisions that are served or about to be. */
export function* lacksOfRoom(
  revision: Revision,
  others: readonly Revision[],
  { quota }: ClusterSettings,
  hasServices = false,
): Generator<string> {
  const sizeOf = ({ limits, contract }: Revision): number =>
    limits.memory_mb +
    DEFAULT_REQUEST_MB +
    (hasServices && contract === "http-port" ? SIDECAR_REQUEST_MB : 0);
  const neighbours = others.filter((it) => it.project === revision.project);
  const pods = sum(neighbours.map(minimumOf));
  const freeMb = quota.memory_mb - sum(neighbours.map((it) => minimumOf(it) * sizeOf(it)));
  const fitting = Math.max(0, Math.min(quota.pods - pods, Math.floor(freeMb / sizeOf(revision))));
  if (Math.max(1, minimumOf(revision)) > fitting) {
    const beside = pods > 0 ? ` beside the ${pods} that are always on, the outgoing version's included` : "";
    yield `a project's quota holds ${fitting} pods of this size${beside}; lower knative.min_instances or limits.memory_mb`;
  }

  const replaced = neighbours.filter(
    (it) => it.environment === revision.environment && it.function === revision.function,
  );
  const staying = sum(others.map(minimumOf)) - sum(replaced.map(minimumOf));
  if (minimumOf(revision) > Math.max(0, quota.min_instances_per_org - staying))
    yield `an org may keep ${quota.min_instances_per_org} pods always on, and its other functions keep ${staying}; lower knative.min_instances, or ask the operator`;
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, it) => total + it, 0);
}
