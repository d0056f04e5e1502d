/** What function authors import, as `loams-functions/sdk`. */

export type { R2Bucket, R2MultipartUpload, R2Object, R2ObjectBody } from "./bucket.ts";
export type { Collection, Filter, StoredRecord } from "./collection.ts";
export type { Context } from "./context.ts";
export type { Durable, Outcome } from "./durable.ts";
export type { Env } from "./env.ts";
export type { KVNamespace } from "./kv.ts";
export type { Loams, PublishOptions, ServiceError, State, StateChange, StateOptions } from "./loams.ts";
export type { Secrets } from "./secrets.ts";
export { FunctionError, type Handler, typed } from "./typed.ts";
