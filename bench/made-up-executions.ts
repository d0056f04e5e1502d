/** A busy project's executions. What is rare is also old, so that a search from the newest would find it last. */
import { sha256 } from "../model/digest.ts";
import { type Execution, firstIdAt, timeOf } from "../model/typed/execution.ts";

export const RARE = "rare";
/** Of the oldest third. */
export const OLD_CORRELATION = "import";
export const ROOT_OF_TREE = 10;

const START = Date.now() - 7 * 86_400_000;
const APART_MS = 100;
const RARE_ONES = 5;
const CHILDREN = 9;
const FUNCTIONS = 100;
const TENANTS = 1000;
const VALUE = JSON.stringify({ text: "x".repeat(60) });

export function idAt(i: number): string {
  return `${firstIdAt(START + i * APART_MS)}-7000-8000-000000000000`;
}

export function executionAt(i: number, count: number): Execution {
  const usual = usualAt(i, count);
  if (i < RARE_ONES) {
    const named = {
      function: RARE,
      endpoint: RARE,
      schedule: RARE,
      caller: { ...usual.caller, tenant: RARE },
    };
    return { ...usual, ...named, environment: "development", source: "test", status: "cancelled" };
  }
  if (i < ROOT_OF_TREE || i > ROOT_OF_TREE + CHILDREN) return usual;
  const root = idAt(ROOT_OF_TREE);
  const child = { source: "internal", parent_id: root, root_id: root } as const;
  return { ...usual, ...(i > ROOT_OF_TREE && child), correlation_id: root };
}

function usualAt(i: number, count: number): Execution {
  const id = idAt(i);
  const noise = sha256(id);
  const draw = (at: number, among: number): number => Number.parseInt(noise.slice(at, at + 6), 16) % among;
  const fn = draw(0, 3) === 0 ? 0 : draw(6, FUNCTIONS);
  const isTick = i % 8 === 0;
  const isFailed = draw(12, 50) === 0;
  const tenant = draw(18, 2) === 0 ? "large" : `t${draw(24, TENANTS)}`;
  const given = i < count / 3 ? OLD_CORRELATION : draw(30, 2) === 0 ? noise.slice(32) : id;
  return {
    id,
    started_at: timeOf(id),
    parent_id: null,
    root_id: id,
    correlation_id: isTick ? id : given,
    environment: "production",
    function: `f${fn}`,
    version: noise,
    deployment: "dep_0123456789abcdef",
    source: isTick ? "cron" : "http",
    endpoint: isTick ? null : `api${fn % 4}`,
    schedule: isTick ? "nightly" : null,
    caller: { type: "api_key", subject: "KEY", tenant: isTick ? null : tenant },
    status: isFailed ? "failed" : "succeeded",
    error: isFailed ? { code: "FUNCTION_ERROR", message: "It threw" } : null,
    runner: "supervisor",
    wall_ms: 5,
    cpu_usec: 800,
    input: VALUE,
    output: VALUE,
  };
}
