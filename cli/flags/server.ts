/** The commands that run a server, or look after one. */
import { type Command, Option } from "commander";
import { inOrg, reporting } from "./shared.ts";

const backups = () => import("../commands/backup.ts");

function onData(command: Command): Command {
  return command
    .option("--data <dir>", "where everything is stored")
    .option("--config <file>", "settings in TOML");
}

function withBackEnds(command: Command): Command {
  return command
    .option("--database <url>", "PostgreSQL, in place of SQLite in the data folder")
    .option("--objects <url>", "an S3 bucket, in place of files in the data folder")
    .option("--redis <url>", "Redis or Valkey, for the cache and for waking workers")
    .option("--secrets-key <file>", "the key for secrets (default: secrets.key in the data folder)");
}

function listening(program: Command, usage: string, description: string): Command {
  return onData(program.command(usage).description(description))
    .option("--host <host>", "the public listener's address (default: 127.0.0.1)")
    .option("--port <port>", "the public listener's port; 0 picks a free one (default: 8787)")
    .option("--tls-cert <file>", "the public listener's certificate chain, in PEM")
    .option("--tls-key <file>", "its key")
    .option("--admin-host <host>", "the control API's address (default: 127.0.0.1)")
    .option("--admin-port <port>", "the control API's port (default: 8788)")
    .option("--services-port <port>", "the port that remote runners call back on (default: 8789)")
    .option("--services-host <host>", "that port's address (default: 127.0.0.1)")
    .option("--services-url <url>", "where remote runners reach that port")
    .option("--meter-socket <path>", "where the usage consumer listens")
    .addOption(
      new Option(
        "--lambda <where>",
        "local is a Lambda on this machine, with no sandbox (default: aws)",
      ).choices(["aws", "local"]),
    )
    .addOption(new Option("--sandbox <kind>", "(default: bubblewrap)").choices(["bubblewrap", "runsc"]));
}

export function addServerCommands(program: Command): void {
  listening(
    program,
    "dev [dir]",
    "serve a project, rebuild it on save, and show each call's wall and CPU time",
  ).action(async (dir, options) => (await import("../commands/dev.ts")).dev(dir, options));
  withBackEnds(listening(program, "serve", "run the server"))
    .addOption(
      new Option("--role <role>", "its part in a cluster (default: all three)").choices([
        "gateway",
        "node",
        "worker",
      ]),
    )
    .option(
      "--allow-unsandboxed",
      "offer the process runner and the local Lambda, and start even without a sandbox",
    )
    .action(async (options) => (await import("../commands/serve.ts")).serve(options));
}

export function addOperatorCommands(program: Command): void {
  reporting(program, "members", "list a cluster's gateways, nodes and workers").action(async (options) =>
    (await import("../commands/cluster.ts")).members(options),
  );

  reporting(
    program.command("meter").description("read usage records"),
    "tail",
    "consume the meter socket: a JSON line for each call",
  )
    .requiredOption("--socket <path>", "where to listen")
    .option("--out <file>", "append to this file, which also keeps out duplicates across restarts")
    .action(async (options) => (await import("../commands/meter.ts")).tail(options));

  reporting(
    program.command("wasm").description("run Wasm components"),
    "setup",
    "build the Wasm host with cargo, unless this release's is there",
  )
    .option("--out <file>", "where to put it, for a server's wasm_host (default: the user's cache)")
    .action(async (options) => (await import("../commands/wasm.ts")).setup(options));

  reporting(program, "backup", "save everything that a running server has stored")
    .requiredOption("--out <file>", "the file to write")
    .action(async (options) => (await backups()).backup(options));
  withBackEnds(onData(reporting(program, "restore <file>", "fill a new installation from a backup"))).action(
    async (file, options) => (await backups()).restore(file, options),
  );
  inOrg(
    program,
    "doctor",
    "show what this machine and the attached AWS accounts offer, and how to get what is missing",
  ).action(async (options) => (await import("../commands/doctor.ts")).doctor(options));
}
