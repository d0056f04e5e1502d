/**
 * Stands in for a kubelet: runs a rendered pod's containers as plain processes. Each pod has a loopback address and a
 * folder of its own, so only addresses and the paths of mounts are replaced. Nothing confines it.
 */
import { randomInt, randomUUID } from "node:crypto";
import { mkdirSync, renameSync, symlinkSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, vi } from "vitest";
import { atEnd, scratch, write } from "../cleanup.ts";
import { get } from "../http.ts";
import { run, start } from "../loams.ts";
import { BIN } from "../machine.ts";
import { containersOf, nameOf, workloadsIn } from "./render.ts";

const PROGRAMS = { loams: [process.execPath, BIN], node: [process.execPath], "/daprd": ["daprd"] };

/** `secretOf(name)` resolves with a Secret's texts by key. `account` holds a service account's files. */
export function podsOf(objects, { secretOf, account = {} }) {
  const subnet = `127.${randomInt(1, 255)}.${randomInt(256)}`;
  const workloads = workloadsIn(objects);
  const addressOf = (workload) => `${subnet}.${workloads.indexOf(workload) + 1}`;
  const resolve = (service) => {
    const { selector } = objects.find((it) => nameOf(it) === `Service/${service}`).spec;
    const isSelected = ({ spec }) =>
      Object.entries(selector).every(([key, value]) => spec.template.metadata.labels[key] === value);
    const [workload, ...others] = workloads.filter(isSelected);
    expect(others).toEqual([]);
    return addressOf(workload);
  };

  async function filesOf({ configMap, secret, projected }) {
    if (configMap) return objects.find((it) => nameOf(it) === `ConfigMap/${configMap.name}`).data;
    if (!secret) return projected && account;
    const texts = await secretOf(secret.secretName);
    return secret.items ? Object.fromEntries(secret.items.map((it) => [it.path, texts[it.key]])) : texts;
  }

  async function envOf(container, address) {
    const env = {};
    for (const { name, value, valueFrom: { secretKeyRef, fieldRef } = {} } of container.env ?? []) {
      if (secretKeyRef) env[name] = (await secretOf(secretKeyRef.name))[secretKeyRef.key];
      else env[name] = fieldRef ? { "status.podIP": address }[fieldRef.fieldPath] : expand(value, env);
      expect(env[name], name).toBeDefined();
    }
    return env;
  }

  /** Lays out the pod of the workload with that name, and returns its containers in the order that they start. */
  return async function prepare(name) {
    const workload = workloads.find((it) => it.metadata.name === name);
    const [address, root] = [addressOf(workload), scratch()];
    const containers = [];
    for (const container of containersOf(workload)) {
      const mounts = container.volumeMounts ?? [];
      const paths = new RegExp(
        `(?<![\\w/.])(?:${mounts.map((it) => it.mountPath).join("|") || "(?!)"})\\b`,
        "g",
      );
      const localize = (text) =>
        text
          .replace(paths, (path) => root + path)
          .replace(/0\.0\.0\.0|127\.0\.0\.1/g, address)
          .replace(/([\w-]+)\.[\w-]+\.svc/g, (_name, service) => resolve(service));
      const localized = (texts) =>
        Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, localize(text)]));
      for (const { name, mountPath } of mounts) {
        mkdirSync(root + mountPath, { recursive: true });
        const files = await filesOf(workload.spec.template.spec.volumes.find((it) => it.name === name) ?? {});
        if (files) project(root + mountPath, localized(files));
      }
      const env = localized(await envOf(container, address));
      const invocation = (words, more) => {
        const [program, ...args] = words.map((word) => localize(expand(word, env)));
        return [args, { command: PROGRAMS[program] ?? [program], env: { ...env, ...more } }];
      };
      const probe = async ({ httpGet, tcpSocket }) => {
        const port = container.ports.find((it) => it.name === (httpGet ?? tcpSocket).port).containerPort;
        if (httpGet) expect((await get(`http://${address}:${port}${httpGet.path}`)).status).toBeLessThan(400);
        else await new Promise((done, fail) => connect(port, address, done).on("error", fail).end());
      };
      containers.push({
        address,
        root,
        env,
        probe,
        spec: container,
        preStop: () => run(...invocation(container.lifecycle.preStop.exec.command)),
        /** Resolves once all its probes pass. */
        async start(more) {
          const running = start(
            ...invocation([...(container.command ?? ["loams"]), ...(container.args ?? [])], more),
          );
          if (container.name !== "loams") atEnd(() => running.stop("SIGKILL"));
          for (const it of [container.startupProbe, container.readinessProbe, container.livenessProbe].filter(
            Boolean,
          )) {
            await vi.waitFor(() => running.child.exitCode === null && probe(it), { timeout: 50_000 });
            expect(running.child.exitCode, running.output.stderr + running.output.stdout).toBeNull();
          }
          return running;
        },
      });
    }
    return containers;
  };
}

/** Kubernetes' own references to variables. */
function expand(text, env) {
  return text.replace(/\$\$|\$\((\w+)\)/g, (all, name) => (name ? (env[name] ?? all) : "$"));
}

/** Writes or replaces a volume's files as the kubelet does, by moving one link. */
export function project(folder, files) {
  const version = `..${randomUUID()}`;
  write(join(folder, version), files);
  const link = (target, name) => {
    symlinkSync(target, join(folder, "..new"));
    renameSync(join(folder, "..new"), join(folder, name));
  };
  link(version, "..data");
  for (const name of Object.keys(files)) link(join("..data", name), name);
}
