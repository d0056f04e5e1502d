/** The `key` command under `events` and under `durable`. */
import type { Command } from "commander";
import { environment, onProject } from "./shared.ts";

const projectKeys = () => import("../commands/project-keys.ts");

/** Returns the command that creates one. */
export function addKeyCommands(
  parent: Command,
  purpose: "publish" | "durable",
  description: string,
): Command {
  const key = parent.command("key").description(description);
  const create = onProject(key, "create", "create a key, which is shown once")
    .addOption(environment("the environment").default("development"))
    .option("--label <text>", "what it is for")
    .action(async (options) => (await projectKeys()).create(purpose, options));
  onProject(key, "list", "list a project's keys").action(async (options) =>
    (await projectKeys()).list(purpose, options),
  );
  onProject(key, "revoke <id>", "revoke a key").action(async (id, options) =>
    (await projectKeys()).revoke(purpose, id, options),
  );
  return create;
}
