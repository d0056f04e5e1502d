/** What function authors import, as `loams-functions/sdk`. */
export type { Env } from "./env.ts";
export type { Loams, PublishOptions, ServiceError, State, StateChange, StateOptions } from "./loams.ts";
export type { Secrets } from "./secrets.ts";
