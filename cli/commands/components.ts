import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import {
  AddedComponent,
  AttachedDaprd,
  Component,
  type ComponentKind,
  ComponentStatus,
  OwnDaprd,
  OwnDaprdFiles,
} from "../../model/components.ts";
import type { Environment } from "../../model/names.ts";
import { Client } from "../client.ts";
import { type MetadataOptions, readMetadata } from "../metadata-input.ts";
import { readValue } from "../secret-input.ts";
import { type InOrg, progress, report, table } from "../terminal.ts";

/** daprd gives a component 5 s to start. */
const LOADING_MS = 8000;
const Statuses = z.array(ComponentStatus);

type InEnvironment = InOrg & { env?: Environment };

export async function add(
  kind: ComponentKind,
  name: string,
  options: InEnvironment & MetadataOptions & { type: string; allow?: string[] },
): Promise<void> {
  const { type, env: environment, allow: keys } = options;
  const client = new Client(options);
  const body = { kind, name, type, environment, keys, metadata: await readMetadata(options) };
  const added = await client.call(AddedComponent, "POST", ["components"], { body });
  if (added.yaml === undefined)
    return report(options, await loaded(client, added), (it) => `Added ${titleOf(it)}`);
  progress(`Added ${titleOf(added)}. Give this to the org's daprd; Loams has kept none of its metadata.`);
  report(options, added, ({ yaml = "" }) => yaml.trimEnd());
}

export async function changeKeys(
  name: string,
  body: { allow?: string[]; deny?: string[] },
  options: InOrg,
): Promise<void> {
  const client = new Client(options);
  const changed = await client.call(ComponentStatus, "POST", ["components", "secret-store", name, "keys"], {
    body,
  });
  if (changed.runs_in === "own")
    progress("Restart the org's daprd with what `loams daprd configuration` prints.");
  report(options, await loaded(client, changed), ({ keys }) => `${name} allows ${keys.join(", ")}`);
}

export async function list(kind: ComponentKind, options: InOrg): Promise<void> {
  const all = await new Client(options).call(Statuses, "GET", ["components"]);
  const isStore = kind === "secret-store";
  report(
    options,
    all.filter((it) => it.kind === kind),
    (its) =>
      table(
        ["NAME", "TYPE", "RUNS IN", "STATE", isStore ? "KEYS" : "ENVIRONMENT"],
        its.map((it) => [it.name, it.type, it.runs_in, it.state, it.environment ?? it.keys.join(", ")]),
      ),
  );
}

export async function remove(kind: ComponentKind, name: string, options: InEnvironment): Promise<void> {
  const query = { environment: options.env };
  const deleted = await new Client(options).call(Component, "DELETE", ["components", kind, name], { query });
  report(options, deleted, (it) => `Deleted ${titleOf(it)}`);
}

export async function attach(url: string, options: InOrg & { appId?: string }): Promise<void> {
  const client = new Client(options);
  const body = { url, app_id: options.appId, api_token: await readValue("its DAPR_API_TOKEN") };
  const attached = await client.call(AttachedDaprd, "POST", ["daprd"], { body });
  if (!options.json) progress("Start that daprd with this as its APP_API_TOKEN. It is shown only now.");
  report(options, attached, (it) => it.app_token);
}

export async function print(file: "configuration" | "subscriptions", options: InOrg): Promise<void> {
  report(options, await new Client(options).call(OwnDaprdFiles, "GET", ["daprd"]), (it) =>
    it[file].trimEnd(),
  );
}

export async function detach(options: InOrg): Promise<void> {
  report(
    options,
    await new Client(options).call(OwnDaprd, "DELETE", ["daprd"]),
    ({ url }) => `Detached ${url}`,
  );
}

/** Waits for the shared daprd, so that the next command can use the component. */
async function loaded(client: Client, status: ComponentStatus): Promise<ComponentStatus> {
  if (status.runs_in !== "shared") return status;
  let latest = status;
  for (const until = performance.now() + LOADING_MS; performance.now() < until; await sleep(100)) {
    const all = await client.call(Statuses, "GET", ["components"]);
    latest = all.find((it) => it.daprd_name === status.daprd_name) ?? latest;
    if (latest.state !== "not loaded") break;
  }
  if (latest.state === "unknown") progress("warning: the shared daprd does not answer; tell the operator");
  if (latest.state === "not loaded") {
    const remedy = `Check its address and credentials; daprd's log has the cause, under ${latest.daprd_name}`;
    progress(`warning: daprd has not loaded it, and will keep trying. ${remedy}`);
  }
  return latest;
}

function titleOf({ kind, name, environment }: Component): string {
  return `the ${kind.replace("-", " ")} ${name}${environment ? ` in ${environment}` : ""}`;
}
