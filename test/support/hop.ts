import { randomBytes, randomUUID } from "node:crypto";
import { vi } from "vitest";
import { LoamsError } from "../../model/errors.ts";
import { NodeHost } from "../../runners/remote/node/node-host.ts";
import { RemoteRunner } from "../../runners/remote/remote-runner.ts";
import { supervisor } from "../../runners/supervisor/supervisor.ts";
import { peerServer } from "../../runners/wire/peers.ts";
import { listen } from "../../server/listener.ts";
import { atEnd } from "./cleanup.ts";
import { residentHost } from "./host.ts";
import { has } from "./machine.ts";

const QUIET = { info() {}, warn() {}, error: console.error };

/** What nodes fetch from, by digest. */
export const uploaded = new Map();

/** A node in this process, with a real supervisor unless it is given a `runner`. */
export async function startNode({ runner, ...parts } = {}) {
  runner ??= supervisor(await residentHost(), has("bubblewrap") ? "bubblewrap" : "none");
  const [settled, logged] = [[], []];
  const host = new NodeHost({
    runners: new Map([["supervisor", runner]]),
    artifacts: {
      get: async (_org, digest) =>
        uploaded.get(digest) ?? Promise.reject(new LoamsError("UNAVAILABLE", "No such artifact")),
    },
    catchUp() {},
    check() {},
    isServed: () => true,
    isWithdrawn: () => false,
    onSettled: (call) => settled.push(call),
    log: (_revision, { message }) => logged.push(message),
    redact: (_revision, text) => text,
    readCpu: () => ({ busy: 0, processors: 2 }),
    saturated: 0.9,
    capacity: 100_000,
    memoryBytes: 2 ** 32,
    isolation: "bubblewrap",
    logger: QUIET,
    ...parts,
  });
  const key = randomBytes(32);
  const server = peerServer(key, { run: host.server });
  const listener = await listen(server, "127.0.0.1", 0, "peer_port");
  atEnd(async () => {
    host.close();
    await Promise.all([runner.close(), listener.close()]);
  });
  const { port } = server.address();
  const member = { id: randomUUID(), roles: ["node"], host: "127.0.0.1", port, key, isDraining: false };
  return { host, runner, server, member, settled, logged };
}

/** `setNodes` changes who is a member. */
export function gatewayTo(nodes, parts = {}) {
  let onChange;
  const members = {
    nodes: () => nodes.map((node) => node.member),
    onChange(listener) {
      onChange = listener;
      return () => {};
    },
  };
  const runner = new RemoteRunner("supervisor", {
    members,
    self: "gateway",
    position: () => 0,
    logger: QUIET,
    ...parts,
  });
  const deploy = runner.deploy.bind(runner);
  atEnd(() => runner.close());
  return Object.assign(runner, {
    deploy(revision, artifact) {
      if (artifact) uploaded.set(artifact.digest, artifact);
      return deploy(revision);
    },
    setNodes(others) {
      nodes = others;
      onChange();
    },
  });
}

export async function connectedTo(nodes, parts) {
  const gateway = gatewayTo(nodes, parts);
  await vi.waitUntil(() => gateway.nodes().every((node) => node.connected), { interval: 5, timeout: 20_000 });
  return gateway;
}
