/** The commands for typed functions. */
import { type Command, Option } from "commander";
import { environment, inOrg, onProject } from "./shared.ts";

const functions = () => import("../commands/functions.ts");
const executions = () => import("../commands/executions.ts");
const schedules = () => import("../commands/schedules.ts");
const queries = () => import("../commands/queries.ts");

function paged(command: Command): Command {
  return command
    .option("--since <time>", "only from this time on, such as 15m, 2h, 7d or 2026-01-31")
    .option("-n, --limit <count>", "how many of the newest", "100")
    .option("--before <id>", "start below this one");
}

export function addTypedCommands(program: Command): void {
  inOrg(
    program,
    "save [dir]",
    "build the typed functions and keep their versions, but deploy nothing",
  ).action(async (dir, options) => (await functions()).save(dir, options));
  onProject(program, "pull [dir]", "merge the console's edits into the folder").action(async (dir, options) =>
    (await import("../commands/pull.ts")).pull(dir, options),
  );
  onProject(program, "versions [function]", "list the saved versions of typed functions").action(
    async (name, options) => (await functions()).versions(name, options),
  );
  onProject(
    program,
    "invoke <function>",
    "test a typed function's latest saved version, apart from live traffic",
  )
    .option("--input <json>", '"-" is stdin (default: {})')
    .option("--number <number>", "an earlier version, as `loams versions` numbers them")
    .option("--endpoint <name>", "as a caller of this development endpoint's first policy")
    .option("--permissions <names>", "the caller's, with commas (default: all)")
    .option("--tenant <tenant>", "the caller tenant")
    .addHelpText("after", "\nWithout --project or --number, the project in this folder is saved first.")
    .action(async (name, options) => (await functions()).invoke(name, options));

  paged(onProject(program, "executions [id]", "list typed calls and ticks, or show one with its call tree"))
    .addOption(environment("only this environment"))
    .option("--function <name>", "only this function")
    .addOption(
      new Option("--source <source>", "only these").choices(["http", "mcp", "cron", "test", "internal"]),
    )
    .addOption(
      new Option("--status <status>", "only these").choices(["succeeded", "failed", "refused", "cancelled"]),
    )
    .option("--endpoint <name>", "only those that began at this endpoint")
    .option("--schedule <name>", "only those that began with this schedule")
    .option("--tenant <tenant>", "only this caller tenant's")
    .option("--correlation <id>", "only those with this x-correlation-id")
    .action(async (id, options) =>
      id === undefined ? (await executions()).list(options) : (await executions()).show(id, options),
    );
  paged(inOrg(program, "audit", "show the org's audit log, newest first"))
    .option("--project <project>", "only this project's entries")
    .addOption(new Option("--kind <kind>", "only these").choices(["control", "call", "function"]))
    .action(async (options) => (await executions()).audit(options));

  const schedule = program
    .command("schedules")
    .description("list schedules, see their ticks, and run one now");
  onProject(schedule, "list", "list them, with their next and last ticks (the default)", { isDefault: true })
    .addOption(environment("only this environment"))
    .action(async (options) => (await schedules()).list(options));
  onProject(schedule, "show <name>", "list one's latest ticks")
    .addOption(environment("only this environment"))
    .action(async (name, options) => (await schedules()).show(name, options));
  onProject(schedule, "run <name>", "run one now, and wait for its end")
    .addOption(environment("the environment").default("development"))
    .action(async (name, options) => (await schedules()).run(name, options));

  const query = program.command("query").description("review named PostgreSQL queries");
  onProject(query, "list", "list those that are saved, deployed or approved").action(async (options) =>
    (await queries()).list(options),
  );
  onProject(query, "show <name>", "print one, with the command that approves it").action(
    async (name, options) => (await queries()).show(name, options),
  );
  onProject(query, "approve <digest>", "let that very text run").action(async (digest, options) =>
    (await queries()).decide("POST", digest, options),
  );
  onProject(query, "revoke <digest>", "let it run no longer").action(async (digest, options) =>
    (await queries()).decide("DELETE", digest, options),
  );
}
