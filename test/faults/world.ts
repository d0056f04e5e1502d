/** All that a run is made of, started, deployed and answering. */
import { join } from "node:path";
import { expect } from "vitest";
import { Changes } from "./changes.ts";
import { emptyHistory } from "./history.ts";
import { Load } from "./load.ts";
import { eventually, Member } from "./member.ts";
import { targetsOf } from "./targets.ts";
import { startWitness } from "./witness.ts";

export async function startWorld(parts) {
  const witness = await startWitness();
  const [knative, wasm, roles] = await Promise.all([
    parts.knative ? startKnative() : undefined,
    parts.wasm ? loadWasm() : undefined,
    parts.cluster ? startStores() : { server: [] },
  ]);
  const members = Object.entries(roles).map(
    ([name, args]) =>
      new Member(name, {
        args: ["--lambda", "local", "--allow-unsandboxed", ...args, ...(knative?.args ?? [])],
        env: { ...knative?.env, ...wasm?.env },
      }),
  );
  const [gateway] = members;
  const world = {
    witness,
    members,
    gateway,
    knative,
    targets: targetsOf({ witness: witness.host, component: wasm?.entry, hasKnative: parts.knative }),
    history: { ...emptyHistory(), runs: witness.runs, events: witness.events },
    api: (...request) => gateway.api(gateway.token, ...request),
  };
  world.load = new Load(world);
  world.changes = new Changes(world);

  for (const member of members) wasm?.give(join(member.data, "compiled"));
  await revive(world);
  await deployAll(world);
  return world;
}

/** Starts whatever is not running, and waits until each server has found its consumer. */
export async function revive({ members, gateway, history }) {
  for (const member of members) {
    if (member.address && !member.isRunning) history.mishaps.push(`${member.name} ended by itself`);
    const [isListening] = await Promise.all([
      member.isRunning || member.startServer(),
      member.startConsumer(),
    ]);
    if (!isListening) throw new Error(`${member.name} does not start`);
  }
  for (const member of members)
    await eventually(async () => {
      // One whose disk was full may have been about to end.
      await member.startConsumer();
      expect((await statusOf(member, gateway)).meter).toMatchObject({ connected: true });
    });
  for (const member of members) {
    const { sandbox } = await statusOf(member, gateway);
    if (sandbox?.isolation === "none") history.mishaps.push(`${member.name} runs without a sandbox`);
  }
}

export async function statusOf(member, gateway) {
  return (await member.api(gateway.token, "GET", "/v1/status")).json;
}

async function deployAll({ api, changes, targets, witness }) {
  await api("PATCH", "/v1/orgs/default", { policy: { egress: [witness.host] } });
  const steps = [
    () => changes.setSecret("development"),
    () => changes.setSecret("production"),
    ...new Set(targets.map((it) => it.project)).values().map((project) => () => changes.deploy(project)),
    () => changes.release(),
  ];
  for (const step of steps) expect((await step()).failure).toBeUndefined();
}

async function startKnative() {
  const cluster = await (await import("../support/knative/cluster.ts")).startCluster();
  return { ...cluster.serving(), controller: cluster.controller };
}

async function loadWasm() {
  const { component, WITH_HOST } = await import("../support/components.ts");
  return { ...(await component("js")), env: WITH_HOST };
}

/** Returns the flags of each member, by its name. */
async function startStores() {
  const { newKeyFile, startBackends } = await import("../support/backends.ts");
  const shared = [...(await startBackends()).args, "--secrets-key", newKeyFile()];
  const as = (role) => ["--role", role, ...shared];
  return {
    gateway: as("gateway"),
    "first node": as("node"),
    "second node": as("node"),
    worker: as("worker"),
  };
}
