/** Wires the services, and the two ways to them: each instance's door, and the listener for remote runners. */
import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import type { Download } from "../gateway/typed/auth/jwt.ts";
import type { Clock } from "../model/clock.ts";
import type { FairShare } from "../model/fair-share.ts";
import { type EgressPolicy, EgressRefusal } from "../model/host-rules.ts";
import { INSTANCE_PATHS } from "../model/instance-protocol.ts";
import type { Gateway } from "../model/internal-call.ts";
import type { LogEntry, Logger } from "../model/log.ts";
import type { Peers } from "../model/peers.ts";
import type { LogSource, Revision } from "../model/revision.ts";
import { functionsOf, type Site, type SiteChange } from "../model/site.ts";
import type { Running } from "../model/typed/execution.ts";
import { servicesApp } from "../services/app.ts";
import { bindingRoutes } from "../services/bindings/routes.ts";
import type { ServiceRoutes } from "../services/context.ts";
import { withCallbacks } from "../services/dapr/callbacks.ts";
import { Configuration } from "../services/dapr/configuration.ts";
import { grpcRoutes } from "../services/dapr/grpc/routes.ts";
import { daprRoutes, healthRoutes } from "../services/dapr/routes.ts";
import { type DoorOptions, openDoor } from "../services/door.ts";
import type { OutsideSettings } from "../services/durable/outside/connection.ts";
import { durableRoutes, keyRoutes } from "../services/durable/routes.ts";
import { type Durable, openDurable } from "../services/durable/start.ts";
import { httpCourier } from "../services/events/courier.ts";
import { postRoute } from "../services/events/post-route.ts";
import { eventRoutes } from "../services/events/routes.ts";
import { type Eventing, startEventing } from "../services/events/start.ts";
import { type Authorizer, Guard } from "../services/identity/guard.ts";
import type { Elsewhere } from "../services/identity/sandbox-tokens.ts";
import { Intake } from "../services/intake.ts";
import { Invocation } from "../services/invocation/invocation.ts";
import { invocationRoutes } from "../services/invocation/routes.ts";
import { download, wayTo } from "../services/own-egress.ts";
import type { Origins } from "../services/relay.ts";
import { resolverByOrg, systemResolver } from "../services/resolver.ts";
import type { StoreOf } from "../services/secrets/outside-store.ts";
import { secretRoutes } from "../services/secrets/routes.ts";
import { Secrets } from "../services/secrets/secrets.ts";
import { stateRoutes } from "../services/state/routes.ts";
import { State } from "../services/state/state.ts";
import { capabilitiesOf } from "../services/typed/capabilities.ts";
import { NamedQueries, type QueryMode } from "../services/typed/queries.ts";
import { capabilityRoutes } from "../services/typed/routes.ts";
import type { Store } from "../store/store.ts";
import { awsSecrets } from "./aws-secrets.ts";
import type { Config } from "./config.ts";
import { type Daprd, wireDaprd } from "./daprd.ts";
import { authorizerOf, type Identity, startIdentity } from "./identity.ts";
import { outsideStores } from "./secrets.ts";
import type { ServiceMetrics } from "./service-metrics.ts";
import { atDoor, serviceServer } from "./service-server.ts";
import { wireStores } from "./stores.ts";

interface ServicesParts {
  config: Config;
  store: Store;
  gateway: Gateway;
  egressOf(org: string): EgressPolicy;
  metrics: ServiceMetrics;
  /** For connections to doors and to upstreams. */
  sockets: FairShare;
  /** Writes to a function's log. */
  log(source: LogSource, entry: LogEntry): void;
  executionOf(id: string): Running | undefined;
  queryMode: QueryMode;
  peers: Peers;
  /** In a cluster. */
  origins: Origins | undefined;
  elsewhere: Elsewhere | undefined;
  clock: Clock;
  logger: Logger;
}

export interface Services {
  app: ServiceRoutes;
  identity: Identity;
  authorizer: Authorizer;
  eventing: Eventing;
  durable: Durable;
  daprd: Daprd;
  /** What is served has changed. */
  serve(change: SiteChange): void;
  secrets: Secrets;
  secretStoreOf: StoreOf;
  download: Download;
  openDoor(revision: Revision, working: string, token?: string): Promise<() => void>;
  /** An org has been suspended: all that is cached for it goes. */
  forget(org: string): void;
  close(): Promise<void>;
}

export async function startServices(parts: ServicesParts): Promise<Services> {
  const { store, gateway, egressOf, metrics, sockets, logger } = parts;
  await using started = new AsyncDisposableStack();
  const suspensions = new EventEmitter().setMaxListeners(0);
  const egress: DoorOptions = {
    policyOf(org) {
      if (store.orgs.get(org).suspended) throw new EgressRefusal("the function's org is suspended");
      return egressOf(org);
    },
    sockets,
    resolverOf: resolverByOrg(systemResolver),
    suspensions,
  };

  const authorizer = await authorizerOf(parts);
  const guard = new Guard(authorizer, store);

  const state = new State(store.state, guard);
  const configuration = new Configuration(guard);
  const apps = withCallbacks(gateway, httpCourier(gateway));
  const invocation = new Invocation(apps.gateway, guard);
  const daprd = wireDaprd({ ...parts, guard, egress, onStoresChanged: (org) => secrets.forget(org) });
  started.defer(daprd.close);
  const eventing = await startEventing({
    ...parts,
    guard,
    courier: apps.courier,
    brokerOf: daprd.brokerOf,
  });
  started.defer(() => eventing.dispatcher.close());
  const secretStoreOf = outsideStores(
    started.adopt(awsSecrets(parts.config, store.awsAccounts), (it) => it.close()),
    daprd.secretStoreOf,
  );
  const secrets = new Secrets({
    rows: store.secrets,
    storeOf: secretStoreOf,
    guard,
    now: () => performance.now(),
    onRead: (placement, isHit) => metrics.addSecretRead(placement, isHit),
  });

  const stores = wireStores(store, guard, logger);

  const durable = await openDurable({
    ...parts,
    outside: outsideResonate(parts.config),
    onCreated: (placement, promise) => metrics.addPromise(placement, promise),
    redact: (placement, text) => secrets.redact(placement, text),
    recall: (placement) => secrets.recall(placement),
    vouchFor: (revision) => identity.roster.ready([revision]),
  });
  started.defer(durable.close);

  const queries = new NamedQueries({
    mode: parts.queryMode,
    approvals: store.approvals,
    secrets,
    wayTo: (org, destination) => wayTo(egress, org, destination),
  });
  started.defer(() => queries.close());

  const caches: { forget(org: string): void }[] = [stores, secrets];
  const onCall = metrics.addCall.bind(metrics);
  const intake = new Intake(onCall);
  const app = servicesApp({
    guard,
    intake,
    logger,
    origins: parts.origins,
    openRoutes: [
      stores.refusals,
      healthRoutes(),
      postRoute({ store, events: eventing.events, onCall }),
      daprd.routesInto(eventing.events),
      keyRoutes({ ...durable, store, intake }),
    ],
    routes: [
      ...stores.routes,
      stateRoutes(state),
      secretRoutes(secrets),
      bindingRoutes(daprd.bindings),
      daprRoutes(configuration),
      grpcRoutes({
        state,
        secrets,
        configuration,
        invocation,
        gateway,
        events: eventing.events,
        bindings: daprd.bindings,
      }),
      eventRoutes(eventing.events),
      capabilityRoutes({
        capabilities: capabilitiesOf(store, secrets, queries),
        executionOf: parts.executionOf,
        guard,
      }),
      invocationRoutes(invocation),
      durableRoutes({ ...durable, guard }),
    ],
  });

  const identity = started.adopt(await startIdentity(app, parts), (it) => it.close());
  caches.push(identity, guard);

  const running = started.move();
  return {
    app,
    identity,
    authorizer,
    eventing,
    durable,
    daprd,
    serve(change) {
      const revisionsOf = (sites: readonly Site[]): Revision[] => functionsOf(sites).map((fn) => fn.revision);
      identity.roster.serve(revisionsOf(change.come), revisionsOf(change.gone));
      eventing.serve(change);
      void daprd.roster.serve(change);
    },
    secrets,
    secretStoreOf,
    download: (...given) => download(egress, ...given),
    // Whoever speaks on a door is its instance, so there is no token in a sandbox to steal.
    async openDoor(revision, working, token) {
      const server = serviceServer(app, { identify: atDoor({ revision }, token) }).on(
        "connection",
        (socket) => {
          if (sockets.take(revision.org)) socket.once("close", () => sockets.give(revision.org));
          else socket.destroy();
        },
      );
      const path = join(working, INSTANCE_PATHS.services);
      await once(server.listen({ path, backlog: 4096, writableAll: true }), "listening");
      const closeServices = (): void => server.close().closeAllConnections();
      const closeEgress = await openDoor(revision, join(working, INSTANCE_PATHS.door), egress).catch(
        (error) => {
          closeServices();
          throw error;
        },
      );
      return () => {
        closeServices();
        closeEgress();
      };
    },
    forget(org) {
      for (const cache of caches) cache.forget(org);
      suspensions.emit(`org ${org}`);
    },
    close: () => running.disposeAsync(),
  };
}

function outsideResonate({
  resonate_url: url,
  resonate_token: token,
  resonate_group: group,
}: Config): OutsideSettings | undefined {
  return url === undefined ? undefined : { url, token, group };
}
