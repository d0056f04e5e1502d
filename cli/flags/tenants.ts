/** The commands for orgs, their tokens, and the keys that sign sandbox tokens. */
import { type Command, Option } from "commander";
import { inOrg, reporting } from "./shared.ts";

const tenants = () => import("../commands/tenants.ts");
const sandboxKeys = () => import("../commands/sandbox-keys.ts");

function withPolicy(command: Command): Command {
  return command
    .option("--concurrency <calls>", "calls at once")
    .option("--rate <calls>", "calls a second")
    .option("--memory-mb <mb>", "the highest memory_mb that a function may ask for")
    .option("--storage-mb <mb>", "the size of all its artifacts")
    .option("--data-mb <mb>", "the size of all that its functions store")
    .option(
      "--egress <rules>",
      'where functions may connect, with commas: "*" is any public host, "" is none',
    )
    .option("--hosts <hosts>", "host names that its functions may claim, with commas")
    .option("--burst-concurrency <calls>", "calls at once on burst runners")
    .option("--burst-gb-seconds <amount>", "what its burst calls may use in a day");
}

export function addTenantCommands(program: Command): void {
  const org = program.command("org").description("manage tenants");
  withPolicy(reporting(org, "create <name>", "create an org")).action(async (name, options) =>
    (await tenants()).createOrg(name, options),
  );
  reporting(org, "list", "list orgs with their policies").action(async (options) =>
    (await tenants()).listOrgs(options),
  );
  withPolicy(reporting(org, "update <name>", "change an org's quotas, egress policy or hosts")).action(
    async (name, options) => (await tenants()).updateOrg(name, options),
  );
  reporting(org, "suspend <name>", "refuse an org's calls and tokens").action(async (name, options) =>
    (await tenants()).updateOrg(name, options, true),
  );
  reporting(org, "resume <name>", "end a suspension").action(async (name, options) =>
    (await tenants()).updateOrg(name, options, false),
  );

  const token = program.command("token").description("manage tokens for the control API");
  inOrg(token, "create", "create a token, which is shown once")
    .addOption(
      new Option("--role <role>").choices(["viewer", "developer", "admin", "operator"]).makeOptionMandatory(),
    )
    .option("--label <text>", "what it is for")
    .action(async (options) => (await tenants()).createToken(options));
  inOrg(token, "list", "list an org's tokens").action(async (options) =>
    (await tenants()).listTokens(options),
  );
  inOrg(token, "revoke <id>", "revoke a token").action(async (id, options) =>
    (await tenants()).revokeToken(id, options),
  );

  const sandboxKey = program.command("sandbox-key").description("manage the keys that sign sandbox tokens");
  reporting(sandboxKey, "list", "list the keys in use").action(async (options) =>
    (await sandboxKeys()).list(options),
  );
  reporting(sandboxKey, "rotate", "sign with a new key; old ones verify until their tokens have expired")
    .option("--drop-old", "refuse every token so far, at once")
    .action(async (options) => (await sandboxKeys()).rotate(options));
}
