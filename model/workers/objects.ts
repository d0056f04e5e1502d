/** The Durable Object classes that a Wrangler config ends up with. */
import type { Problem } from "../problems.ts";
import type { WranglerConfig } from "./config.ts";
import { notOffered } from "./leftovers.ts";
import type { DurableObjects } from "./worker.ts";

type Classes = Map<string, DurableObjects["classes"][string]>;

const NO_TRANSFERS = notOffered("moving Durable Objects between Workers");

export function objectsOf(config: WranglerConfig): {
  objects: DurableObjects | undefined;
  problems: Problem[];
} {
  const classes: Classes = new Map();
  const problems = [...migrate(config, classes), ...declare(config, classes)];
  const { bindings } = config.durable_objects;
  for (const [i, { class_name: name, script_name: script = config.name }] of bindings.entries()) {
    const path = ["durable_objects", "bindings", i];
    if (script !== config.name)
      problems.push({
        path,
        cause: `${notOffered("another Worker's Durable Objects")}; use a service binding`,
      });
    else if (!classes.has(name))
      problems.push({ path, cause: `nothing creates ${name}; add it to new_sqlite_classes in a migration` });
  }
  const objects = {
    classes: Object.fromEntries(classes),
    bindings: Object.fromEntries(bindings.map((it) => [it.name, it.class_name])),
  };
  return { objects: classes.size > 0 ? objects : undefined, problems };
}

/** A class that takes a name which an earlier one had starts with storage of its own. */
function* migrate({ migrations }: WranglerConfig, classes: Classes): Generator<Problem> {
  const uses = new Map<string, number>();
  const create = (name: string, sql: boolean): void => {
    if (classes.has(name)) return;
    const earlier = uses.get(name) ?? 0;
    uses.set(name, earlier + 1);
    classes.set(name, { storage: earlier === 0 ? name : `${name}$${earlier}`, sql });
  };
  for (const [i, migration] of migrations.entries()) {
    for (const name of migration.deleted_classes) classes.delete(name);
    for (const { from, to } of migration.renamed_classes) {
      const renamed = classes.get(from);
      classes.delete(from);
      if (renamed) classes.set(to, renamed);
      else yield { path: ["migrations", i], cause: `renames ${from}, which no earlier migration creates` };
    }
    for (const name of migration.new_classes) create(name, false);
    for (const name of migration.new_sqlite_classes) create(name, true);
    if (migration.transferred_classes.length > 0)
      yield { path: ["migrations", i, "transferred_classes"], cause: NO_TRANSFERS };
  }
}

function* declare({ exports }: WranglerConfig, classes: Classes): Generator<Problem> {
  const entries = Object.entries(exports);
  const firstNameOf = (name: string, steps = entries.length): string => {
    const [earlier] = entries.find(([, it]) => it.state === "renamed" && it.renamed_to === name) ?? [];
    return earlier === undefined || steps === 0 ? name : firstNameOf(earlier, steps - 1);
  };
  for (const [name, { type, state, storage }] of entries) {
    const path = ["exports", name];
    if (type === "worker") continue;
    if (type !== "durable-object")
      yield { path, cause: notOffered(type === "workflow" ? "Workflows" : type) };
    else if (state.includes("transfer")) yield { path, cause: NO_TRANSFERS };
    else if (state === "created")
      classes.set(name, { storage: firstNameOf(name), sql: storage === "sqlite" });
  }
}
