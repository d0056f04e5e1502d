/** The commands for daprd's components: secret stores, bindings and brokers. */
import type { Command } from "commander";
import type { ComponentKind } from "../../model/components.ts";
import { environment, inOrg } from "./shared.ts";

const components = () => import("../commands/components.ts");

/** Returns the commands that change something, which take further flags. */
function addCommandsOf(
  kind: ComponentKind,
  parent: Command,
  example: string,
): { add: Command; remove: Command } {
  const add = inOrg(parent, "add <name>", "add one, or replace the one of that name")
    .requiredOption("--type <type>", `Dapr's name for its type, such as ${example}`)
    .option("--set <key=value...>", "metadata that holds no credential")
    .option("--from <file>", 'metadata as YAML or JSON; "-" is stdin')
    .action(async (name, options) => (await components()).add(kind, name, options));
  inOrg(parent, "list", "list them, and whether each is ready").action(async (options) =>
    (await components()).list(kind, options),
  );
  const remove = inOrg(parent, "delete <name>", "delete one").action(async (name, options) =>
    (await components()).remove(kind, name, options),
  );
  return { add, remove };
}

export function addSecretStoreCommands(secret: Command): void {
  const stores = secret.command("store").description("manage the org's secret stores in daprd");
  const { add } = addCommandsOf("secret-store", stores, "hashicorp.vault");
  add.requiredOption("--allow <key...>", "the only keys that may be read");
  inOrg(stores, "allow <name> <key...>", "let more keys be read").action(async (name, allow, options) =>
    (await components()).changeKeys(name, { allow }, options),
  );
  inOrg(stores, "deny <name> <key...>", "let these keys be read no longer").action(
    async (name, deny, options) => (await components()).changeKeys(name, { deny }, options),
  );
}

export function addComponentCommands(program: Command): void {
  for (const [kind, description, example] of [
    ["binding", "manage input and output bindings", "http"],
    ["broker", "manage message brokers in daprd", "jetstream"],
  ] as const) {
    const { add, remove } = addCommandsOf(kind, program.command(kind).description(description), example);
    for (const it of [add, remove]) it.addOption(environment("the environment").default("development"));
  }

  const daprd = program.command("daprd").description("use a daprd of the org's own");
  inOrg(daprd, "attach <url>", "name it; its API token is read from stdin")
    .option("--app-id <id>", "its --app-id (default: loams)")
    .action(async (url, options) => (await components()).attach(url, options));
  for (const file of ["configuration", "subscriptions"] as const) {
    inOrg(daprd, file, `print its ${file} as YAML`).action(async (options) =>
      (await components()).print(file, options),
    );
  }
  inOrg(daprd, "detach", "forget it").action(async (options) => (await components()).detach(options));
}
