/** The commands that make a project, deploy it and watch it. */
import type { Command } from "commander";
import { environment, inOrg, onProject, reporting } from "./shared.ts";

const deployments = () => import("../commands/deployments.ts");

export function addInitCommand(program: Command): void {
  reporting(program, "init [dir]", "make a working project")
    .option(
      "--template <name>",
      "agent, hello, support, events, durable, burst, site, express or django",
      "agent",
    )
    .action(async (dir, options) => (await import("../commands/init.ts")).init(dir, options));
}

export function addProjectCommands(program: Command): void {
  inOrg(program, "deploy [dir]", "build, upload and activate in development")
    .option("--force", "upload even the artifacts that the server has")
    .option("--discard-edits", "drop the console's edits that `loams pull` has not merged")
    .action(async (dir, options) => (await import("../commands/deploy.ts")).deploy(dir, options));
  onProject(program, "release", "point production at development's deployment").action(async (options) =>
    (await deployments()).release(options),
  );
  onProject(program, "rollback", "go back to an earlier deployment")
    .addOption(environment("the environment").default("production"))
    .option("--to <id>", "the deployment (default: the previous one)")
    .action(async (options) => (await deployments()).rollback(options));
  onProject(
    program,
    "deployments [id]",
    "list a project's deployments, or show one with its build log",
  ).action(async (id, options) => (await deployments()).show(id, options));
  inOrg(program, "projects", "list projects").action(async (options) =>
    (await deployments()).projects(options),
  );
  onProject(program, "delete", "delete a project with its deployments, logs, secrets and stored data")
    .option("-y, --yes", "do not ask, even on a terminal")
    .action(async (options) => (await deployments()).remove(options));
  onProject(program, "logs", "show what functions have logged")
    .option("-f, --follow", "keep showing new lines; with --json, one document a line")
    .addOption(environment("only this environment"))
    .option("--function <name>", "only this function")
    .option("--invocation <id>", "only this call, by its x-loams-invocation-id")
    .option("-n, --limit <lines>", "how many of the newest lines", "1000")
    .action(async (options) => (await import("../commands/logs.ts")).logs(options));
  onProject(program, "top", "show calls, CPU time, memory and burst by function").action(async (options) =>
    (await import("../commands/top.ts")).top(options),
  );
}
