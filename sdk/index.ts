/** What function authors import, as `loams-functions/sdk`. The parts of `Env` are named through it: `Env["LOAMS"]["state"]`. */

export type { R2Bucket, R2MultipartUpload, R2Object, R2ObjectBody } from "./bucket.ts";
export type { Collection, Filter, StoredRecord } from "./collection.ts";
export type { Context } from "./context.ts";
export type { Env } from "./env.ts";
export type { KVNamespace } from "./kv.ts";
export type { ServiceError } from "./loams.ts";
export { FunctionError, type Handler, typed } from "./typed.ts";
