/** Stands in for a node: it runs a Pod's containers with runc, restarts them, serves the app's log and mounts Secrets. */
import { chmodSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { atEnd, scratch } from "../cleanup.ts";
import { ownNetwork, runImage } from "../runc.ts";
import { eventually, pathOf } from "./kubernetes.ts";
import { secureUpstream } from "./webhook.ts";

const NODE = "stand-in";

/** As the kubelet reads the value of a variable. */
function expand(value = "", known) {
  return value.replace(/\$\$|\$\((\w+)\)/g, (all, name) => (name ? (known[name] ?? all) : "$"));
}

/** Each file is replaced whole, as by the kubelet, though that takes up to a minute or two. */
function project({ data }, folder) {
  for (const [name, value] of Object.entries(data)) {
    writeFileSync(join(folder, ".next"), Buffer.from(value, "base64"), { mode: 0o644 });
    renameSync(join(folder, ".next"), join(folder, name));
  }
}

/** With `isFenced()`, or with a sidecar, a pod has a network of its own, and reaches only the loopback ports that its NetworkPolicies open to other pods. */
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

  await kube.watch("/api/v1/secrets", ({ type, object }) => {
    for (const pod of type === "DELETED" ? [] : pods.values()) {
      const folder = pod.volumes.get(pathOf(object));
      if (folder && !pod.isDeleted) project(object, folder);
    }
  });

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
  /** Folders, by the path of their Secret. */
  volumes = new Map();
  sidecars = [];
  #restartCount = 0;
  #lastState = {};

  constructor(kube, object, isFenced) {
    Object.assign(this, { kube, object, isFenced, spec: object.spec.containers.find((it) => it.ports) });
    this.started = this.#start();
  }

  async delete() {
    this.isDeleted = true;
    await this.kube.send("DELETE", `${pathOf(this.object)}?gracePeriodSeconds=0`).catch(() => {});
    await (await this.launching?.catch(() => {}))?.stop("SIGKILL");
  }

  /** All its containers get SIGTERM at once. Resolves when the app has ended. */
  async terminate() {
    this.isDeleted = true;
    for (const sidecar of this.sidecars) void sidecar.stop();
    return this.run.container.stop();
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

  /** In order, without waiting for any to listen. Unlike a kubelet, it ends the sidecars with the app. */
  async #launch() {
    const { containers } = this.object.spec;
    if (containers.length === 1)
      return this.#run(this.spec, { reach: this.isFenced ? await this.#openPorts() : undefined });
    const network = await ownNetwork(await this.#openPorts());
    const running = [];
    for (const spec of containers) running.push(await this.#run(spec, { network }));
    const app = running[containers.indexOf(this.spec)];
    const sidecars = running.filter((it) => it !== app);
    void app.ended.then(() => Promise.all(sidecars.map((it) => it.stop("SIGKILL"))));
    this.sidecars = sidecars;
    return app;
  }

  #secretPath(name) {
    return `/api/v1/namespaces/${this.object.metadata.namespace}/secrets/${name}`;
  }

  async #run({ image, args, env = [], volumeMounts = [], resources, securityContext }, place) {
    const { imagePullSecrets: [pull] = [], volumes } = this.object.spec;
    const read = async ({ name, key }) =>
      Buffer.from((await this.kube.get(this.#secretPath(name))).data[key], "base64").toString();
    const logins = pull ? await read({ ...pull, key: ".dockerconfigjson" }) : "{}";
    const known = {};
    for (const { name, value, valueFrom } of env)
      known[name] = valueFrom ? await read(valueFrom.secretKeyRef) : expand(value, known);
    const mounts = {};
    for (const { name, mountPath } of volumeMounts) {
      const { secret } = volumes.find((it) => it.name === name);
      if (!secret) continue;
      const [path, folder] = [this.#secretPath(secret.secretName), scratch()];
      chmodSync(folder, 0o755);
      project(await this.kube.get(path), folder);
      this.volumes.set(path, folder);
      mounts[mountPath] = folder;
    }
    const [, amount, unit] = /^(\d+)([MG])i$/.exec(resources.limits.memory);
    return runImage(image, {
      ...place,
      args,
      mounts,
      env: known,
      sharesBase: true,
      authFile: join(scratch({ "config.json": logins }), "config.json"),
      memoryMb: amount * (unit === "G" ? 1024 : 1),
      user: { uid: securityContext.runAsUser, gid: securityContext.runAsGroup },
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
