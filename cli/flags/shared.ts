/** The flags that many commands share. */
import { type Command, type CommandOptions, Option } from "commander";

export function reporting(
  parent: Command,
  usage: string,
  description: string,
  options?: CommandOptions,
): Command {
  return parent.command(usage, options).description(description).option("--json", "print the result as JSON");
}

export function inOrg(...given: Parameters<typeof reporting>): Command {
  return reporting(...given).option("--org <org>", "the org to act in (default: the token's own)");
}

export function onProject(...given: Parameters<typeof reporting>): Command {
  return inOrg(...given).option("--project <project>", "(default: the one in this folder)");
}

export function environment(description: string): Option {
  return new Option("--env <environment>", description).choices(["development", "production"]);
}
