import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { unknown } from "../../model/problems.ts";
import { Execution } from "../../model/typed/execution.ts";
import { ScheduleStatus, type Tick } from "../../model/typed/schedule.ts";
import { Client } from "../client.ts";
import { type ProjectOptions, projectPath } from "../project-option.ts";
import { oneLine, progress, report, table } from "../terminal.ts";
import { summaryOf } from "./executions.ts";

type Options = ProjectOptions & { env?: string };

export async function list(options: Options): Promise<void> {
  const all = await statuses(options);
  if (all.length === 0 && !options.json) return progress("No active deployment has a schedule");
  report(options, all, () =>
    table(
      ["SCHEDULE", "ENV", "FUNCTION", "CRON", "NEXT", "LAST", "FAILED"],
      all.map(({ name, environment, function: fn, cron, timezone, next_at, failed, ticks: [last] }) => [
        ...[name, environment, fn, `${cron} (${timezone})`, next_at ?? "(not here)"],
        last ? `${stateOf(last)} ${last.due_at}` : "-",
        failed,
      ]),
    ),
  );
}

export async function show(name: string, options: Options): Promise<void> {
  const all = await statuses(options);
  const its = all.filter((it) => it.name === name);
  if (its.length === 0)
    throw new LoamsError(
      "NOT_FOUND",
      `${name}: ${unknown("schedule", name, [...new Set(all.map((it) => it.name))])}`,
    );
  const rows = its.flatMap(({ environment, ticks }) =>
    ticks.map((tick) => [
      tick.due_at,
      environment,
      stateOf(tick),
      tick.execution_id ?? "-",
      oneLine(tick.error ?? ""),
    ]),
  );
  if (rows.length === 0 && !options.json) return progress(`${name} has not ticked yet`);
  report(options, its, () => table(["DUE", "ENV", "STATE", "EXECUTION", "ERROR"], rows));
}

export async function run(name: string, options: Options): Promise<void> {
  const path = projectPath(options, "schedules", name, "ticks");
  const execution = await new Client(options).call(Execution, "POST", path, {
    query: { environment: options.env },
    isRollout: true,
  });
  report(options, execution, summaryOf);
  if (execution.error) throw new Error(`${execution.error.code}: ${execution.error.message}`);
}

function statuses(options: Options): Promise<ScheduleStatus[]> {
  const query = { environment: options.env };
  return new Client(options).call(z.array(ScheduleStatus), "GET", projectPath(options, "schedules"), {
    query,
  });
}

function stateOf({ state, count, manual }: Tick): string {
  return `${state}${count > 1 ? ` ×${count}` : ""}${manual ? " (by hand)" : ""}`;
}
