import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { parseAs } from "../../model/problems.ts";
import { AuditEntry, Execution, ExecutionQuery } from "../../model/typed/execution.ts";
import { Client } from "../client.ts";
import { type ProjectOptions, projectPath } from "../project-option.ts";
import { duration, figure, hanging, oneLine, progress, report, table } from "../terminal.ts";

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

interface Paging {
  since?: string;
  limit: string;
  before?: string;
}

type Filters = Partial<
  Record<
    "env" | "function" | "source" | "status" | "endpoint" | "schedule" | "tenant" | "correlation",
    string
  >
>;

export async function list(options: ProjectOptions & Paging & Filters): Promise<void> {
  const { env: environment, function: fn, source, status, endpoint, schedule, tenant, correlation } = options;
  const filter = {
    environment,
    function: fn,
    source,
    status,
    endpoint,
    schedule,
    tenant,
    correlation_id: correlation,
  };
  const query = { ...filter, ...pageOf(options) };
  const found = await new Client(options).call(
    z.array(Execution),
    "GET",
    projectPath(options, "executions"),
    { query },
  );
  if (found.length === 0 && !options.json)
    return progress("No executions match. Typed calls and ticks have them");
  report(options, found, () =>
    table(
      ["ID", "STARTED", "ENV", "FUNCTION", "SOURCE", "STATUS", "WALL", "CPU"],
      found.map((it) => [
        it.id,
        it.started_at,
        it.environment,
        it.function,
        it.source,
        statusOf(it),
        ...timesOf(it),
      ]),
    ),
  );
  hintAtMore(found, query.limit);
}

export async function show(id: string, options: ProjectOptions): Promise<void> {
  const tree = await new Client(options).call(
    z.array(Execution),
    "GET",
    projectPath(options, "executions", id),
  );
  const children = Map.groupBy(tree, (it) =>
    tree.some((other) => other.id === it.parent_id) ? it.parent_id : null,
  );
  const branch = (parent: string | null, indent: string): string[][] =>
    (children.get(parent) ?? []).flatMap((it, i, siblings) => {
      const [fork, stem] =
        parent === null ? ["", ""] : i === siblings.length - 1 ? ["└ ", "  "] : ["├ ", "│ "];
      return [
        [indent + fork + it.function, statusOf(it), ...timesOf(it), it.runner ?? "-", it.id],
        ...branch(it.id, indent + stem),
      ];
    });
  report(options, tree, () => {
    const facts = tree.filter((it) => it.id === id).flatMap(factsOf);
    return `${table([], facts)}\n\n${table(["CALL", "STATUS", "WALL", "CPU", "RUNNER", "ID"], branch(null, ""))}`;
  });
}

export async function audit(options: ProjectOptions & Paging & { kind?: string }): Promise<void> {
  const query = { project: options.project, kind: options.kind, ...pageOf(options) };
  const found = await new Client(options).call(z.array(AuditEntry), "GET", ["audit"], { query });
  if (found.length === 0 && !options.json) return progress("No entries match");
  report(options, found, () =>
    table(
      ["TIME", "KIND", "PROJECT", "ACTOR", "ACTION", "DETAILS"],
      found.map((it) => [
        it.time,
        it.kind,
        it.project ?? "-",
        oneLine(it.actor),
        it.action,
        JSON.stringify(it.details),
      ]),
    ),
  );
  hintAtMore(found, query.limit);
}

export function summaryOf(execution: Execution): string {
  const [wall, cpu] = timesOf(execution);
  return `${execution.function} ${execution.status}: ${wall} wall, ${cpu} CPU; execution ${execution.id}`;
}

function factsOf(it: Execution): string[][] {
  const { type, subject, tenant } = it.caller;
  const facts = {
    function: `${it.function}, version ${it.version.slice(0, 12)}`,
    deployment: `${it.deployment ?? "none"} in ${it.environment}`,
    started: it.started_at,
    source: [it.source, it.endpoint ?? it.schedule ?? []].flat().join(", from "),
    caller: oneLine([type, subject ?? []].flat().join(" ")),
    tenant,
    correlation: it.correlation_id,
    error: it.error && hanging(`${it.error.code}: ${it.error.message}`),
    input: it.input,
    output: it.output && oneLine(it.output),
  };
  return Object.entries(facts).flatMap(([name, text]) => (text === null ? [] : [[name, text]]));
}

function statusOf({ status, error }: Execution): string {
  return error && status !== "cancelled" ? `${status} (${error.code})` : status;
}

function timesOf({ wall_ms, cpu_usec }: Execution): string[] {
  return [duration(wall_ms), cpu_usec === null ? "-" : `${figure(cpu_usec / 1000, 1)} ms`];
}

function pageOf({ since, limit, before }: Paging): {
  since: string | undefined;
  limit: number;
  before: string | undefined;
} {
  return {
    since: since && timeIn(since),
    limit: parseAs(ExecutionQuery.shape.limit, limit, "--limit"),
    before,
  };
}

function timeIn(text: string): string {
  const [, count, unit = ""] = /^(\d{1,6})([smhd])$/.exec(text) ?? [];
  const time = count
    ? Date.now() - Number(count) * (UNIT_MS[unit] ?? 0)
    : /^\d{4}-/.test(text)
      ? Date.parse(text)
      : Number.NaN;
  if (Number.isNaN(time))
    throw new LoamsError("VALIDATION_ERROR", "--since: must be such as 15m, 2h, 7d or 2026-01-31");
  return new Date(Math.max(0, time)).toISOString();
}

function hintAtMore(found: readonly { id: string }[], limit: number): void {
  if (found.length === limit) progress(`There may be more: --before ${found.at(-1)?.id}`);
}
