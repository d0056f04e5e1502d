import { MANIFEST_FILE } from "../model/manifest.ts";
import { invalid, type Problem } from "../model/problems.ts";
import type { Site } from "../model/site.ts";
import { digestOf } from "../model/typed/query.ts";
import { QUERIES_OFF, type QueryMode } from "../services/typed/queries.ts";
import type { Store } from "../store/store.ts";

/** Throws for what would get round a review. Resolves with warnings of the queries that still need one. */
export async function checkQueries(
  site: Site,
  mode: QueryMode,
  { approvals }: Pick<Store, "approvals">,
): Promise<string[]> {
  const approved = await approvals.list(site.project);
  const problems: Problem[] = site.functions.flatMap(({ revision }) =>
    (revision.secrets ?? [])
      .filter((name) => approved.some(({ query }) => query.database === name))
      .map((name) => ({
        path: ["functions", revision.function, "secrets"],
        cause: `${name} is the database of an approved query, so no function may read it`,
      })),
  );
  if (mode === "off" && site.queries.size > 0) problems.push({ path: ["queries"], cause: QUERIES_OFF });
  if (problems.length > 0) throw invalid(MANIFEST_FILE, problems);
  return [...site.queries]
    .filter(([, query]) => mode === "reviewed" && !approved.some(({ digest }) => digest === digestOf(query)))
    .map(
      ([name]) =>
        `the query ${name} will not run until an admin approves it; see \`loams query show ${name}\``,
    );
}
