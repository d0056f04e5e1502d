/** What a server of any role stands on: its store, its place in a cluster, this machine, and its observers. */
import type { Logger } from "../model/log.ts";
import { ALONE, type Peers } from "../model/peers.ts";
import { type Sharing, UNSHARED } from "../runners/sharing.ts";
import { descriptorLimit } from "../sandbox/machine.ts";
import type { Isolation, Sandboxes } from "../sandbox/sandboxes.ts";
import type { Backends } from "../store/backends.ts";
import { type Store, storeOn } from "../store/store.ts";
import type { Membership } from "./cluster/membership.ts";
import type { Config } from "./config.ts";
import { ensureOperator, retract } from "./data-folder.ts";
import type { DevHooks } from "./dev.ts";
import { type Observers, startObservers } from "./observers.ts";
import type { Parts } from "./parts.ts";
import { isolationOf, openSandboxes } from "./sandboxes.ts";

/**
 * A call holds two of the server's descriptors, and so does a function's `fetch`. `FairShare` never gives out the last
 * part, and under the common limit of 20,000 one org can still have 4,000 calls that each wait on an upstream.
 */
const DESCRIPTOR_SHARE = 0.23;

export interface Given {
  config: Config;
  backends: Backends;
  /** Under `loams dev`. */
  dev: DevHooks | undefined;
  logger: Logger;
}

export interface Ground extends Given {
  store: Store;
  /** In a cluster. */
  membership: Membership | undefined;
  peers: Peers;
  sharing: Sharing;
  /** On a node, and for the local Lambda. */
  sandboxes: Sandboxes | undefined;
  /** On a node. Its trial is mostly other processes' work, so it goes on while further parts are made. */
  isolation: Promise<Isolation> | undefined;
  observers: Observers;
  /** How many calls the server has descriptors for. */
  capacity: number;
}

export async function layGround(parts: Parts, given: Given): Promise<Ground> {
  const { config, backends, logger } = given;
  const store = parts.keep(await storeOn(backends, config, logger));
  await retract(config.data);
  parts.defer(() => retract(config.data));
  await ensureOperator(config, store);

  const membership = store.isShared
    ? parts.keep(new (await import("./cluster/membership.ts")).Membership(config, backends, store, logger))
    : undefined;
  const peers = membership?.cluster ?? ALONE;

  const sandboxes =
    peers.has("node") || config.lambda === "local"
      ? parts.keep(await openSandboxes(config.data, config.cgroups))
      : undefined;
  const isolation = sandboxes && peers.has("node") ? isolationOf(config, sandboxes, logger) : undefined;
  const trial = Promise.allSettled([isolation]);
  parts.defer(async () => void (await trial));

  return {
    ...given,
    store,
    membership,
    peers,
    sharing: membership?.sharing ?? UNSHARED,
    sandboxes,
    isolation,
    observers: parts.keep(await startObservers(config, logger)),
    capacity: Math.floor(descriptorLimit() * DESCRIPTOR_SHARE),
  };
}
