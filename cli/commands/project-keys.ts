import { z } from "zod";
import { CreatedKey, type KeyPurpose, ProjectKey } from "../../model/project-key.ts";
import { Client } from "../client.ts";
import { type ProjectOptions, projectPath } from "../project-option.ts";
import { progress, report, table } from "../terminal.ts";

export async function create(
  purpose: KeyPurpose,
  options: ProjectOptions & { env: string; topics?: string; label?: string },
): Promise<void> {
  const topics = options.topics?.split(/[\s,]+/).filter(Boolean);
  const body = { environment: options.env, topics, label: options.label };
  const created = await new Client(options).call(
    CreatedKey,
    "POST",
    projectPath(options, `${purpose}-keys`),
    { body },
  );
  const { id, url, project, environment } = created;
  const use = purpose === "publish" ? `posts to ${url}/TOPIC` : `is a Resonate client's token at ${url}`;
  if (!options.json)
    progress(`Created ${id}, which ${use} for ${project} in ${environment}. It is shown only this once:`);
  report(options, created, ({ key }) => key);
}

export async function list(purpose: KeyPurpose, options: ProjectOptions): Promise<void> {
  const keys = await new Client(options).call(
    z.array(ProjectKey),
    "GET",
    projectPath(options, `${purpose}-keys`),
  );
  const ifPublish = (cell: string): string[] => (purpose === "publish" ? [cell] : []);
  report(options, keys, () =>
    table(
      ["ID", "ENVIRONMENT", ...ifPublish("TOPICS"), "CREATED", "LABEL"],
      keys.map((it) => [
        it.id,
        it.environment,
        ...ifPublish(it.topics?.join(",") ?? "(any)"),
        it.created_at,
        it.label,
      ]),
    ),
  );
}

export async function revoke(purpose: KeyPurpose, id: string, options: ProjectOptions): Promise<void> {
  const key = await new Client(options).call(
    ProjectKey,
    "DELETE",
    projectPath(options, `${purpose}-keys`, id),
  );
  report(options, key, () => `Revoked ${key.id}`);
}
