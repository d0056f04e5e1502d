/**
 * The `loams` command. `flags/` declares each command, and `commands/` has its code, which is loaded only when it runs.
 * All that is imported statically from here is paid for by every command, so it includes no package but commander.
 */
import "./chunk-lookup.ts";
import { Command } from "commander";
import { VERSION } from "../server/version.ts";
import { addAwsCommands } from "./flags/aws.ts";
import { addComponentCommands } from "./flags/components.ts";
import { addDurableCommands } from "./flags/durable.ts";
import { addEventCommands } from "./flags/events.ts";
import { addLoginCommands } from "./flags/login.ts";
import { addInitCommand, addProjectCommands } from "./flags/projects.ts";
import { addSecretCommands } from "./flags/secrets.ts";
import { addOperatorCommands, addServerCommands } from "./flags/server.ts";
import { addTenantCommands } from "./flags/tenants.ts";
import { addTypedCommands } from "./flags/typed.ts";
import { describe, progress } from "./terminal.ts";

const program = new Command("loams")
  .description("A serverless runtime that measures CPU time, not waiting time")
  .version(VERSION)
  .showHelpAfterError("(add --help for usage)");

// In the order of `--help`.
addInitCommand(program);
addServerCommands(program);
addProjectCommands(program);
addTypedCommands(program);
addEventCommands(program);
addDurableCommands(program);
addSecretCommands(program);
addComponentCommands(program);
addTenantCommands(program);
addAwsCommands(program);
addLoginCommands(program);
addOperatorCommands(program);

// What a server runs in the sandbox of a build.
program
  .command("confined-build <folder>", { hidden: true })
  .action(async (folder) => (await import("../builder/confined/inside.ts")).buildInside(folder));

// A reader such as `head` has had enough. A command goes on without it, so that no change is left half made.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

try {
  await program.parseAsync();
} catch (error) {
  progress(`error: ${describe(error)}`);
  process.exitCode = 1;
}
