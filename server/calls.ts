import type { Provisioner } from "../control/provisioner.ts";
import { Admission } from "../gateway/admission.ts";
import { BurstCaps } from "../gateway/burst-caps.ts";
import { NodeWatch } from "../gateway/node-watch.ts";
import type { Outcome } from "../gateway/outcome.ts";
import { Pipeline } from "../gateway/pipeline.ts";
import { Placement } from "../gateway/placement.ts";
import { FairShare } from "../model/fair-share.ts";
import { LIMITS } from "../model/limits.ts";
import type { Logger } from "../model/log.ts";
import type { Org } from "../model/org.ts";
import { cpuLoadReader } from "../sandbox/cpu-load.ts";
import type { Store } from "../store/store.ts";
import type { Membership } from "./cluster/membership.ts";
import type { Config } from "./config.ts";
import type { Observers } from "./observers.ts";

const LOOK_EVERY_MS = 1000;

/** The pipeline, and the parts of it that others ask. */
export interface Calls {
  pipeline: Pipeline;
  placement: Placement;
  watch: NodeWatch;
  caps: BurstCaps;
  /** In bytes, for the bodies that are held whole. */
  bodyMemory: FairShare;
  close(): void;
}

interface CallsParts {
  config: Config;
  store: Store;
  provisioner: Provisioner;
  observers: Observers;
  /** How many calls the server has descriptors for. */
  capacity: number;
  membership: Membership | undefined;
  onOutcome: ((outcome: Outcome) => void) | undefined;
  logger: Logger;
}

export function wireCalls({
  config,
  store,
  provisioner,
  observers,
  capacity,
  membership,
  onOutcome,
  logger,
}: CallsParts): Calls {
  const orgOf = (name: string): Org => store.orgs.get(name);
  const nodes = membership?.runners.get("supervisor");
  const watch = new NodeWatch({
    runners: provisioner.runners,
    readCpu: nodes ? () => nodes.cpuLoad() : cpuLoadReader(),
    saturated: config.burst_cpu_percent / 100,
  });
  const caps = new BurstCaps(store.burstSpending);
  const placement = new Placement({ orgOf, watch, caps });
  const bodyMemory = new FairShare(LIMITS.heldBodiesBytes);
  const pipeline = new Pipeline({
    placement,
    bodyMemory,
    logger,
    orgOf(name) {
      membership?.checkAge();
      return orgOf(name);
    },
    quotas: membership?.quotas,
    admission: new Admission(capacity),
    places: provisioner,
    onOutcome(outcome) {
      watch.add(outcome);
      observers.addOutcome(outcome, provisioner.runnerOf(outcome.revision).capabilities.remote === true);
      onOutcome?.(outcome);
    },
    onObstacle: observers.addObstacle,
  });
  const looker = setInterval(() => void watch.look(performance.now()), LOOK_EVERY_MS);
  return { pipeline, placement, watch, caps, bodyMemory, close: () => clearInterval(looker) };
}
