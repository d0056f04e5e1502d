/** The commands for durable functions. */
import { type Command, Option } from "commander";
import { addKeyCommands } from "./project-keys.ts";
import { environment, onProject } from "./shared.ts";

const durable = () => import("../commands/durable.ts");

export function addDurableCommands(program: Command): void {
  const run = program.command("durable").description("look after the runs of durable functions");
  const onRuns = (usage: string, description: string): Command =>
    onProject(run, usage, description).addOption(environment("the environment").default("development"));
  onRuns("list", "list runs, newest first")
    .addOption(
      new Option("--state <state>", "only these").choices([
        "pending",
        "resolved",
        "rejected",
        "canceled",
        "timed_out",
      ]),
    )
    .option("--name <name>", "only this durable function's")
    .option("-n, --limit <count>", "how many", "100")
    .option("--after <id>", "start after this one")
    .action(async (options) => (await durable()).list(options));
  onRuns("show <id>", "show a run's steps, with their wall and CPU time").action(async (id, options) =>
    (await durable()).show(id, options),
  );
  onRuns("start <name> <id> [json...]", "start a run with these arguments, unless its id is taken").action(
    async (name, id, args, options) => (await durable()).start(name, id, args, options),
  );
  onRuns("resolve <id>", "resolve a promise that a run waits for")
    .option("--value <json>", "what the run gets")
    .action(async (id, options) => (await durable()).settle("resolved", id, options));
  onRuns("reject <id>", "reject a promise that a run waits for")
    .option("--reason <text>", "the message of the error that the run gets")
    .addOption(new Option("--value <json>", "what it gets in place of an error").conflicts("reason"))
    .action(async (id, options) => (await durable()).settle("rejected", id, options));
  onRuns("cancel <id>", "cancel a run with all that it waits for, or one of its promises")
    .option("--reason <text>", "why")
    .action(async (id, options) => (await durable()).settle("canceled", id, options));
  addKeyCommands(run, "durable", "manage keys for Resonate's own clients and workers");
}
