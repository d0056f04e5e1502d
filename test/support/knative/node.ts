/** Stands in for a node: it runs a Pod's container with runc, restarts it, and serves its log. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { atEnd, scratch } from "../cleanup.ts";
import { runImage } from "../runc.ts";
import { eventually, pathOf } from "./kubernetes.ts";
import { secureUpstream } from "./webhook.ts";

const NODE = "stand-in";

/** As the kubelet reads the value of a variable. */
function expand(value = "", known) {
  return value.replace(/\$\$|\$\((\w+)\)/g, (all, name) => (name ? (known[name] ?? all) : "$"));
}

/** With `isFenced()` a pod reaches only the loopback ports that its NetworkPolicies open to other pods. */
export async function startNode(kube, isFenced) {
  const pods = new Map();
  const host = await secureUpstream(kube, async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "https://node");
    const pod = pods.get(pathname.split("/").slice(2, 4).join("/"));
    if (!pod?.run) return void response.writeHead(400).end();
    const { lines, container } = pod.run;
    const since = new Date(searchParams.get("sinceTime")).toISOString();
    response.flushHeaders();
    for (let sent = 0, isOver = false; !isOver && !response.destroyed; ) {
      isOver = await Promise.race([container.ended, sleep(50)]);
      for (const line of lines().slice(sent)) if (++sent && line >= since) response.write(line);
    }
    response.end();
  });
  const status = {
    addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
    daemonEndpoints: { kubeletEndpoint: { Port: Number(host.split(":")[1]) } },
  };
  await kube.send("POST", "/api/v1/nodes", { body: { metadata: { name: NODE }, status } });

  /** `started` resolves with the container's port, with `{ exit }` if it ends first, or with neither. */
  async function startPod(metadata, spec) {
    const wanted = { apiVersion: "v1", kind: "Pod", metadata, spec: { ...spec, nodeName: NODE } };
    // A new namespace refuses pods until it has its service account and its quota has been counted.
    const admitted = await eventually(() =>
      kube
        .apply(wanted)
        .catch((error) =>
          /serviceaccount|status unknown/i.test(error.message) ? Promise.reject(error) : error,
        ),
    );
    if (admitted instanceof Error) throw admitted;
    const pod = new Pod(kube, admitted, isFenced());
    pods.set(`${metadata.namespace}/${metadata.name}`, pod);
    return pod;
  }
  return { startPod };
}

class Pod {
  isDeleted = false;
  #restartCount = 0;
  #lastState = {};

  constructor(kube, object, isFenced) {
    Object.assign(this, { kube, object, isFenced, spec: object.spec.containers[0] });
    this.started = this.#start();
  }

  async delete() {
    this.isDeleted = true;
    await this.kube.send("DELETE", `${pathOf(this.object)}?gracePeriodSeconds=0`).catch(() => {});
    await (await this.launching?.catch(() => {}))?.stop("SIGKILL");
  }

  async #start() {
    this.launching = this.#launch();
    const container = await this.launching.catch((error) => {
      void this.#report("Pending", { waiting: { reason: "ErrImagePull", message: error.message } });
    });
    if (!container) return {};
    // This comes before the step that kills the container, which would otherwise be restarted.
    atEnd(() => Object.assign(this, { isDeleted: true }));
    this.run = { container, lines: linesOf(container.output) };
    await this.#report("Running", { running: {} });
    if (!(await container.listening)) {
      const { stdout, stderr } = await container.ended;
      return { exit: (stdout + stderr).slice(-2048) };
    }
    void this.#restartAfter(container);
    return { port: container.port };
  }

  async #launch() {
    const { image, env = [], resources, securityContext } = this.spec;
    const { metadata, spec } = this.object;
    const [secret] = spec.imagePullSecrets ?? [];
    const found =
      secret && (await this.kube.get(`/api/v1/namespaces/${metadata.namespace}/secrets/${secret.name}`));
    const logins = found ? Buffer.from(found.data[".dockerconfigjson"], "base64") : "{}";
    const known = {};
    for (const { name, value } of env) known[name] = expand(value, known);
    const [, amount, unit] = /^(\d+)([MG])i$/.exec(resources.limits.memory);
    return runImage(image, {
      authFile: join(scratch({ "config.json": logins }), "config.json"),
      env: known,
      memoryMb: amount * (unit === "G" ? 1024 : 1),
      user: { uid: securityContext.runAsUser, gid: securityContext.runAsGroup },
      reach: this.isFenced ? await this.#openPorts() : undefined,
    });
  }

  async #openPorts() {
    const { namespace, labels } = this.object.metadata;
    const policies = await this.kube.list(
      `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies`,
    );
    return policies
      .filter(({ spec }) =>
        Object.entries(spec.podSelector.matchLabels ?? {}).every(([key, it]) => labels[key] === it),
      )
      .flatMap(({ spec }) => spec.egress ?? [])
      .flatMap(({ to, ports }) => (to.some((peer) => peer.podSelector) ? ports.map((it) => it.port) : []))
      .filter((port) => port > 1024);
  }

  /** A kubelet would pause for longer, and know why the container was killed. */
  async #restartAfter(container) {
    const { status: exitCode } = await container.ended;
    await sleep(500);
    if (this.isDeleted) return;
    this.#lastState = { terminated: { exitCode, reason: exitCode === 137 ? "OOMKilled" : "Error" } };
    this.#restartCount += 1;
    this.started = this.#start();
  }

  async #report(phase, state) {
    const { name, image } = this.spec;
    const containerID = state.running && `runc://${this.#restartCount}`;
    const container = { name, image, imageID: image, containerID, state, ready: false };
    const containerStatuses = [
      { ...container, restartCount: this.#restartCount, lastState: this.#lastState },
    ];
    const status = { phase, containerStatuses, conditions: [{ type: "Ready", status: "False" }] };
    await this.kube.merge(`${pathOf(this.object)}/status`, { status }).catch(() => {});
  }
}

/** Returns the way to get the whole lines so far, each behind the time at which it was first asked for. */
function linesOf(output) {
  const lines = [];
  const taken = { stdout: 0, stderr: 0 };
  return () => {
    for (const name of Object.keys(taken)) {
      const fresh = output[name].split("\n").slice(taken[name], -1);
      taken[name] += fresh.length;
      for (const text of fresh)
        lines.push(
          `${new Date().toISOString().slice(0, -1)}${String(lines.length).padStart(6, "0")}Z ${text}\n`,
        );
    }
    return lines;
  };
}
