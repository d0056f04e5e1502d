import { rm } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import type { AssetSites } from "../gateway/asset-router.ts";
import type { NodeStatus } from "../model/api.ts";
import { LoamsError, messageOf } from "../model/errors.ts";
import { FairShare } from "../model/fair-share.ts";
import { MIB } from "../model/limits.ts";
import type { Logger } from "../model/log.ts";
import type { RemoteServices } from "../model/services-protocol.ts";
import { STATIC_RUNNER } from "../model/static-manifest.ts";
import type { KnativeHost } from "../runners/knative/knative.ts";
import type { Ledger } from "../runners/knative/sweep.ts";
import { type LambdaHost, LambdaRunner } from "../runners/lambda/lambda.ts";
import { processRunner } from "../runners/process/process.ts";
import type { ResidentHost } from "../runners/resident/engine.ts";
import type { Health, Runner, RunnerFactory } from "../runners/runner.ts";
import { type StaticHost, StaticRunner } from "../runners/static/static.ts";
import { supervisor, workerdPath } from "../runners/supervisor/supervisor.ts";
import { memoryLimit } from "../sandbox/machine.ts";
import { type Isolation, Sandboxes } from "../sandbox/sandboxes.ts";
import { HOW_TO_GET, obstacleTo } from "../sandbox/trial.ts";
import type { Config } from "./config.ts";
import { startKnative } from "./knative.ts";

/** Of the machine's memory, what instances may use unless `memory_mb` says otherwise. */
const MEMORY_SHARE = 0.75;

const method = z.custom((value) => typeof value === "function");
const RunnerShape = z.object({
  kind: z.string(),
  capabilities: z.object({ contracts: z.array(z.string()) }),
  ...Object.fromEntries(["deploy", "invoke", "undeploy", "health", "close"].map((name) => [name, method])),
});

type Lent = {
  services: RemoteServices;
  /** The services listener as this machine reaches it, which is no use to a pod. */
  listenerUrl: string;
} & Pick<ResidentHost, "openDoor" | "finished" | "secrets" | "disks" | "logger"> &
  Pick<KnativeHost, "log" | "isSuspended"> &
  Pick<StaticHost, "readArtifact"> &
  Pick<LambdaHost, "accountOf" | "egressOf" | "describe">;

export interface Runners {
  byName: ReadonlyMap<string, Runner>;
  assetSites: AssetSites;
  sandbox: NodeStatus["sandbox"];
  servicesUrlOf(runner: string): string | undefined;
  /** For a runner that must be told when an org's egress policy changes, or it is suspended or resumed. */
  applyOrg(org: string): Promise<void>;
  /** For a runner whose revisions outlive the server. To be called once the routes are loaded. */
  follow(ledger: Ledger): void;
  health(): Promise<(Health & { name: string })[]>;
  close(): Promise<void>;
}

export function openSandboxes(owner: string, useCgroups: boolean): Promise<Sandboxes> {
  return Sandboxes.open({
    owner,
    useCgroups,
    launcherPid: Number(process.env.LOAMS_LAUNCHER_PID) || undefined,
  });
}

/** Starts the runners that this server offers. */
export async function startRunners(
  config: Config,
  sandboxes: Sandboxes,
  isolation: Isolation,
  lent: Lent,
): Promise<Runners> {
  const codeRoot = join(config.data, "code");
  await rm(codeRoot, { recursive: true, force: true });
  const memoryBytes = config.memory_mb === undefined ? memoryLimit() * MEMORY_SHARE : config.memory_mb * MIB;
  const host: ResidentHost = {
    ...lent,
    sandboxes,
    codeRoot,
    memoryBytes,
    appPaths: config.app_paths,
    appDisk: new FairShare(config.app_disk_mb * MIB),
    idleMs: config.idle_seconds * 1000,
    durableIdleMs: config.durable_resident_seconds * 1000,
  };

  const byName = new Map([["supervisor", supervisor(host, isolation)]]);
  const servicesUrlOf = (runner: string): string | undefined =>
    lent.services.url ?? (runner === "lambda" && config.lambda === "local" ? lent.listenerUrl : undefined);
  const url = servicesUrlOf("lambda");
  const lambdaHost = { ...lent, codeRoot, services: { ...lent.services, url } };
  byName.set("lambda", new LambdaRunner(lambdaHost));
  const sites = new StaticRunner({ ...lent, cacheBytes: config.static_cache_mb * MIB });
  byName.set(STATIC_RUNNER, sites);
  const knative = await startKnative(config, lent);
  if (knative) byName.set("knative", knative);
  if (config.allow_unsandboxed) byName.set("process", processRunner(host));
  for (const [name, { module, options }] of Object.entries(config.runners)) {
    byName.set(name, await outsideRunner(name, module, { options, log: lent.log, services: lent.services }));
  }

  const { countsCpu, limitsMemory } = sandboxes.cgroups;
  let closing: Promise<unknown> | undefined;
  const unwell = (error: unknown): Health => ({ healthy: false, detail: messageOf(error), residents: [] });
  return {
    byName,
    assetSites: sites,
    servicesUrlOf: (runner) => (runner === "knative" ? knative?.servicesUrl : servicesUrlOf(runner)),
    sandbox: {
      isolation,
      cpu_source: countsCpu ? "cgroup" : "proc",
      memory_limit: limitsMemory ? "cgroup" : "polled",
    },
    applyOrg: async (org) => knative?.applyOrg(org),
    follow: (ledger) =>
      void knative
        ?.follow(ledger)
        .catch((err) => lent.logger.warn({ err }, "The cluster could not be tidied")),
    health: () =>
      Promise.all(
        byName.entries().map(async ([name, runner]) => ({ name, ...(await runner.health().catch(unwell)) })),
      ),
    async close() {
      closing ??= Promise.allSettled(byName.values().map((runner) => runner.close()));
      await closing;
    },
  };
}

export async function isolationOf(
  { sandbox, allow_unsandboxed }: Config,
  sandboxes: Sandboxes,
  logger: Logger,
): Promise<Isolation> {
  const obstacle = await obstacleTo(sandbox, sandboxes, workerdPath());
  if (obstacle === undefined) return sandbox;
  const problem = `${sandbox} can't be used: ${obstacle}. To get it, ${HOW_TO_GET[sandbox]}`;
  if (!allow_unsandboxed) {
    throw new LoamsError(
      "CONFIGURATION_ERROR",
      `${problem}. To run trusted code without it, pass --allow-unsandboxed`,
    );
  }
  logger.warn({}, `Functions run without a sandbox, because ${problem}`);
  return "none";
}

async function outsideRunner(
  name: string,
  path: string,
  host: Parameters<RunnerFactory>[0],
): Promise<Runner> {
  try {
    const { default: create }: { default: RunnerFactory } = await import(pathToFileURL(path).href);
    if (typeof create !== "function") throw new Error("its default export is not a function");
    const runner = await create(host);
    const lacking = RunnerShape.safeParse(runner).error?.issues.map(
      (issue) => issue.path.join(".") || "anything",
    );
    if (lacking) throw new Error(`the runner that it makes lacks ${lacking.join(", ")}`);
    return runner;
  } catch (error) {
    throw new LoamsError("CONFIGURATION_ERROR", `runners.${name}.module: ${messageOf(error)}`);
  }
}
