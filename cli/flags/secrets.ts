/** The commands for secrets. */
import type { Command } from "commander";
import { addSecretStoreCommands } from "./components.ts";
import { environment, onProject, reporting } from "./shared.ts";

const secrets = () => import("../commands/secrets.ts");

export function addSecretCommands(program: Command): void {
  const secret = program.command("secret").description("manage secrets and their stores");
  onProject(secret, "set <name>", "set a secret to what is on stdin, or link it to a key in a store")
    .addOption(environment("the environment").default("development"))
    .option("--store <store>", "aws, or a store that the org has added (default: the built-in one)")
    .option("--key <key>", "link to what the store has under this key, and read no value")
    .action(async (name, options) => (await secrets()).set(name, options));
  onProject(secret, "list", "list a project's secrets, without their values")
    .addOption(environment("only this environment"))
    .action(async (options) => (await secrets()).list(options));
  onProject(secret, "delete <name>", "delete a secret")
    .addOption(environment("the environment").default("development"))
    .option("--force", "even if a served function declares it")
    .action(async (name, options) => (await secrets()).remove(name, options));
  reporting(secret, "rotate-key", "as the operator, replace the key that stored secrets are encrypted with")
    .option("--lost", "go on without the former key; what it encrypted must be set again")
    .action(async (options) => (await secrets()).rotateKey(options));
  addSecretStoreCommands(secret);
}
