/** What OpenFGA is asked, in the terms of docs/openfga-model.json. */
import { sha256 } from "../../model/digest.ts";
import type { Operation } from "../../model/grants.ts";
import { functionKey, type LogSource } from "../../model/revision.ts";

/** With the longest org, project and kind, an id then stays within OpenFGA's 256 characters. */
const LONGEST_NAME = 80;

interface Tuple {
  user: string;
  relation: string;
  object: string;
}

/** The contextual tuples say what the function and the name are part of, so that the operator need not. */
export function questionOf(
  asker: Omit<LogSource, "version">,
  operation: Operation,
  name: string,
): Tuple & { contextualTuples: Tuple[] } {
  const { org, project, environment } = asker;
  const [kind, relation = ""] = operation.split(".");
  const scopes = [org, `${org}/${project}`, `${org}/${project}/${environment}`];
  const wholes = scopes.flatMap((scope) => [scope, `${scope}|${kind}`, `${scope}|${kind}|${idOf(name)}`]);
  const [user, object] = [`function:${functionKey(asker)}`, `resource:${wholes.pop()}`];
  const contextualTuples = [
    ...scopes.map((scope) => ({ user, relation: "member", object: `group:${scope}` })),
    ...wholes.map((whole) => ({ user: `resource:${whole}`, relation: "whole", object })),
  ];
  return { user, relation, object, contextualTuples };
}

/** Only a name that is hashed has an id with "=", so no name can pass for another, or for more than a name. */
export function idOf(name: string): string {
  return /^[\w.-]+$/.test(name) && name.length <= LONGEST_NAME ? name : `=${sha256(name)}`;
}
