import { z } from "zod";
import { CreatedToken } from "../../model/api.ts";
import { MIB } from "../../model/limits.ts";
import { ListedOrg, Org, OrgPolicy, Token } from "../../model/org.ts";
import { parseAs } from "../../model/problems.ts";
import { Client } from "../client.ts";
import { snakeCased } from "../settings.ts";
import { type InOrg, progress, type Reporting, report, table } from "../terminal.ts";

export async function createOrg(name: string, options: Reporting): Promise<void> {
  const body = { name, policy: policyOf(options) };
  const client = new Client();
  const org = await client.call(Org, "POST", ["orgs"], { body });
  if ((await client.call(z.array(Org), "GET", ["orgs"])).length === 2) {
    progress(
      "warning: with a second org, path URLs stop carrying cookies and are sandboxed; browser apps need host URLs",
    );
  }
  report(options, org, () => orgTable([org]));
}

export async function updateOrg(name: string, options: Reporting, suspended?: boolean): Promise<void> {
  const body = { suspended, policy: policyOf(options) };
  if (suspended === undefined && Object.keys(body.policy).length === 0)
    throw new Error("Name something to change; --help lists the flags");
  report(options, await new Client().call(Org, "PATCH", ["orgs", name], { body }), (org) => orgTable([org]));
}

export async function listOrgs(options: Reporting): Promise<void> {
  report(options, await new Client().call(z.array(ListedOrg), "GET", ["orgs"]), orgTable);
}

export async function createToken(options: InOrg & { role: string; label?: string }): Promise<void> {
  const body = { role: options.role, label: options.label };
  const created = await new Client(options).call(CreatedToken, "POST", ["tokens"], { body });
  if (!options.json)
    progress(`Created ${created.id}, ${created.role} in ${created.org}. It is shown only this once:`);
  report(options, created, ({ token }) => token);
}

export async function listTokens(options: InOrg): Promise<void> {
  report(options, await new Client(options).call(z.array(Token), "GET", ["tokens"]), (tokens) =>
    table(
      ["ID", "ORG", "ROLE", "CREATED", "REVOKED", "LABEL"],
      tokens.map((it) => [it.id, it.org, it.role, it.created_at, it.revoked_at ?? "-", it.label]),
    ),
  );
}

export async function revokeToken(id: string, options: Reporting): Promise<void> {
  report(options, await new Client().call(Token, "DELETE", ["tokens", id]), (token) => `Revoked ${token.id}`);
}

/** The parts of a policy that the flags give. */
function policyOf(options: object): object {
  const flags = snakeCased(options);
  const entries = Object.entries(OrgPolicy.shape).flatMap(([key, field]) => {
    const text = flags[key];
    if (typeof text !== "string") return [];
    const value = field.type === "array" ? (text.match(/[^\s,]+/g) ?? []) : Number(text.trim() || Number.NaN);
    return [[key, parseAs(field, value, `--${key.replaceAll("_", "-")}`)]];
  });
  return Object.fromEntries(entries);
}

function orgTable(orgs: (Org & Partial<ListedOrg>)[]): string {
  return table(
    [
      "ORG",
      "STATE",
      "CONCURRENCY",
      "RATE",
      "MEMORY MB",
      "STORAGE MB",
      "DATA MB",
      "BURST CALLS",
      "BURST GB-S",
      "EGRESS",
      "HOSTS",
    ],
    orgs.map(({ name, suspended, policy, data_bytes: used }) => [
      name,
      suspended ? "suspended" : "active",
      ...[policy.concurrency, policy.rate, policy.memory_mb, policy.storage_mb],
      used === undefined ? policy.data_mb : `${Math.ceil(used / MIB)}/${policy.data_mb}`,
      ...[policy.burst_concurrency, policy.burst_gb_seconds],
      ...[policy.egress, policy.hosts].map((list) => list.join(",") || "-"),
    ]),
  );
}
