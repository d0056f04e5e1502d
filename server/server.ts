/** The one place that wires the parts together: first what every role has, then what each role starts. */
import { setTimeout as sleep } from "node:timers/promises";
import type { NodeStatus } from "../model/api.ts";
import { openAdminListener } from "./admin-listener.ts";
import { Builder } from "./builds.ts";
import { apiPartsOf, type Wired, wireControlPlane } from "./control-plane.ts";
import { announce } from "./data-folder.ts";
import { startDataPlane } from "./data-plane.ts";
import { type DevControls, devControlsOf } from "./dev.ts";
import { type Given, layGround } from "./ground.ts";
import { shrinkWhenQuiet } from "./heap.ts";
import type { Parts } from "./parts.ts";
import { openPublicListener } from "./public-listener.ts";

const COLLECT_EVERY_MS = 600_000;
/** After the last call, for a database that may not be answering. */
const LAST_WRITES_MS = 15_000;

export interface Server extends DevControls {
  /** Empty for a node or a worker, which has no public listener. */
  url: string;
  adminUrl: string;
  sandbox: NodeStatus["sandbox"];
  /** Tells the world, through `server.json`, that it is there. If it can't, it closes. */
  announce(): Promise<void>;
  /** Lets calls finish for up to `shutdown_seconds`, or until `impatience` fires. */
  close(impatience?: AbortSignal): Promise<void>;
}

export async function assemble(parts: Parts, given: Given): Promise<Server> {
  const ground = await layGround(parts, given);
  const planes = { ...ground, ...(await startDataPlane(parts, ground)) };
  const wired: Wired = { ...planes, ...wireControlPlane(planes) };
  const { config, peers, services, dev } = wired;

  await loadRoutes(parts, wired);
  const builder = await startBuilder(parts, wired);
  await services.durable.start();
  if (peers.has("worker")) startSweeping(parts, wired);
  const publicSide = peers.has("gateway")
    ? parts.keep(await openPublicListener({ ...wired, opening: dev?.firstBuild }))
    : undefined;

  parts.use(shrinkWhenQuiet());

  let isStopping = false;
  const publicUrl = config.public_url ?? publicSide?.url ?? "";
  const api = apiPartsOf(wired, { publicUrl, builder, isStopping: () => isStopping });
  const adminSide = parts.keep(await openAdminListener(config, api, peers, dev !== undefined));
  if (peers.has("worker")) wired.typed.scheduler.start();
  const stopHearingPeers = wired.membership?.cluster.listen();

  const close: Server["close"] = (impatience) => {
    isStopping = true;
    publicSide?.stopAccepting();
    return windDown(parts, wired, stopHearingPeers?.(), impatience);
  };
  return {
    ...devControlsOf(config, api, services.secrets, adminSide.url),
    url: publicSide?.url ?? "",
    adminUrl: adminSide.url,
    sandbox: wired.residents?.sandbox ?? null,
    announce: () =>
      announce(config.data, publicSide?.url ?? null, adminSide.url).catch(async (error) => {
        await close();
        throw error;
      }),
    close,
  };
}

/** A server that is alone reads them from its store. A member gets them as it joins its cluster. */
async function loadRoutes(parts: Parts, wired: Wired): Promise<void> {
  const { membership, routes, provisioner } = wired;
  if (membership) {
    await membership.join({
      ...wired,
      pipeline: wired.calls.pipeline,
      scheduler: wired.typed.scheduler,
      activity: wired.views.ownActivity,
      applyOrg: (org) => wired.applyOrg(org, true),
    });
    // It leaves while all that it serves is still there.
    parts.keep(membership);
  } else {
    await wired.routing.load();
    const withAlarms = routes.functions().filter((fn) => fn.revision.worker?.objects?.alarms);
    void provisioner.warm(withAlarms.map((fn) => fn.revision));
    void provisioner.warm(routes.functions().flatMap((fn) => fn.burst ?? []));
  }
  wired.runners.follow(wired.rollout);
}

/** Only a node has one. */
async function startBuilder(parts: Parts, wired: Wired): Promise<Builder | undefined> {
  const { store, sandboxes, services, logger } = wired;
  const isolation = await wired.isolation;
  if (!sandboxes || !isolation) return undefined;
  return parts.keep(new Builder({ sandboxes, isolation, store, secrets: services.secrets, logger }));
}

function startSweeping(parts: Parts, { store, tidier }: Wired): void {
  store.sweeper.start();
  const collector = setInterval(() => void tidier.collectArtifacts(), COLLECT_EVERY_MS);
  parts.defer(() => clearInterval(collector));
}

/** Takes no more work, gives what is under way its time, ends the rest, and only then closes the parts. */
async function windDown(
  parts: Parts,
  wired: Wired,
  peersWork: Promise<unknown> | undefined,
  impatience: AbortSignal | undefined,
): Promise<void> {
  const { config, backends, membership, services, rollout } = wired;
  const { pipeline } = wired.calls;
  const { scheduler } = wired.typed;
  services.eventing.dispatcher.stop();
  services.durable.stop();
  void scheduler.stop();

  const grace = sleep(config.shutdown_seconds * 1000, undefined, { signal: impatience, ref: false });
  const idle = Promise.all([membership?.drain(rollout.idle()) ?? pipeline.idle(), rollout.idle()]);
  await Promise.race([idle, grace.catch(() => {})]);

  using _lastWrites = setTimeout(() => backends.cutOff?.(), LAST_WRITES_MS);
  wired.provisioner.close();
  await wired.runners.close();
  await wired.residents?.close();
  await Promise.all([pipeline.idle(), rollout.idle(), scheduler.stop(), peersWork]);
  await parts.disposeAsync();
}
