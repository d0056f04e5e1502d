import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { unknown } from "../../model/problems.ts";
import { QueryStatus } from "../../model/typed/query.ts";
import { Client } from "../client.ts";
import { type ProjectOptions, projectPath } from "../project-option.ts";
import { hanging, progress, report, table } from "../terminal.ts";

/** Whoever wrote a query must not be able to find another that starts the same. */
const SHORT_DIGEST = 32;

export async function list(options: ProjectOptions): Promise<void> {
  const all = await statuses(options);
  if (all.length === 0 && !options.json) return progress("No query is saved, deployed or approved");
  report(options, all, () =>
    table(
      ["QUERY", "DIGEST", "IN", "ACCESS", "APPROVED"],
      all.map((it) => [it.name, shortOf(it), placesOf(it), accessOf(it), approvalOf(it)]),
    ),
  );
}

export async function show(name: string, options: ProjectOptions): Promise<void> {
  const all = await statuses(options);
  const its = all.filter((it) => it.name === name);
  if (its.length === 0)
    throw new LoamsError(
      "NOT_FOUND",
      `${name}: ${unknown(
        "query name",
        name,
        all.map((it) => it.name),
      )}`,
    );
  const textOf = (it: QueryStatus): string => {
    const facts = [
      ["in", placesOf(it)],
      ["database", `the secret ${it.database}, ${accessOf(it)}`],
      ["parameters", it.params.map((param, i) => `$${i + 1} ${param}`).join(", ") || "none"],
      ["approved", it.approved_at ? approvalOf(it) : `no; \`loams query approve ${shortOf(it)}\``],
    ];
    return `${table([], facts)}\n${hanging(`\n${visible(it.sql.replaceAll("\r\n", "\n").trim())}`)}`;
  };
  report(options, its, () => its.map(textOf).join("\n\n"));
}

export async function decide(
  method: "POST" | "DELETE",
  given: string,
  options: ProjectOptions,
): Promise<void> {
  const found = (await statuses(options)).find(
    (it) => given.length >= SHORT_DIGEST && it.digest.startsWith(given),
  );
  const digest = found?.digest ?? given;
  if (!/^[0-9a-f]{64}$/.test(digest))
    throw new LoamsError(
      "NOT_FOUND",
      "No query has this digest. `loams query show NAME` prints one with its digest",
    );
  const decided = await new Client(options).call(
    z.object({ digest: z.string() }),
    method,
    projectPath(options, "queries", digest, "approval"),
  );
  report(
    options,
    decided,
    () => `${found?.name ?? digest} is ${method === "POST" ? "approved" : "no longer approved"}`,
  );
}

function statuses(options: ProjectOptions): Promise<QueryStatus[]> {
  return new Client(options).call(z.array(QueryStatus), "GET", projectPath(options, "queries"));
}

/** A terminal would hide these, or reorder the text around them. */
function visible(sql: string): string {
  return sql.replace(/[\p{Cf}\p{Zl}\p{Zp}]/gu, (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`);
}

function shortOf({ digest }: QueryStatus): string {
  return digest.slice(0, SHORT_DIGEST);
}

function placesOf(status: QueryStatus): string {
  return status.in.join(", ") || "nowhere now";
}

function accessOf({ writes }: QueryStatus): string {
  return writes ? "may write" : "read only";
}

function approvalOf({ approved_at, approved_by }: QueryStatus): string {
  return approved_at ? `${approved_at} by ${approved_by}` : "no";
}
