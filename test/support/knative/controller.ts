/** Stands in for Knative's controller and autoscaler: a revision for each template, and at most one pod for that. */
import { pathOf } from "./kubernetes.ts";

export const SERVICES = "/apis/serving.knative.dev/v1/services";

const REVISIONS = "/apis/serving.knative.dev/v1/revisions";

const hostOf = ({ name, namespace }) => `${name}.${namespace}.svc.cluster.local`;
const minScaleOf = ({ annotations }) => Number(annotations["autoscaling.knative.dev/min-scale"]);

export async function startController(kube, node) {
  /** By host: the generation last seen, the revision that is routed to, and all revisions. */
  const services = new Map();
  let pods = 0;
  /** Revisions are written in order, since a Service that comes again uses their names again. */
  let writing = Promise.resolve();
  const write = (change) => {
    writing = writing.then(change).catch(() => {});
    return writing;
  };
  const controller = {
    /** While this is pending, no change of a Service is looked at. */
    paused: undefined,
    /** A cluster-local route also answers to its name without the cluster's domain, and without `.svc`. */
    routeTo: (host) =>
      ["", ".cluster.local", ".svc.cluster.local"].map((rest) => services.get(host + rest)).find(Boolean)
        ?.routed,
    /** The minimum that the autoscaler has for a Service. */
    minimumOf: ({ metadata }) => services.get(hostOf(metadata))?.routed?.minScale,
    /** What idleness leads to. */
    async scaleDown() {
      const revisions = [...services.values()].flatMap((it) => it.revisions);
      await Promise.all(revisions.filter((it) => it.minScale === 0).map((it) => it.stop()));
    },
  };

  function revisionOf({ metadata: { name, namespace, generation }, spec: { template } }) {
    const { timeoutSeconds, responseStartTimeoutSeconds, containerConcurrency, ...spec } = template.spec;
    const revision = {
      name: `${name}-${String(generation).padStart(5, "0")}`,
      protocol: spec.containers.find((it) => it.ports).ports[0].name,
      /** The ingress keeps a promise here for each call in flight. */
      calls: new Set(),
      minScale: minScaleOf(template.metadata),
      /** Starts a pod unless there is one. */
      async activate() {
        revision.pod ??= node.startPod(
          { ...template.metadata, namespace, name: `${revision.name}-${++pods}` },
          spec,
        );
        return (await revision.pod).started;
      },
      async stop() {
        const { pod } = revision;
        revision.pod = undefined;
        await (await pod?.catch(() => {}))?.delete();
      },
    };
    revision.object = {
      apiVersion: "serving.knative.dev/v1",
      kind: "Revision",
      spec: template.spec,
      metadata: { ...template.metadata, namespace, name: revision.name },
    };
    return revision;
  }

  async function reconcile(service, state) {
    const { generation } = service.metadata;
    await controller.paused;
    if (state.isDeleted) return;
    const revision = revisionOf(service);
    state.revisions.push(revision);
    const report = (status, reason, message) => {
      const url = `http://${hostOf(service.metadata)}`;
      const routed = state.routed?.name;
      const fields = {
        url,
        address: { url },
        observedGeneration: generation,
        latestCreatedRevisionName: revision.name,
        latestReadyRevisionName: routed,
        traffic: routed && [{ revisionName: routed, latestRevision: true, percent: 100 }],
        conditions: ["ConfigurationsReady", "Ready"].map((type) => ({ type, status, reason, message })),
      };
      if (state.generation !== generation || state.isDeleted) return undefined;
      return kube.merge(`${pathOf(service)}/status`, { status: fields }).catch(() => {});
    };
    await write(async () => {
      revision.uid = (await kube.apply(revision.object)).metadata.uid;
    });
    await report("Unknown");
    if (state.isDeleted) return;
    const { port, exit, refusal } = await revision.activate().catch((error) => ({ refusal: error.message }));
    const failure = exit === undefined ? refusal : `Container failed with: ${exit}`;
    if (failure)
      return report(
        "False",
        "RevisionFailed",
        `Revision "${revision.name}" failed with message: ${failure}.`,
      );
    if (!port || state.generation !== generation) return;
    state.routed = revision;
    // The earlier Revisions stay, and lose their pods once those have drained.
    for (const it of state.revisions.slice(0, state.revisions.indexOf(revision)))
      void Promise.all(it.calls).then(it.stop);
    await report("True");
  }

  function collect(revision) {
    void write(() => kube.send("DELETE", pathOf(revision.object)));
    return revision.stop();
  }

  // As since Knative 1.21, a Revision's own annotation reaches its autoscaler and restarts nothing.
  await kube.watch(REVISIONS, ({ type, object: { metadata } }) => {
    const state = [...services.values()].find((it) => it.revisions.some(({ uid }) => uid === metadata.uid));
    if (type !== "MODIFIED" || !state) return;
    const revision = state.revisions.find(({ uid }) => uid === metadata.uid);
    revision.minScale = minScaleOf(metadata);
    if (revision.minScale > 0 && revision === state.routed) revision.activate().catch(() => {});
  });
  await kube.watch(SERVICES, ({ type, object }) => {
    const host = hostOf(object.metadata);
    const state = services.get(host) ?? { revisions: [] };
    services.set(host, state);
    if (type === "DELETED") {
      state.isDeleted = services.delete(host);
      for (const revision of state.revisions) void collect(revision);
    } else if (state.generation !== object.metadata.generation) {
      state.generation = object.metadata.generation;
      void reconcile(object, state);
    }
  });
  return controller;
}
