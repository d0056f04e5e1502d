/** Wires all that a call touches: the routes, the pipeline, the runners, and the services that it calls back into. */
import { Provisioner } from "../control/provisioner.ts";
import { AssetRouter } from "../gateway/asset-router.ts";
import { InternalTrigger } from "../gateway/internal-trigger.ts";
import { Routes } from "../gateway/routes.ts";
import { systemClock } from "../model/clock.ts";
import { FairShare } from "../model/fair-share.ts";
import type { EgressPolicy } from "../model/host-rules.ts";
import type { LogEntry } from "../model/log.ts";
import type { LogSource } from "../model/revision.ts";
import type { QueryMode } from "../services/typed/queries.ts";
import { type Calls, wireCalls } from "./calls.ts";
import type { Ground } from "./ground.ts";
import { type LambdaAccounts, openLambdaAccounts } from "./lambda.ts";
import type { Parts } from "./parts.ts";
import { type Residents, startResidents } from "./residents.ts";
import { type Runners, startRunners } from "./runners.ts";
import { type Services, startServices } from "./services.ts";
import { type Typed, wireTyped } from "./typed.ts";

export interface DataPlane {
  routes: Routes;
  lambda: LambdaAccounts;
  services: Services;
  /** On a node. */
  residents: Residents | undefined;
  runners: Runners;
  provisioner: Provisioner;
  assetRouter: AssetRouter;
  calls: Calls;
  typed: Typed;
  queryMode: QueryMode;
  /** Writes to a function's log, without its secrets. */
  log(source: LogSource, entry: LogEntry): void;
}

/** Functions call the services and the services call functions, so some parts reach later ones through closures. */
export async function startDataPlane(parts: Parts, ground: Ground): Promise<DataPlane> {
  const { config, store, membership, sharing, sandboxes, observers, dev, logger } = ground;
  const queryMode = dev ? "unreviewed" : config.reviewed_queries ? "reviewed" : "off";
  const egressOf = (org: string): EgressPolicy => (dev ? "open" : store.orgs.get(org).policy.egress);
  const log = (source: LogSource, given: LogEntry): void => {
    const entry = { ...given, message: secrets.redact(source, given.message) };
    store.logs.append(source, entry);
    dev?.onLog(source, entry);
  };

  const routes = new Routes(config.domain, dev !== undefined, (change) => {
    calls.watch.watch(change);
    services.serve(change);
    observers.serve(change);
    typed.scheduler.serve(change);
    membership?.serve(change);
  });
  const lambda = parts.keep(await openLambdaAccounts(config, store.awsAccounts, sandboxes, sharing, logger));

  const services = parts.keep(
    await startServices({
      ...ground,
      egressOf,
      queryMode,
      log,
      origins: membership?.origins,
      elsewhere: membership && ((kind, id) => membership.origins.revisionElsewhere(kind, id)),
      executionOf: (id) => typed.executor.find(id),
      clock: systemClock,
      gateway: new InternalTrigger(
        routes,
        () => calls.pipeline,
        () => assetRouter,
      ),
      metrics: observers.metrics.services,
      sockets: new FairShare(2 * ground.capacity),
    }),
  );
  const { secrets } = services;

  const lent = {
    secrets,
    log,
    logger,
    isSuspended: (org: string) => store.orgs.list().some((it) => it.name === org && it.suspended),
  };
  const isolation = await ground.isolation;
  const residents =
    sandboxes &&
    isolation &&
    parts.keep(
      startResidents(config, sandboxes, isolation, {
        ...lent,
        openDoor: services.openDoor,
        disks: store.disks,
        finished: (sandbox) => observers.reporter.finished(sandbox),
      }),
    );
  const runners = parts.keep(
    await startRunners(config, new Map([...(residents?.byName ?? []), ...(membership?.runners ?? [])]), {
      ...lent,
      egressOf,
      sharing,
      sealer: store.sealer,
      accountOf: lambda.accountOf,
      describe: lambda.describe,
      readArtifact: (artifact, span, signal) => store.artifacts.read(artifact, span, signal),
      services: services.identity.remote,
      listenerUrl: services.identity.listenerUrl,
    }),
  );

  const provisioner = new Provisioner(runners.byName, store, secrets, logger);
  const assetRouter: AssetRouter = new AssetRouter(runners.assetSites, provisioner);
  const calls: Calls = parts.keep(wireCalls({ ...ground, provisioner, onOutcome: dev?.onOutcome }));
  const typed: Typed = wireTyped({
    ...ground,
    services,
    pipeline: calls.pipeline,
    metrics: observers.metrics.schedules,
    log,
  });
  parts.keep(provisioner);

  return {
    routes,
    lambda,
    services,
    residents,
    runners,
    provisioner,
    assetRouter,
    calls,
    typed,
    queryMode,
    log,
  };
}
