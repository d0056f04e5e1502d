/** What the bootstrap and the services say to each other, beyond Dapr's HTTP API. */
import type { Revision } from "./revision.ts";

/** Carries a sandbox token to the services listener. It is Dapr's, so `Authorization` stays the function's own. */
export const TOKEN_HEADER = "dapr-api-token";

/** The call that the function says it is in. It places a call in a lineage, and grants nothing. */
export const PARENT_HEADER = "x-loams-parent";

/** On a response that is the platform's refusal, and not another function's answer: the error's code. */
export const REFUSED_HEADER = "x-loams-refused";

/** Names of Dapr components. The first holds each of a function's secrets, wherever that is kept. */
export const OWN = { secrets: "loams", state: "statestore", pubsub: "pubsub" } as const;

/** Where an app finds the Dapr API, by either protocol. The second is where Dapr's clients look for gRPC. */
export const DAPR_PORTS = [3500, 50_001] as const;

/** How every sandbox token starts, and no control token does. */
export const SANDBOX_TOKEN_PREFIX = "loams-sandbox.";

/** What the server lends a runner whose instances have no door, and call the services listener instead. */
export interface RemoteServices {
  /** The listener as this runner's instances reach it. It may have a path, and ends in no slash. */
  readonly url: string | undefined;
  /** Good until `end()` or the deadline, in milliseconds since the epoch, and only in this run of the server. */
  tokenForCall(
    revision: Revision,
    invocationId: string,
    deadline: number,
  ): Promise<{ token: string; end(): void }>;
  /** Good for an hour, while the revision is served, being readied or draining. */
  tokenForInstance(revision: Revision): Promise<{ token: string; expiresAt: number }>;
  /** Every token made so far has been revoked, so instances need new ones. Returns the way to stop listening. */
  onRevoked(listener: () => void): () => void;
}
