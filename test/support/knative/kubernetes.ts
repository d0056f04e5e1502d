/** Kubernetes' own control plane on loopback, with Knative's CRDs and the role that the docs give. It has no node. */
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { Agent, request } from "undici";
import { vi } from "vitest";
import { selfSigned } from "../certificate.ts";
import { atEnd, scratch, write } from "../cleanup.ts";
import { freePort } from "../http.ts";
import { start } from "../loams.ts";
import { lacks, ROOT } from "../machine.ts";
import { IMAGE_TOOLS } from "../registry.ts";

const CRDS = resolve(ROOT, process.env.LOAMS_KNATIVE_CRDS ?? "../shared/knative");

/** For `skipIf`. */
export function lacksCluster() {
  if (!existsSync(CRDS))
    process.stderr.write(
      `Skipping Knative: ${CRDS} is missing. Set LOAMS_KNATIVE_CRDS to a folder of its CRDs.\n`,
    );
  return lacks("etcd", "kube-apiserver", "kube-controller-manager", ...IMAGE_TOOLS) || !existsSync(CRDS);
}

export function eventually(attempt) {
  return vi.waitFor(attempt, { timeout: 50_000, interval: 50 });
}

export function pathOf({ apiVersion, kind, metadata: { name, namespace } }) {
  const group = apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`;
  const plural = `${kind.toLowerCase().replace(/y$/, "ie").replace(/ss$/, "sse")}s`;
  return `${group}${namespace ? `/namespaces/${namespace}` : ""}/${plural}/${name}`;
}

export async function startKubernetes() {
  const adminToken = randomUUID();
  const folder = scratch({ "tokens.csv": `${adminToken},admin,admin,system:masters\n` });
  const keys = selfSigned(folder);
  const ca = readFileSync(keys.certificate);
  const [etcd, peer, port] = [await freePort(), await freePort(), await freePort()];
  const local = (number) => `http://127.0.0.1:${number}`;
  const url = `https://127.0.0.1:${port}`;
  const launch = (program, flags) => {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const running = start(args, { command: [program] });
    atEnd(() => running.stop("SIGKILL"));
  };
  /** Returns the path of a kubeconfig, whose authority is named from its own folder. */
  const kubeconfigOf = (token, server = url) => {
    const name = `${randomUUID()}.yaml`;
    const config = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "test",
      clusters: [{ name: "test", cluster: { server, "certificate-authority": "certificate.pem" } }],
      users: [{ name: "test", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    };
    write(folder, { [name]: JSON.stringify(config) });
    return join(folder, name);
  };

  launch("etcd", {
    "data-dir": join(folder, "etcd"),
    "listen-client-urls": local(etcd),
    "advertise-client-urls": local(etcd),
    "listen-peer-urls": local(peer),
    "initial-advertise-peer-urls": local(peer),
    "initial-cluster": `default=${local(peer)}`,
  });
  launch("kube-apiserver", {
    "etcd-servers": local(etcd),
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "secure-port": port,
    "endpoint-reconciler-type": "none",
    "tls-cert-file": keys.certificate,
    "tls-private-key-file": keys.key,
    "token-auth-file": join(folder, "tokens.csv"),
    "authorization-mode": "RBAC",
    "allow-privileged": true,
    "service-account-issuer": url,
    "service-account-key-file": keys.certificate,
    "service-account-signing-key-file": keys.key,
    "service-cluster-ip-range": "10.96.0.0/16",
    "kubelet-preferred-address-types": "InternalIP",
  });

  const dispatcher = new Agent({ connect: { ca }, bodyTimeout: 0, allowH2: false });
  atEnd(() => dispatcher.destroy());
  const open = (method, path, { body, type = "application/json", token = adminToken } = {}) =>
    request(url + path, {
      method,
      dispatcher,
      headers: { authorization: `Bearer ${token}`, "content-type": type },
      body: typeof body === "object" ? JSON.stringify(body) : body,
    });
  /** Rejects with the API server's message. */
  const send = async (...call) => {
    const { statusCode, body } = await open(...call);
    const text = await body.text();
    if (statusCode >= 300) throw Object.assign(new Error(JSON.parse(text).message), { status: statusCode });
    return text.startsWith("{") ? JSON.parse(text) : text;
  };
  const apply = (object, { query = "", ...options } = {}) =>
    send("PATCH", `${pathOf(object)}?fieldManager=test&force=true${query}`, {
      body: object,
      type: "application/apply-patch+yaml",
      ...options,
    });
  const applyFile = async (path) => {
    for (const body of readFileSync(path, "utf8").split(/^---$/m)) {
      const [, apiVersion] = /^apiVersion: (\S+)/m.exec(body);
      const [, kind] = /^kind: (\S+)/m.exec(body);
      const [, name, namespace] = /^metadata:.*?name: ([\w.-]+)(?:, namespace: (\w+))?/ms.exec(body);
      await apply({ apiVersion, kind, metadata: { name, namespace } }, { body });
    }
  };

  await eventually(() => send("GET", "/readyz"));
  for (const name of readdirSync(CRDS).filter((it) => it.endsWith(".yaml")))
    await applyFile(join(CRDS, name));
  await applyFile(join(ROOT, "docs/knative-role.yaml"));
  await eventually(() => send("GET", "/apis/serving.knative.dev/v1/services"));
  launch("kube-controller-manager", {
    kubeconfig: kubeconfigOf(adminToken),
    controllers: "namespace,serviceaccount,resourcequota",
    "leader-elect": false,
    "secure-port": 0,
    "kube-api-qps": 500,
  });
  const tokenPath = "/api/v1/namespaces/loams/serviceaccounts/loams/token";
  const { token } = (await send("POST", tokenPath, { body: { spec: {} } })).status;

  return {
    url,
    keys,
    ca,
    open,
    send,
    apply,
    kubeconfigOf,
    /** Of the service account that has the documented role, and nothing more. */
    token,
    get: (path) => send("GET", path),
    list: async (path) => (await send("GET", path)).items,
    merge: (path, body) => send("PATCH", path, { body, type: "application/merge-patch+json" }),
    async watch(path, onEvent) {
      // With this etcd, a watch from "the latest version" times out.
      const { resourceVersion } = (await send("GET", path)).metadata;
      // The API server refuses a watch until it has filled its cache for a new kind.
      const body = await eventually(async () => {
        const answer = await open(
          "GET",
          `${path}?watch=true&timeoutSeconds=3600&resourceVersion=${resourceVersion}`,
        );
        if (answer.statusCode !== 200) throw new Error(await answer.body.text());
        return answer.body;
      });
      createInterface({ input: body })
        .on("error", () => {})
        .on("line", (line) => onEvent(JSON.parse(line)));
    },
  };
}
