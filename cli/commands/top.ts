import { z } from "zod";
import { FunctionActivity } from "../../model/api.ts";
import { MIB } from "../../model/limits.ts";
import { Client } from "../client.ts";
import { impliedProject, type ProjectOptions } from "../project-option.ts";
import { figure, report, table } from "../terminal.ts";

const HEADS = [
  "FUNCTION",
  "ENVIRONMENT",
  "CALLS",
  "ERRORS",
  "IN FLIGHT",
  "CPU MS",
  "WALL MS",
  "STARTS",
  "MEMORY MB",
];

export async function top(options: ProjectOptions): Promise<void> {
  const query = { project: impliedProject(options) };
  const activity = await new Client(options).call(z.array(FunctionActivity), "GET", ["activity"], { query });
  report(
    options,
    activity.toSorted((a, b) => b.cpu_ms - a.cpu_ms),
    (all) => table(HEADS, all.map(rowOf)),
  );
}

function rowOf(it: FunctionActivity): string[] {
  return [
    `${it.project}/${it.function}`,
    it.environment,
    ...[it.calls, it.errors, it.in_flight].map((count) => figure(count)),
    figure(it.cpu_ms, 1),
    figure(it.wall_ms),
    figure(it.cold_starts),
    it.instances > 0 ? figure(it.resident_bytes / MIB, 1) : "-",
  ];
}
