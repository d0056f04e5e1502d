/** What the control API says of events. */
import { z } from "zod";
import { ResourceName } from "./grants.ts";
import { Environment, Name } from "./names.ts";
import { table } from "./problems.ts";

export const DeliveryId = z.string().regex(/^[0-9a-f]{20}$/, "must be an id that `loams events dead` shows");

export const SubscriptionFilter = z
  .object({ environment: Environment, function: Name, topic: ResourceName })
  .partial();
export type SubscriptionFilter = z.infer<typeof SubscriptionFilter>;

export const DeadLetterQuery = SubscriptionFilter.extend({
  after: DeliveryId.optional().describe("The last id of the page before"),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
});
export type DeadLetterQuery = z.infer<typeof DeadLetterQuery>;

export const DeadLetterChoice = table({
  id: DeliveryId.optional(),
  all: z.literal(true).optional().describe("All that the other keys match"),
  ...SubscriptionFilter.shape,
}).refine(({ id, all }) => (id === undefined) !== (all === undefined), "needs either an id or all");
export type DeadLetterChoice = z.infer<typeof DeadLetterChoice>;

export const DeadLetter = z.object({
  id: z.string().describe("Of the delivery. Ids sort in the order in which the events came"),
  environment: Environment,
  function: z.string(),
  topic: z.string(),
  event_id: z.string(),
  source: z.string(),
  type: z.string(),
  attempts: z.int(),
  error: z.string(),
  invocation_id: z.string().nullable().describe("Of the last attempt"),
  died_at: z.string(),
});
export type DeadLetter = z.infer<typeof DeadLetter>;

export const WholeDeadLetter = DeadLetter.extend({
  event: z.string().describe("The CloudEvent in structured mode. It is text so that no number is rounded"),
});

export const Replayed = z.object({
  replayed: z.int(),
  skipped: z.int().describe("Those whose subscription is gone, which stay dead letters"),
});
export const Deleted = z.object({ deleted: z.int() });

export const Backlog = z.object({
  environment: Environment,
  function: z.string(),
  topic: z.string(),
  subscribed: z.boolean().describe("Whether the active deployment has the subscription"),
  waiting: z.int(),
  delivering: z.int(),
  dead: z.int(),
  next_at: z.string().nullable().describe("When the first that waits is, or was, due"),
});
export type Backlog = z.infer<typeof Backlog>;

export const Published = z.object({ id: z.string(), subscriptions: z.int(), duplicate: z.boolean() });
