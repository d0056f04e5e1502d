import { z } from "zod";
import { Grants } from "./grants.ts";
import { LIMITS } from "./limits.ts";
import { EnvName, Name } from "./names.ts";
import { NetworkRule } from "./network.ts";
import { table, tables } from "./problems.ts";
import { Worker } from "./workers/worker.ts";

export const DAY_MS = 86_400_000;

/** `wasi-http` is what a manifest's `fetch` becomes when its entry is a Wasm component. */
export const Contract = z.enum(["fetch", "http-port", "static", "wasi-http"]);
export type Contract = z.infer<typeof Contract>;

/** The label that tells an isolate from a whole process in metrics and on pods. */
export const TIER: Record<Contract, string> = {
  fetch: "T0",
  "wasi-http": "T1",
  "http-port": "T2",
  static: "static",
};

export const LIMIT_FIELDS = {
  cpu_ms: z.int().min(1).max(DAY_MS).describe("CPU time that one call may use"),
  wall_ms: z.int().min(1).max(DAY_MS).describe("Time that one call may take, waitUntil work included"),
  memory_mb: z.int().min(32).max(65_536).describe("Memory of one instance"),
  concurrency: z.int().min(1).max(1_000_000).describe("Calls at once on one node"),
  fuel: z
    .int()
    .min(1)
    .optional()
    .describe("Fuel that one call of a Wasm component may burn; by default, any"),
};

export const Limits = table(LIMIT_FIELDS);
export type Limits = z.infer<typeof Limits>;

export const DEFAULT_LIMITS: Limits = { cpu_ms: 30_000, wall_ms: 300_000, memory_mb: 512, concurrency: 1000 };

export const Network = table({
  allow: z.array(NetworkRule).max(LIMITS.networkRules).describe("What the function may reach"),
});

export const Vars = tables(
  EnvName,
  z
    .string()
    .max(LIMITS.varLength)
    .refine((text) => !text.includes("\0"), "must not hold a NUL character"),
  LIMITS.varsPerFunction,
);

export const DEFAULT_LAMBDA_MEMORY_MB = 1024;

export const LambdaSettings = table({
  memory_mb: z
    .int()
    .min(128)
    .max(10_240)
    .describe("Memory on Lambda, which also buys CPU: one vCPU at 1,769"),
});

export const KnativeSettings = table({
  min_instances: z
    .int()
    .min(0)
    .max(1000)
    .describe("Pods that stay while the revision is served; the default is 0"),
  max_instances: z.int().min(1).max(1000).describe("The most pods"),
  concurrency: z.int().min(1).max(1000).describe("Calls at once in one pod"),
  widen_hosts: z
    .boolean()
    .describe(
      "Lets a host name in network.allow stand for any public address, as a cluster can't match names",
    ),
}).partial();

/** How a function runs in one environment, with defaults and overrides resolved. */
export const Settings = table({
  runner: Name,
  burst: Name.optional(),
  limits: Limits,
  network: Network,
  vars: Vars,
  lambda: LambdaSettings.optional(),
  knative: KnativeSettings.optional(),
  /** Whether calls from functions, and events, come through Dapr's gRPC `AppCallback`. */
  app_callback: z.literal(true).optional(),
  /** The names that its `durable` module exports. */
  durable: z
    .array(z.string().min(1).max(LIMITS.durableNameLength))
    .min(1)
    .max(LIMITS.durableExports)
    .optional(),
  /** Only a function that is packed with others has it, so that it is no part of the others' ids. */
  isolation: z.literal("tenant").optional(),
  worker: Worker.optional(),
  ...Grants.shape,
});
export type Settings = z.infer<typeof Settings>;
