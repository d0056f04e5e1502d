import { heldBody } from "../model/body.ts";
import { LoamsError } from "../model/errors.ts";
import { FairShare } from "../model/fair-share.ts";
import { LIMITS } from "../model/limits.ts";
import type { Placement } from "../model/revision.ts";
import { TokenBucket } from "../model/token-bucket.ts";
import type { ServiceContext } from "./context.ts";

export type OnCall = (placement: Placement, api: string, status: number, seconds: number) => void;

/** Holds the calls of those who have shown a credential to their org's rate and share of memory, and counts them. */
export class Intake {
  readonly #onCall: OnCall;
  readonly #rates = new Map<string, TokenBucket>();
  readonly #bodyMemory = new FairShare(LIMITS.serviceBodiesBytes);

  constructor(onCall: OnCall) {
    this.#onCall = onCall;
  }

  async serve(c: ServiceContext, placement: Placement, respond: () => Promise<void>): Promise<void> {
    const startedAt = performance.now();
    const { org } = placement;
    const rate = this.#rates.get(org) ?? new TokenBucket();
    this.#rates.set(org, rate);
    if (!rate.take(startedAt, LIMITS.serviceCallsPerSecond))
      throw new LoamsError(
        "RATE_LIMITED",
        `An org may make ${LIMITS.serviceCallsPerSecond} service calls a second`,
      );
    const { read, release, hold } = heldBody(c.env.incoming, this.#bodyMemory, org);
    c.set("body", read);
    c.set("hold", hold);
    await respond().finally(release);
    const seconds = (performance.now() - startedAt) / 1000;
    this.#onCall(placement, c.get("api") ?? "unknown", c.get("status") ?? c.res.status, seconds);
  }
}
