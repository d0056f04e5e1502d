/** Makes the Secrets that a revision's pods should have now. */
import { createHmac } from "node:crypto";
import type { V1Secret } from "@kubernetes/client-node";
import { LRUCache } from "lru-cache";
import type { Placement, Revision } from "../../model/revision.ts";
import type { RunnerSecrets } from "../../model/secrets.ts";
import type { RemoteServices } from "../../model/services-protocol.ts";
import { RunnerError } from "../runner.ts";
import { serviceNameOf } from "./names.ts";
import { tokenSecretFor, valuesSecretFor } from "./resources/secrets.ts";
import type { ServicesReach } from "./services-reach.ts";

export interface Issuers {
  services: RemoteServices;
  secrets: RunnerSecrets;
  /** Who signs the services listener's certificate. */
  servicesCa: string | undefined;
  /** A Service's spec names its values by a hash. With this key in it, no guess can be tried against that. */
  stampKey: string;
  isSuspended(org: string): boolean;
}

export class Credentials {
  readonly reach: ServicesReach;
  readonly hasAuthority: boolean;
  readonly #issuers: Issuers;
  readonly #installation: string;
  /** The stamps of the values that this run of the server has read, and so can redact. */
  readonly #read = new LRUCache<string, true>({ max: 100_000 });

  constructor(issuers: Issuers, installation: string, reach: ServicesReach) {
    this.reach = reach;
    this.hasAuthority = issuers.servicesCa !== undefined;
    this.#issuers = issuers;
    this.#installation = installation;
  }

  /** Nothing, if pods can't reach the services. */
  async tokenOf(revision: Revision): Promise<{ secret: V1Secret; expiresAt: number } | undefined> {
    const { url } = this.reach;
    if (url === undefined) return undefined;
    this.#refuseIfSuspended(revision);
    // The ledger has a revision that only bursts here under its own runner.
    const { token, expiresAt } = await this.#issuers.services.tokenForInstance({
      ...revision,
      runner: "knative",
    });
    const secret = tokenSecretFor(this.#installation, revision, { url, token }, this.#issuers.servicesCa);
    return { secret, expiresAt };
  }

  /** Nothing, if it declares no secret. */
  async valuesOf(revision: Revision): Promise<{ secret: V1Secret; stamp: string } | undefined> {
    if (!revision.secrets?.length) return undefined;
    this.#refuseIfSuspended(revision);
    const { values, stamp } = await this.#snapshotOf(revision, serviceNameOf(revision), revision.secrets);
    return { secret: valuesSecretFor(this.#installation, revision, stamp, values), stamp };
  }

  /** Whether the values with this stamp would be hidden in a log. A pod may have had them from the server's last run. */
  async canRedact(placement: Placement, service: string, names: string[], stamp: string): Promise<boolean> {
    if (!this.#read.has(stamp) && !this.#issuers.isSuspended(placement.org))
      await this.#snapshotOf(placement, service, names).catch(() => {});
    return this.#read.has(stamp);
  }

  async #snapshotOf({ org, project, environment }: Placement, service: string, secrets: string[]) {
    const values = await this.#issuers.secrets.snapshotOf({
      org,
      project,
      environment,
      secrets,
      runner: "knative",
    });
    const text = JSON.stringify([service, ...secrets.map((name) => values[name])]);
    const stamp = createHmac("sha256", this.#issuers.stampKey).update(text).digest("hex").slice(0, 20);
    this.#read.set(stamp, true);
    return { values, stamp };
  }

  #refuseIfSuspended({ org }: Revision): void {
    if (this.#issuers.isSuspended(org))
      throw new RunnerError("Unsupported", "its org is suspended, so its pods get no credentials", {
        started: false,
      });
  }
}
