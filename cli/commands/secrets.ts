import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { type Environment, EnvName } from "../../model/names.ts";
import { parseAs } from "../../model/problems.ts";
import { AWS_STORE, KeyRotated, SecretChanged, SecretInfo } from "../../model/secrets.ts";
import { OWN } from "../../model/services-protocol.ts";
import { Client } from "../client.ts";
import { type ProjectOptions, projectOf } from "../project-option.ts";
import { readValue } from "../secret-input.ts";
import { progress, type Reporting, report, table } from "../terminal.ts";

type InEnvironment = ProjectOptions & { env?: Environment };

export async function set(
  name: string,
  options: InEnvironment & { store?: string; key?: string },
): Promise<void> {
  const { store = OWN.secrets, key, env: environment } = options;
  const path = pathOf(name, options);
  const client = new Client(options);
  const takesValue = key === undefined && (store === OWN.secrets || store === AWS_STORE);
  const body = { store, key, value: takesValue ? await readValue(name) : undefined };
  const secret = await client.call(SecretChanged, "POST", path, { query: { environment }, body });
  const where = store === OWN.secrets ? "" : `, as ${secret.key} in the store "${store}"`;
  tell(options, secret, `${takesValue ? "Set" : "Linked"} ${name} for ${path[1]} in ${environment}${where}`);
}

export async function list(options: InEnvironment): Promise<void> {
  const path = ["projects", projectOf(options), "secrets"];
  const query = { environment: options.env };
  report(options, await new Client(options).call(z.array(SecretInfo), "GET", path, { query }), (secrets) =>
    table(
      ["NAME", "ENVIRONMENT", "STORE", "KEY", "SET"],
      secrets.map((it) => [it.name, it.environment, it.store, it.key, it.updated_at]),
    ),
  );
}

export async function remove(name: string, options: InEnvironment & { force?: boolean }): Promise<void> {
  const path = pathOf(name, options);
  const query = { environment: options.env, force: String(options.force ?? false) };
  const secret = await new Client(options).call(SecretChanged, "DELETE", path, { query });
  tell(options, secret, `Deleted ${name} of ${path[1]} in ${options.env}`);
}

export async function rotateKey(options: Reporting & { lost?: boolean }): Promise<void> {
  const body = { lost: options.lost };
  const rotated = await new Client().call(KeyRotated, "POST", ["secrets-key", "rotation"], { body });
  report(options, rotated, ({ file, unreadable }) =>
    [
      `The new key is in ${file} on the server. Keep a copy: no backup holds it, and earlier ones need the former key.`,
      ...unreadable.map((secret) => `Must be set again: ${secret}`),
    ].join("\n"),
  );
}

function pathOf(name: string, options: ProjectOptions): string[] {
  if (name.includes("="))
    throw new LoamsError("VALIDATION_ERROR", "Give only the secret's name; its value is read from stdin");
  return ["projects", projectOf(options), "secrets", parseAs(EnvName, name, "The secret's name")];
}

function tell(options: Reporting, secret: z.infer<typeof SecretChanged>, done: string): void {
  for (const warning of secret.warnings) progress(`warning: ${warning}`);
  report(options, secret, () => done);
}
