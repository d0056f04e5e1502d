/** `ctx.db.query`: a named query, if the operator allows any and an admin has approved this one. */
import { LoamsError } from "../../model/errors.ts";
import type { JsonObject } from "../../model/json.ts";
import { unknown } from "../../model/problems.ts";
import { digestOf, type NamedQuery, TENANT_PARAMETER } from "../../model/typed/query.ts";
import type { Approvals } from "../../store/typed/approvals.ts";
import type { Secrets } from "../secrets/secrets.ts";
import type { Postgres, WayTo } from "./postgres.ts";
import type { Use } from "./use.ts";

/** "unreviewed" is for `loams dev`, where whoever writes a query also runs the server. */
export type QueryMode = "off" | "reviewed" | "unreviewed";

export const QUERIES_OFF = "this server runs no named queries; the operator sets reviewed_queries = true";

interface QueryParts {
  mode: QueryMode;
  approvals: Approvals;
  secrets: Pick<Secrets, "secretOf" | "redact">;
  wayTo: WayTo;
}

export class NamedQueries {
  readonly #parts: QueryParts;
  #postgres: Promise<Postgres> | undefined;

  constructor(parts: QueryParts) {
    this.#parts = parts;
  }

  async run({ execution, hold, onGone }: Use, name: string, params: JsonObject): Promise<string> {
    const { mode, approvals, secrets, wayTo } = this.#parts;
    const { site, caller, deadline } = execution;
    const query = site.queries.get(name);
    if (!query) throw new LoamsError("NOT_FOUND", `The deployment has no query ${JSON.stringify(name)}`);
    if (mode === "off") throw new LoamsError("CONFIGURATION_ERROR", `${name} can't run: ${QUERIES_OFF}`);
    if (mode === "reviewed" && (await approvals.list(site.project, digestOf(query))).length === 0)
      throw new LoamsError(
        "FORBIDDEN",
        `The query ${name} has not been approved; an admin reads it with \`loams query show ${name}\``,
      );

    const values = valuesOf(name, query, params, caller.tenant);
    const url = await secrets.secretOf(site, query.database);
    this.#postgres ??= import("./postgres.ts").then(({ Postgres }) => new Postgres(wayTo));
    try {
      return await (await this.#postgres).run(site, url, { ...query, values, deadline, hold, onGone });
    } catch (error) {
      if (!(error instanceof LoamsError)) throw error;
      throw new LoamsError(
        error.code,
        `The query ${name} failed: ${secrets.redact(site, error.message)}`,
        error,
      );
    }
  }

  async close(): Promise<void> {
    (await this.#postgres)?.close();
  }
}

function valuesOf(
  name: string,
  { params: names }: NamedQuery,
  given: JsonObject,
  tenant: string | null,
): unknown[] {
  const refuse = (cause: string): never => {
    throw new LoamsError("VALIDATION_ERROR", `The query ${name}: ${cause}`);
  };
  const open = names.filter((it) => it !== TENANT_PARAMETER);
  for (const key of Object.keys(given))
    if (!open.includes(key)) refuse(`${key.slice(0, 100)}: ${unknown("parameter", key, open)}`);
  return names.map((key) => {
    if (key === TENANT_PARAMETER)
      return tenant ?? refuse("it is for one caller tenant, and the caller has none");
    return Object.hasOwn(given, key) ? given[key] : refuse(`${key} is required, though it may be null`);
  });
}
