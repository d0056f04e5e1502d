import { createInterface } from "node:readline/promises";
import { z } from "zod";
import { Activation, Deployment, Project } from "../../model/api.ts";
import { Client } from "../client.ts";
import { type ProjectOptions, projectOf } from "../project-option.ts";
import { progress, type Reporting, report, table } from "../terminal.ts";

export function reportActivation(options: Reporting, activation: Activation): void {
  for (const warning of activation.warnings) progress(`warning: ${warning}`);
  report(options, activation, ({ id, project, environment, functions, endpoints }) => {
    const rows = functions.flatMap(
      ({ name, typed, urls: [first = typed ? "(typed)" : "(not public)", ...rest] }) => [
        [`  ${name}`, first],
        ...rest.map((url) => ["", url]),
      ],
    );
    rows.push(...endpoints.map(({ name, url }) => [`  ${name}`, url]));
    return `${project} is serving ${id} in ${environment}\n${table([], rows)}`;
  });
}

export async function release(options: ProjectOptions): Promise<void> {
  const path = ["projects", projectOf(options), "release"];
  progress("Releasing to production");
  reportActivation(options, await new Client(options).call(Activation, "POST", path, { isRollout: true }));
}

export async function rollback(options: ProjectOptions & { env: string; to?: string }): Promise<void> {
  const path = ["projects", projectOf(options), "rollback"];
  const body = { environment: options.env, to: options.to };
  progress(`Rolling back ${options.env}`);
  reportActivation(
    options,
    await new Client(options).call(Activation, "POST", path, { body, isRollout: true }),
  );
}

export async function show(id: string | undefined, options: ProjectOptions): Promise<void> {
  const path = ["projects", projectOf(options), "deployments"];
  const client = new Client(options);
  if (id === undefined) {
    report(options, await client.call(z.array(Deployment), "GET", path), (all) => {
      const hint = all.some((it) => it.status === "failed")
        ? "\n\n`loams deployments ID` shows a build log."
        : "";
      return listOf(all) + hint;
    });
  } else {
    report(options, await client.call(Deployment, "GET", [...path, id]), (one) => {
      const versions = table(
        [],
        one.functions.map(({ name, version }) => [name, version]),
      );
      return [listOf([one]), versions, one.build_log].filter(Boolean).join("\n\n");
    });
  }
}

function listOf(deployments: Deployment[]): string {
  const rows = deployments.map((it) => [
    it.id,
    it.status,
    it.created_at,
    it.functions.length,
    it.active_in.join(", "),
  ]);
  return table(["ID", "STATUS", "CREATED", "FUNCTIONS", "ACTIVE IN"], rows);
}

export async function projects(options: ProjectOptions): Promise<void> {
  report(options, await new Client(options).call(z.array(Project), "GET", ["projects"]), (all) =>
    table(
      ["PROJECT", "ORG", "DEVELOPMENT", "PRODUCTION"],
      all.map((it) => [it.name, it.org, it.development ?? "-", it.production ?? "-"]),
    ),
  );
}

export async function remove(options: ProjectOptions & { yes?: boolean }): Promise<void> {
  const project = projectOf(options);
  const client = new Client(options);
  if (process.stdin.isTTY && !options.yes) {
    const terminal = createInterface({ input: process.stdin, output: process.stderr });
    const question = `This deletes ${project} with its secrets and stored data, production included. Type its name to go on: `;
    const answer = await terminal.question(question).finally(() => terminal.close());
    if (answer.trim() !== project) throw new Error("Nothing was deleted");
  }
  report(options, await client.call(Project, "DELETE", ["projects", project]), () => `Deleted ${project}`);
}
