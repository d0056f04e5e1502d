/** Wires what calls typed functions: the executor, the scheduler, and what authenticates an endpoint's callers. */

import type { Pipeline } from "../gateway/pipeline.ts";
import { Authenticator } from "../gateway/typed/auth/authenticator.ts";
import type { JwtVerifier } from "../gateway/typed/auth/jwt.ts";
import { Executor } from "../gateway/typed/executor.ts";
import { Recorder } from "../gateway/typed/recorder.ts";
import { Scheduler } from "../gateway/typed/scheduler.ts";
import { systemClock } from "../model/clock.ts";
import { messageOf } from "../model/errors.ts";
import type { LogEntry, Logger } from "../model/log.ts";
import type { LogSource } from "../model/revision.ts";
import { FunctionNotes } from "../services/notes.ts";
import type { Store } from "../store/store.ts";
import type { Config } from "./config.ts";
import type { ScheduleMetrics } from "./schedule-metrics.ts";
import type { Services } from "./services.ts";

/** Without Redis, a cluster's ticks are this late. */
const UNWOKEN_LAG_MS = 3000;

interface TypedParts {
  config: Config;
  store: Store;
  services: Services;
  pipeline: Pipeline;
  metrics: ScheduleMetrics;
  log(source: LogSource, entry: LogEntry): void;
  logger: Logger;
}

export interface Typed {
  executor: Executor;
  scheduler: Scheduler;
  authenticator: Authenticator;
}

export function wireTyped({ config, store, services, pipeline, metrics, log, logger }: TypedParts): Typed {
  const { secrets, identity } = services;
  const executor = new Executor({
    pipeline,
    logger,
    recorder: new Recorder(store, (placement, text) => secrets.redact(placement, text)),
    vouchFor: (revision) => identity.roster.ready([revision]),
  });
  const scheduler = new Scheduler({
    store: store.schedules,
    executor,
    clock: systemClock,
    logger,
    lagMs: store.isShared ? UNWOKEN_LAG_MS : 0,
    onTicks: (...counted) => metrics.addTicks(...counted),
  });
  metrics.follow(scheduler);

  const notes = new FunctionNotes(log);
  let jwt: Promise<JwtVerifier> | undefined;
  const authenticator = new Authenticator({
    secretOf: (placement, name) => secrets.secretOf(placement, name),
    jwt: () =>
      (jwt ??= import("../gateway/typed/auth/jwt.ts").then((it) => new it.JwtVerifier(services.download))),
    receipts: store.receipts,
    onFault: ({ site, name }, error) =>
      notes.write({ ...site, function: name, version: "" }, { level: "error", message: messageOf(error) }),
  });

  store.sweeper.add(async (now) => {
    const count = config.keep_executions;
    for (const { name } of store.orgs.list()) {
      await store.executions.expire(name, { days: config.execution_days, count }, now);
      await store.audit.expire(name, { days: config.audit_days, count }, now);
    }
    return false;
  });
  return { executor, scheduler, authenticator };
}
