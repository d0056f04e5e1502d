import type { V1Pod, V1PodList } from "@kubernetes/client-node";
import { TIER } from "../../model/settings.ts";
import { RunnerError } from "../runner.ts";
import type { Api, Service } from "./api.ts";
import { LABEL } from "./names.ts";
import { namespacePath } from "./resources/namespace.ts";
import { watch } from "./watch.ts";

const EXITED = /Container failed with: (.*?)\.?$/s;

/** Knative also says False of what passes, such as a pod that waits for a node or for its quota. */
const HOPELESS =
  /Container failed with|Unable to fetch image|Initial scale was never achieved|RuntimeClass .* not found/;

export type Verdict = { state: "ready" } | { state: "waiting" | "failing" | "failed"; reason: string };

/** A status counts only if it is of the latest spec, and its routes lead to that spec's revision. */
export function verdictOn({ metadata, status }: Service): Verdict {
  if (!status || status.observedGeneration !== metadata?.generation)
    return { state: "waiting", reason: "Knative's controller has not looked at the Service" };
  const { conditions = [], latestCreatedRevisionName: latest, traffic = [] } = status;
  const [ready, configured] = ["Ready", "ConfigurationsReady"].map((type) =>
    conditions.find((it) => it.type === type),
  );
  const isRouted = traffic.some((it) => it.revisionName === latest && it.percent === 100);
  if (ready?.status === "True" && status.latestReadyRevisionName === latest && isRouted)
    return { state: "ready" };
  const telling = configured && configured.status !== "True" ? configured : ready;
  const reason = [telling?.reason, telling?.message].filter(Boolean).join(": ") || "Knative gives no reason";
  if (telling?.status !== "False") return { state: "waiting", reason };
  return { state: HOPELESS.test(reason) ? "failed" : "failing", reason };
}

/** `applied` is as the API server gave it back. */
export async function untilReady(
  api: Api,
  applied: Service,
  seconds: number,
  stop: AbortSignal,
): Promise<void> {
  const { name = "", namespace = "", generation = 0 } = applied.metadata ?? {};
  const late = AbortSignal.timeout(seconds * 1000);
  const path = `/apis/serving.knative.dev/v1/namespaces/${namespace}/services`;
  const changes = watch<Service>(
    api,
    path,
    { fieldSelector: `metadata.name=${name}` },
    AbortSignal.any([stop, late]),
  );
  let verdict = verdictOn(applied);
  try {
    for await (const service of verdict.state === "ready" ? [] : changes) {
      if ((service.metadata?.generation ?? 0) >= generation) verdict = verdictOn(service);
      if (verdict.state === "ready" || verdict.state === "failed") break;
    }
  } catch (error) {
    if (!late.aborted) throw error;
  }
  if (verdict.state === "ready") return;
  if (verdict.state === "failed") throw failureOf(verdict.reason, applied);
  const reason = (await troubleOfPods(api, namespace, name).catch(() => undefined)) ?? verdict.reason;
  throw new RunnerError("Provider", `it was not ready after ${seconds} s: ${reason}`, { started: false });
}

/** The port server ends with a line that says where and why. Of an app's output, any line may be the telling one. */
function failureOf(reason: string, { metadata }: Service): RunnerError {
  const output = EXITED.exec(reason)?.[1]?.trim();
  if (output === undefined) return new RunnerError("Provider", `Knative: ${reason}`, { started: false });
  const isFetch = metadata?.labels?.[LABEL.tier] === TIER.fetch;
  const told = isFetch ? output.split("\n").at(-1) : output && `its container ended, saying:\n${output}`;
  const silent = "its container ended without a word; it may need a higher limits.memory_mb";
  return new RunnerError("Artifact", told || silent, { started: false });
}

/** Knative tells of an image that can't be pulled only at its own deadline, which comes just after ours. */
async function troubleOfPods(api: Api, namespace: string, name: string): Promise<string | undefined> {
  const labelSelector = `${LABEL.revision}=${name}`;
  const { items } = await api.get<V1PodList>(`${namespacePath(namespace)}/pods`, { labelSelector });
  const states = items.flatMap((pod) => pod.status?.containerStatuses ?? []).map((it) => it.state);
  const waiting = states.find((it) => it?.waiting?.message)?.waiting;
  if (waiting) return `${waiting.reason}: ${waiting.message}`;
  const isDeaf = (pod: V1Pod): boolean =>
    pod.status?.phase === "Running" &&
    pod.status.conditions?.some((it) => it.type === "Ready" && it.status === "False") === true;
  return items.some(isDeaf) ? "its pod runs, but nothing in it listens on $PORT" : undefined;
}
