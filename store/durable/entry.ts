/** A promise with all that hangs on it, and the row that holds it. */
import { z } from "zod";
import { nameOf, runOf } from "../../model/durable.ts";
import { KIB } from "../../model/limits.ts";
import { PromiseRecord, TAGS, TaskRecord } from "../../model/resonate.ts";
import type { Tables } from "../tables.ts";

/** What each counts for beyond its texts. It covers a small value, so that a full quota stops no error being stored. */
export const PROMISE_BYTES = KIB;
const FREE_VALUE_BYTES = 512;

const Progress = z.object({
  task: TaskRecord.omit({ id: true })
    .extend({ resumes: z.array(z.string()) })
    .optional(),
  /** When the task's lease or delay ends, or when it is sent again. */
  taskAt: z.number().optional(),
  /** The ids of the tasks that await the promise. */
  callbacks: z.array(z.string()),
  /** The addresses that are told when it settles. */
  listeners: z.array(z.string()),
});

export interface Entry extends z.infer<typeof Progress> {
  promise: PromiseRecord;
  /** Since when its task has waited to be sent to a worker. */
  readyAt?: number | undefined;
}

export type Task = NonNullable<Entry["task"]>;

type Row = Tables["promises"];
type RecordRow = Pick<
  Row,
  "id" | "state" | "param" | "value" | "tags" | "timeout_at" | "created_at" | "settled_at"
>;

/** A promise that nobody works on or waits for times out when it is next read. */
export function wakeOf({ promise, taskAt, callbacks, listeners }: Entry): number | undefined {
  const isWatched = TAGS.target in promise.tags || callbacks.length + listeners.length > 0;
  if (promise.state !== "pending" || !isWatched) return undefined;
  return Math.min(promise.timeoutAt, taskAt ?? promise.timeoutAt);
}

/** The columns that never change. */
export function fixedColumnsOf({ promise }: Entry) {
  const { id, createdAt: created_at, timeoutAt: timeout_at } = promise;
  const [tags, param] = [JSON.stringify(promise.tags), JSON.stringify(promise.param)];
  return { id, run: runOf(promise), name: nameOf(promise), created_at, timeout_at, tags, param };
}

export function changingColumnsOf(entry: Entry) {
  const { promise, task, taskAt, callbacks, listeners, readyAt } = entry;
  const value = JSON.stringify(promise.value);
  const texts = [promise.id, promise.param, promise.tags, callbacks, listeners];
  return {
    state: promise.state,
    settled_at: promise.settledAt ?? null,
    value,
    wake_at: wakeOf(entry) ?? null,
    ready_at: readyAt ?? null,
    holder: task?.pid ?? null,
    progress: JSON.stringify({ task, taskAt, callbacks, listeners }),
    bytes:
      PROMISE_BYTES +
      Buffer.byteLength(JSON.stringify(texts)) +
      Math.max(0, Buffer.byteLength(value) - FREE_VALUE_BYTES),
  };
}

export function entryOf(row: RecordRow & Pick<Row, "progress" | "ready_at">): Entry {
  return {
    ...Progress.parse(JSON.parse(row.progress)),
    promise: recordOf(row),
    readyAt: row.ready_at ?? undefined,
  };
}

export function recordOf(row: RecordRow): PromiseRecord {
  return PromiseRecord.parse({
    id: row.id,
    state: row.state,
    timeoutAt: row.timeout_at,
    createdAt: row.created_at,
    param: JSON.parse(row.param),
    value: JSON.parse(row.value),
    tags: JSON.parse(row.tags),
    ...(row.settled_at !== null && { settledAt: row.settled_at }),
  });
}
