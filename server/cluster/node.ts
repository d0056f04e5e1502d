/** Wires a node: its own runners behind the hop, and what it holds each revision to. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { LoamsError } from "../../model/errors.ts";
import { MIB } from "../../model/limits.ts";
import type { LogEntry, Logger } from "../../model/log.ts";
import type { Revision } from "../../model/revision.ts";
import { ArtifactCache } from "../../runners/remote/artifact-cache.ts";
import { NodeHost } from "../../runners/remote/node/node-host.ts";
import { cpuLoadReader } from "../../sandbox/cpu-load.ts";
import type { Changes } from "../../store/cluster/changes.ts";
import type { Store } from "../../store/store.ts";
import type { Config } from "../config.ts";
import type { Observers } from "../observers.ts";
import type { Residents } from "../residents.ts";
import type { Services } from "../services.ts";

/** A node that can't catch up in this time runs the call on what it knows. */
const CATCH_UP_MS = 1000;

export interface NodeParts {
  config: Config;
  store: Store;
  services: Services;
  observers: Observers;
  capacity: number;
  log(revision: Revision, entry: LogEntry): void;
  logger: Logger;
}

export function wireNode(
  parts: NodeParts,
  residents: Residents,
  changes: Changes,
  checkAge: () => void,
): NodeHost {
  const { config, store, services, observers, capacity, log, logger } = parts;
  return new NodeHost({
    capacity,
    log,
    logger,
    runners: residents.byName,
    memoryBytes: residents.memoryBytes,
    isolation: residents.sandbox.isolation,
    artifacts: new ArtifactCache({
      folder: join(config.data, "artifacts"),
      mostBytes: config.artifact_cache_mb * MIB,
      fetch: (org, digest) => store.artifacts.bytesOf(org, digest),
    }),
    catchUp(position) {
      if (position <= changes.position || changes.isCutOff) return undefined;
      return Promise.race([changes.catchUp().catch(() => {}), sleep(CATCH_UP_MS, undefined, { ref: false })]);
    },
    check({ org, project, worker }) {
      checkAge();
      if (store.projects.ownerOf(project) !== org)
        throw new LoamsError("UNAVAILABLE", "The function's project is not known on the node");
      if (store.orgs.get(org).suspended) throw new LoamsError("FORBIDDEN", "The function's org is suspended");
      if (worker?.objects) throw new LoamsError("CONFIGURATION_ERROR", "A cluster can't run Durable Objects");
    },
    isServed: (id) => services.identity.roster.isServed(id),
    isWithdrawn: (id) =>
      !services.identity.roster.find(id) && !changes.isCutOff && changes.ageMs < CATCH_UP_MS,
    onSettled({ revision, context: { invocationId }, startedAt, endedAt, usage }) {
      if (usage) observers.reporter.record({ revision, invocationId, startedAt, endedAt, usage });
    },
    redact: (revision, text) => services.secrets.redact(revision, text),
    readCpu: cpuLoadReader(),
    saturated: config.burst_cpu_percent / 100,
  });
}
