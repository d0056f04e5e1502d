import { z } from "zod";
import { bounded } from "../json.ts";
import { LIMITS } from "../limits.ts";
import { Environment, Name } from "../names.ts";
import { table } from "../problems.ts";
import { cronProblem, isTimeZone } from "./cron.ts";
import { Granted, Tenant } from "./permissions.ts";

const Cron = z.string().max(256, { abort: true });

export const CloudflareCron = Cron.superRefine((cron, context) => {
  const message = cronProblem(cron, "cloudflare");
  if (message) context.addIssue({ code: "custom", message });
});

export const Schedule = table({
  function: Name.describe("A typed function, or a fetch function with a scheduled() method"),
  cron: Cron.describe("Minute, hour, day, month and weekday"),
  dialect: z.literal("cloudflare").optional().describe("Counts weekdays from 1 for Sunday"),
  timezone: z
    .string()
    .max(64)
    .refine(isTimeZone, 'must be an IANA time zone, such as "Europe/Berlin"')
    .default("UTC"),
  input: bounded(z.unknown(), LIMITS.scheduleInputBytes).optional().describe("By default {}"),
  permissions: Granted.default([]).describe("What each tick's call has"),
  tenant: Tenant.optional().describe("The caller tenant that it acts as"),
  environments: z.array(Environment).max(2).default(["production"]).describe("Where it ticks"),
}).superRefine(
  ({ cron, dialect }, context) => {
    const message = cronProblem(cron, dialect);
    if (message) context.addIssue({ code: "custom", path: ["cron"], message });
  },
  // Also when another key is wrong, so that all problems show at once.
  { when: ({ value }) => Cron.safeParse(Object(value).cron).success },
);
export type Schedule = z.infer<typeof Schedule>;

export const TickState = z.enum(["running", "succeeded", "failed", "interrupted", "skipped", "missed"]);
export type TickState = z.infer<typeof TickState>;

export const Tick = z.object({
  due_at: z.string(),
  manual: z.boolean().describe("Whether someone asked for it, apart from the rule"),
  state: TickState,
  count: z.int().describe("How many ticks from `due_at` on it stands for. Only missed ones share a row"),
  deployment: z.string(),
  execution_id: z.string().nullable(),
  error: z.string().nullable(),
});
export type Tick = z.infer<typeof Tick>;

export const ScheduleStatus = z.object({
  name: Name,
  environment: Environment,
  function: Name,
  cron: z.string(),
  timezone: z.string(),
  next_at: z.string().nullable().describe("Null in an environment where it does not tick"),
  failed: z.int().describe("How many of its kept ticks failed or were interrupted"),
  ticks: z.array(Tick).describe("The newest first"),
});
export type ScheduleStatus = z.infer<typeof ScheduleStatus>;
