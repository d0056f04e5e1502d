import { z } from "zod";
import { Run, RunQuery, type Settlement, Standing, type Step, WholeRun } from "../../model/durable-api.ts";
import { LoamsError } from "../../model/errors.ts";
import { parseAs } from "../../model/problems.ts";
import { Client } from "../client.ts";
import { type ProjectOptions, projectPath } from "../project-option.ts";
import { duration, figure, oneLine, progress, report, table } from "../terminal.ts";

const VALUE_LENGTH = 60;

type Options = ProjectOptions & { env: string };

export async function list(
  options: Options & { state?: string; name?: string; limit: string; after?: string },
): Promise<void> {
  const { env: environment, state, name, after } = options;
  const limit = parseAs(RunQuery.shape.limit, options.limit, "--limit");
  const runs = await new Client(options).call(z.array(Run), "GET", projectPath(options, "durable", "runs"), {
    query: { environment, state, name, after, limit },
  });
  if (runs.length === 0 && !options.json) return progress(`No runs match in ${environment}`);
  report(options, runs, () =>
    table(
      ["ID", "FUNCTION", "STATE", "STARTED", "WALL", "CPU", "REPLAYS"],
      runs.map((run) => [
        oneLine(run.id),
        oneLine(run.name ?? "-"),
        stateOf(run),
        run.created_at,
        ...timesOf(run),
        run.replays,
      ]),
    ),
  );
  if (runs.length === limit) progress(`There may be more: --after ${oneLine(runs.at(-1)?.id ?? "")}`);
}

export async function show(id: string, options: Options): Promise<void> {
  const run = await new Client(options).call(WholeRun, "GET", projectPath(options, "durable", "run"), {
    query: { environment: options.env, id },
  });
  const [wall, cpu] = timesOf(run);
  const facts = [
    ["run", oneLine(run.id)],
    ["state", stateOf(run)],
    ["deployment", run.deployment ?? "-"],
    ["started", run.created_at],
    ["time", `${wall} wall, ${cpu} CPU in ${run.replays} ${run.replays === 1 ? "replay" : "replays"}`],
    ...(run.failure === null ? [] : [["last failure", oneLine(run.failure)]]),
  ];
  const steps = run.steps.map((step) => [
    oneLine(step.id),
    step.kind,
    oneLine(step.name ?? "-"),
    step.state,
    ...timesOf(step),
    remarkOf(step),
  ]);
  report(
    options,
    run,
    () => `${table([], facts)}\n\n${table(["ID", "KIND", "NAME", "STATE", "WALL", "CPU", "RESULT"], steps)}`,
  );
  if (run.has_more_steps) progress("Earlier steps are left out");
}

export async function start(name: string, id: string, args: string[], options: Options): Promise<void> {
  const body = { name, id, args: args.map((text) => jsonIn(text, `The argument ${oneLine(text)}`)) };
  await post("runs", body, options);
}

export async function settle(
  state: Settlement["state"],
  id: string,
  options: Options & { value?: string; reason?: string },
): Promise<void> {
  const value = options.value === undefined ? options.reason : jsonIn(options.value, "--value");
  await post("settlements", { id, state, value }, options);
}

async function post(path: string, body: object, options: Options): Promise<void> {
  const standing = await new Client(options).call(Standing, "POST", projectPath(options, "durable", path), {
    query: { environment: options.env },
    body,
  });
  report(options, standing, ({ id, state }) => `${oneLine(id)} is ${state.replace("_", " ")}`);
}

function jsonIn(text: string, subject: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new LoamsError("VALIDATION_ERROR", `${subject} is not JSON; text needs its quotes, as in '"yes"'`);
  }
}

function stateOf({ state, failure }: Run): string {
  return state === "pending" && failure !== null ? "pending (failing)" : state;
}

function timesOf({ wall_ms, cpu_usec }: Run | Step): string[] {
  return [duration(wall_ms), `${figure(cpu_usec / 1000, 1)} ms`];
}

function remarkOf({ kind, state, value, timeout_at }: Step): string {
  if (state === "pending") return kind === "sleep" || kind === "promise" ? `until ${timeout_at}` : "";
  const text = JSON.stringify(value) ?? "";
  return text.length > VALUE_LENGTH ? `${text.slice(0, VALUE_LENGTH - 1)}…` : text;
}
