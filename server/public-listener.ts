/** The listener for users' traffic, and the triggers behind it. */
import type { AssetRouter } from "../gateway/asset-router.ts";
import { publicServer } from "../gateway/http/public-server.ts";
import { httpTrigger } from "../gateway/http-trigger.ts";
import type { Routes } from "../gateway/routes.ts";
import { endpointTrigger } from "../gateway/typed/endpoint-trigger.ts";
import { MIB } from "../model/limits.ts";
import type { Logger } from "../model/log.ts";
import type { Store } from "../store/store.ts";
import type { Calls } from "./calls.ts";
import { followCertificate, readCertificate } from "./certificate.ts";
import type { Config } from "./config.ts";
import { heldUntil } from "./held-requests.ts";
import { type Listener, listen } from "./listener.ts";
import type { Observers } from "./observers.ts";
import type { Typed } from "./typed.ts";

/** Room for idle connections and for those that are told 429, but not for all descriptors. */
const CONNECTIONS_PER_CALL = 1.3;

interface PublicParts {
  config: Config;
  store: Store;
  routes: Routes;
  calls: Calls;
  assetRouter: AssetRouter;
  typed: Typed;
  observers: Observers;
  /** How many calls the server has descriptors for. */
  capacity: number;
  /** Requests wait for this. */
  opening: Promise<void> | undefined;
  logger: Logger;
}

export async function openPublicListener(parts: PublicParts): Promise<Listener> {
  const { config, store, routes, calls, assetRouter, typed, observers, capacity, opening, logger } = parts;
  const visited = {
    routes,
    trustsProxy: config.trust_proxy,
    logger,
    onVisit: observers.metrics.addVisit.bind(observers.metrics),
  };
  const trigger = endpointTrigger(
    {
      ...visited,
      ...typed,
      orgOf: (name) => store.orgs.get(name),
      bodyMemory: calls.bodyMemory,
      publicUrl: config.public_url,
    },
    httpTrigger({
      ...visited,
      pipeline: calls.pipeline,
      assetRouter,
      hasSeveralOrgs: () => store.orgs.count > 1,
      mostBodyBytes: config.max_body_mb * MIB,
    }),
  );
  const certificate = readCertificate(config);
  const server = publicServer(opening ? heldUntil(opening, trigger) : trigger, certificate);
  server.maxConnections = Math.floor(capacity * CONNECTIONS_PER_CALL);
  const listener = await listen(server, config.host, config.port, "--port", certificate && "https");
  const stopFollowing = followCertificate(config, (renewed) => server.setCertificate(renewed), logger);
  return { ...listener, close: () => listener.close().finally(stopFollowing) };
}
