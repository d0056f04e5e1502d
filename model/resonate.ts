/** Resonate's protocol, as far as Loams speaks it: promises, their tasks, and the messages that workers are sent. */
import { z } from "zod";
import { LIMITS, MIB } from "./limits.ts";
import { TextsByName } from "./problems.ts";

export const PROTOCOL_VERSION = "2026-04-01";

export const TAGS = {
  /** The address of whoever works on the promise. Only a promise that has one has a task. */
  target: "resonate:target",
  /** With "true", its timeout resolves it: it is a sleep. */
  timer: "resonate:timer",
  /** The time before which its task is sent to nobody. */
  delay: "resonate:delay",
  /** "local" for a step that runs within its parent's task, and otherwise "global". */
  scope: "resonate:scope",
  external: "resonate:external",
  origin: "resonate:origin",
  branch: "resonate:branch",
  parent: "resonate:parent",
} as const;

const POLL_ADDRESS = /^poll:\/\/(any|uni)@([^/]{1,128})(?:\/(.{1,128}))?$/s;

/** Whoever polls in a group: that one process if it is `only` for it, or else that one by preference. */
export function addressOf(
  text: string,
): { group: string; pid: string | undefined; only: boolean } | undefined {
  const [, cast, group, pid] = POLL_ADDRESS.exec(text) ?? [];
  return group === undefined ? undefined : { group, pid, only: cast === "uni" };
}

const Address = z.string().regex(POLL_ADDRESS, "must be a poll address, such as poll://any@GROUP");

export const PromiseId = z
  .string()
  .min(1)
  .max(LIMITS.promiseIdLength)
  .refine((id) => id.isWellFormed() && !id.includes("\0"), "must be Unicode text with no NUL");

const Texts = TextsByName.refine(
  (it) => JSON.stringify(it).length <= LIMITS.promiseTagsLength,
  `are over ${LIMITS.promiseTagsLength} characters`,
);

/** The SDKs put JSON in `data`, as base64. */
const Payload = z.object({
  headers: Texts.optional(),
  data: z
    .string()
    .max(
      4 * Math.ceil(LIMITS.promiseValueBytes / 3),
      `is over the limit of ${LIMITS.promiseValueBytes / MIB} MiB`,
    )
    .optional(),
});
export type Payload = z.infer<typeof Payload>;

export const PromiseState = z.enum([
  "pending",
  "resolved",
  "rejected",
  "rejected_canceled",
  "rejected_timedout",
]);
export type PromiseState = z.infer<typeof PromiseState>;

/** Times are in milliseconds since 1970. */
export const PromiseRecord = z.object({
  id: z.string(),
  state: PromiseState,
  param: Payload,
  value: Payload,
  tags: z.record(z.string(), z.string()),
  timeoutAt: z.number(),
  createdAt: z.number(),
  settledAt: z.number().optional(),
});
export type PromiseRecord = z.infer<typeof PromiseRecord>;

/** It has its promise's id. Its version goes up each time it is acquired, which fences off whoever had it before. */
export const TaskRecord = z.object({
  id: z.string(),
  state: z.enum(["pending", "acquired", "suspended", "halted", "fulfilled"]),
  version: z.int(),
  resumes: z.union([z.array(z.string()), z.number(), z.boolean()]),
  pid: z.string().optional(),
  ttl: z.number().optional(),
});
export type TaskRecord = z.infer<typeof TaskRecord>;

const Time = z
  .number()
  .min(0)
  .transform((ms) => Math.min(Math.ceil(ms), Number.MAX_SAFE_INTEGER));
const byId = { id: PromiseId };
const held = { id: PromiseId, version: z.int() };
const pid = z.string().min(1).max(128);
const lease = {
  pid,
  ttl: z
    .int()
    .min(1)
    .max(2 ** 31),
};

function operation<Kind extends string, Shape extends z.ZodRawShape>(kind: Kind, data: Shape) {
  return z.object({ kind: z.literal(kind), data: z.object(data) });
}

const Create = operation("promise.create", {
  ...byId,
  timeoutAt: Time,
  param: Payload.default({}),
  tags: Texts.default({}).superRefine((tags, context) => {
    const rules = { [TAGS.target]: Address, [TAGS.origin]: PromiseId };
    for (const [tag, rule] of Object.entries(rules)) {
      const [issue] = rule.optional().safeParse(tags[tag]).error?.issues ?? [];
      if (issue) context.addIssue({ code: "custom", path: [tag], message: issue.message });
    }
  }),
});
const Settle = operation("promise.settle", {
  ...byId,
  state: PromiseState.extract(["resolved", "rejected", "rejected_canceled"]),
  value: Payload.default({}),
});
const Callback = operation("promise.register_callback", { awaited: PromiseId, awaiter: PromiseId });

/** The length is looked at first, so that a long list costs no more than its refusal. */
function listOf<Item extends z.ZodType>(item: Item) {
  const isShort = (list: unknown): boolean => !Array.isArray(list) || list.length <= LIMITS.promisesAwaited;
  return z.custom(isShort, `may name ${LIMITS.promisesAwaited} promises at once`).pipe(z.array(item));
}

export const Request = z.discriminatedUnion("kind", [
  operation("promise.get", byId),
  Create,
  Settle,
  Callback.refine(({ data }) => data.awaited !== data.awaiter, "a promise can't await itself"),
  operation("promise.register_listener", { awaited: PromiseId, address: Address }),
  operation("task.get", byId),
  operation("task.create", { ...lease, action: Create }).refine(
    ({ data }) => TAGS.target in data.action.data.tags,
    `the promise needs the tag ${TAGS.target}`,
  ),
  operation("task.acquire", { ...held, ...lease }),
  operation("task.release", held),
  operation("task.suspend", { ...held, actions: listOf(Callback) }).refine(
    ({ data: { id, actions } }) =>
      actions.length > 0 && actions.every(({ data }) => data.awaiter === id && data.awaited !== id),
    "the task must await some promises, and none that is its own",
  ),
  operation("task.halt", byId),
  operation("task.continue", byId),
  operation("task.fulfill", { ...held, action: Settle }).refine(
    ({ data }) => data.action.data.id === data.id,
    "the task must settle its own promise",
  ),
  operation("task.fence", { ...held, action: z.discriminatedUnion("kind", [Create, Settle]) }),
  operation("task.heartbeat", { pid, tasks: listOf(z.object(held)) }),
]);
export type Request = z.infer<typeof Request>;
export type DataOf<Kind extends Request["kind"]> = Extract<Request, { kind: Kind }>["data"];

/** An answer, without the head that pairs it with its request. */
export interface Answer {
  status: number;
  /** Why it was refused, if it was. */
  reason?: string;
  promise?: PromiseRecord;
  task?: TaskRecord;
  /** Promises that a replay would otherwise ask for one by one. */
  preload?: PromiseRecord[];
  /** What came of the action that a fence let through. */
  action?: Answer;
}

export const Message = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("execute"),
    data: z.object({ task: z.object({ id: z.string(), version: z.int() }) }),
  }),
  z.object({ kind: z.literal("unblock"), data: z.object({ promise: PromiseRecord }) }),
]);
export type Message = z.infer<typeof Message>;

export function isTimer({ tags }: Pick<PromiseRecord, "tags">): boolean {
  return tags[TAGS.timer] === "true";
}

/** What a pending promise becomes at its `timeoutAt`. */
export function stateAtTimeout(promise: Pick<PromiseRecord, "tags">): PromiseState {
  return isTimer(promise) ? "resolved" : "rejected_timedout";
}
