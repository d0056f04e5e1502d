/** The commands for events. */
import type { Command } from "commander";
import { addKeyCommands } from "./project-keys.ts";
import { environment, onProject } from "./shared.ts";

const events = () => import("../commands/events.ts");

export function addEventCommands(program: Command): void {
  const event = program
    .command("events")
    .description("publish events, and look after backlogs and dead letters");
  const onEvents = (usage: string, description: string): Command =>
    onProject(event, usage, description)
      .addOption(environment("only this environment"))
      .option("--function <name>", "only this function")
      .option("--topic <topic>", "only this topic");
  onEvents("subscriptions", "list subscriptions with their backlogs").action(async (options) =>
    (await events()).list(options),
  );
  onProject(event, "publish <topic> [data]", 'publish an event; data of "-" is read from stdin')
    .addOption(environment("the environment").default("development"))
    .option("--content-type <type>", "the data's type", "application/json")
    .option("--id <id>", "(default: a random one)")
    .option("--source <source>", "(default: loams:control)")
    .option("--type <type>", "(default: dev.loams.event)")
    .option("--subject <subject>")
    .action(async (topic, data, options) => (await events()).publish(topic, data, options));
  onEvents("dead [id]", "list dead letters, or show one with its event")
    .option("-n, --limit <count>", "how many of the oldest", "100")
    .option("--after <id>", "start after this one")
    .action(async (id, options) => (await events()).dead(id, options));
  onEvents("replay [id]", "deliver a dead letter again")
    .option("--all", "all that the other flags match")
    .action(async (id, options) => (await events()).replay(id, options));
  onEvents("delete [id]", "delete a dead letter")
    .option("--all", "all that the other flags match")
    .action(async (id, options) => (await events()).remove(id, options));
  addKeyCommands(event, "publish", "manage keys that post events from outside").option(
    "--topics <topics>",
    "only these, with commas",
  );
}
