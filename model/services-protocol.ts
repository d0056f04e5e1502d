/** What the bootstrap and the services say to each other, beyond Dapr's HTTP API. */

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
