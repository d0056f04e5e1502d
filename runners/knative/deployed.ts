/** What the runner keeps of a revision that it has made ready. */
import type { Artifact } from "../../model/artifact.ts";
import type { Revision } from "../../model/revision.ts";
import { Connections } from "../wire/connections.ts";
import type { KnativeCall, Target } from "./call.ts";
import { addressFor, hostOf } from "./ingress.ts";
import type { Cluster } from "./publish.ts";
import { findService } from "./services.ts";

/** An app's own 404s are common, and each could be the ingress's. */
const DOUBT_EVERY_MS = 30_000;
/** Envoy keeps an idle connection for an hour, and the hastiest load balancers for a minute. */
const KEEP_ALIVE_MS = 30_000;
/** A call that was let in just before its revision was retired may still have to wake a pod. */
const LINGER_MS = 60_000;

export interface Deployed extends Target {
  calls: Set<KnativeCall>;
  /** The next deploy must look at the cluster again. */
  isStale: boolean;
  /** The cluster no longer has it. */
  isLost: boolean;
  doubtedAt: number;
  retiredAt: number;
}

export function deployedOf(
  cluster: Cluster,
  revision: Revision,
  { index }: Artifact,
  ingressCa: Buffer | undefined,
): Deployed {
  const host = hostOf(cluster.estate.keyOf(revision));
  const deployed: Deployed = {
    revision,
    host,
    isStale: false,
    isLost: false,
    doubtedAt: Number.NEGATIVE_INFINITY,
    retiredAt: Number.NEGATIVE_INFINITY,
    protocol: index.app?.protocol ?? "http1",
    connections: new Connections(addressFor(host, cluster.settings, ingressCa), KEEP_ALIVE_MS),
    calls: new Set(),
    doubt: () => void verify(cluster, deployed).catch(() => {}),
  };
  return deployed;
}

export function mayHaveCalls({ calls, retiredAt }: Deployed): boolean {
  return calls.size > 0 || performance.now() - retiredAt < LINGER_MS;
}

/** Resolves when the calls that are in flight now have settled. */
export function drained(deployed: Deployed | undefined): Promise<unknown> {
  return Promise.all([...(deployed?.calls ?? [])].map((call) => call.settled));
}

/** If someone has deleted the Service, the next call has it deployed again. */
async function verify({ api, estate }: Cluster, deployed: Deployed): Promise<void> {
  if (performance.now() - deployed.doubtedAt < DOUBT_EVERY_MS) return;
  deployed.doubtedAt = performance.now();
  if (await findService(api, estate.keyOf(deployed.revision))) return;
  Object.assign(deployed, { isStale: true, isLost: true });
}
