/** What the builder, the server and the bootstrap agree on, so that a function can replay a durable task. */
import type { PromiseRecord, TaskRecord } from "./resonate.ts";

/** The bundle's export that holds the durable functions, and the SDK that they were built with. */
export const DURABLE_EXPORT = "loamsDurable";

/** The value of `x-loams-trigger` in a replay. No client or function can send that header. */
export const DURABLE_TRIGGER = "durable";

export const DURABLE_PATHS = {
  /** Resonate's protocol. Its SDK can't poll a server that has a path. */
  protocol: "/",
  start: "/durable/start",
  get: "/durable/get",
  settle: "/durable/settle",
} as const;

/** The microseconds of CPU that a replay has used, where only the instance itself can tell. */
export const CPU_HEADER = "x-loams-cpu";

/** The body of a replay. The server has acquired the task, and keeps its lease. */
export interface Replay {
  /** The server's time, by which its timers run. */
  now: number;
  /** The function's name, which is the group that its own calls go to. */
  group: string;
  task: TaskRecord;
  promise: PromiseRecord;
  preload: PromiseRecord[];
}

/** Its answer. With no failure, the task has been suspended or fulfilled, or is no longer this replay's. */
export interface ReplayResult {
  /** It is `final` if another replay could only end the same way. */
  failure?: { message: string; final: boolean } | undefined;
}
