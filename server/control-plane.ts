/** Wires all that changes what is served: rollouts, and the parts behind the control API. */
import type { ApiParts } from "../control/api/parts.ts";
import { AwsSetup } from "../control/aws-setup.ts";
import { egressWarnings } from "../control/checks.ts";
import { Rollout, type RolloutParts } from "../control/rollout.ts";
import { Routing } from "../control/routing.ts";
import { SecretSetup } from "../control/secret-setup.ts";
import { Tester } from "../control/tester.ts";
import { Tidier } from "../control/tidier.ts";
import { Editor } from "../control/workspace/editor.ts";
import { type Builder, wireBuilds } from "./builds.ts";
import type { DataPlane } from "./data-plane.ts";
import type { Ground } from "./ground.ts";
import { VERSION } from "./version.ts";
import { urlsOf, type Views, viewsOf } from "./views.ts";

export interface ControlPlane {
  routing: Routing;
  rollout: Rollout;
  tidier: Tidier;
  tester: Tester;
  views: Views;
  /** Puts an org's policy, or its suspension, in force. `isHearsay` if another member has changed it. */
  applyOrg(org: string, isHearsay?: boolean): Promise<void>;
}

export function wireControlPlane(planes: Ground & DataPlane): ControlPlane {
  const { config, store, peers, routes: sites, services, runners, provisioner, typed, logger } = planes;
  const routing = new Routing({ store, sites, peers, logger });
  const tidier = new Tidier({
    store,
    sites,
    provisioner,
    keepDeployments: config.keep_deployments,
    artifactGraceMs: config.artifact_grace_seconds * 1000,
    logger,
  });
  const rolloutParts: RolloutParts = {
    ...planes,
    sites,
    routing,
    tidier,
    secrets: services.secrets,
    authorizer: services.authorizer,
    readying: (revisions) => services.identity.roster.ready(revisions),
    servicesUrlOf: runners.servicesUrlOf,
  };
  return {
    routing,
    rollout: new Rollout(rolloutParts),
    tidier,
    tester: new Tester({ ...rolloutParts, run: (order) => typed.executor.run(order) }),
    views: viewsOf(planes),
    async applyOrg(org, isHearsay = false) {
      if (store.orgs.get(org).suspended) services.forget(org);
      services.eventing.dispatcher.review();
      services.durable.review(org);
      await Promise.all([runners.applyOrg(org, isHearsay), services.daprd.roster.update()]);
    },
  };
}

export type Wired = Ground & DataPlane & ControlPlane;

/** What is known only once the server is all but started. */
interface Started {
  publicUrl: string;
  /** On a node. */
  builder: Builder | undefined;
  isStopping(): boolean;
}

export function apiPartsOf(wired: Wired, { publicUrl, builder, isStopping }: Started): ApiParts {
  const { config, store, membership, routes: sites, services, provisioner, rollout, dev, logger } = wired;
  const { secrets } = services;
  const builds = wireBuilds(store, wired.peers, builder);
  return {
    ...wired.views,
    version: VERSION,
    store,
    sites,
    rollout,
    routing: wired.routing,
    tester: wired.tester,
    scheduler: wired.typed.scheduler,
    builds,
    editor: new Editor({ store, rollout, builds, secrets }),
    awsSetup: new AwsSetup({ store, sites, provisioner, aws: wired.lambda.access }),
    secretSetup: new SecretSetup({ store, secrets, storeOf: services.secretStoreOf, sites, logger }),
    eventing: services.eventing,
    durable: services.durable,
    components: services.daprd.setup,
    dataFolder: config.data,
    publicUrl,
    servicesUrl: config.services_url ?? services.identity.listenerUrl,
    urlsOf: (fn) => urlsOf(fn, publicUrl, config.domain),
    warningsOf: (site) => [
      ...(dev ? [] : egressWarnings(site, store.orgs.get(site.org).policy.egress)),
      ...(membership?.warnings() ?? []),
    ],
    applyOrg: wired.applyOrg,
    rotateSandboxKeys: services.identity.rotateKeys,
    unreadiness() {
      if (isStopping()) return "stopping";
      return membership?.isTooStale ? "without the database for longer than stale_seconds" : undefined;
    },
    logger,
  };
}
