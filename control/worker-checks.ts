/** A service binding may be deployed before its Worker, since two may be bound to each other. So these only warn. */
import type { Site } from "../model/site.ts";
import { WorkerBindings } from "../services/invocation/worker-bindings.ts";

export function bindingWarnings(site: Site, others: readonly Site[]): string[] {
  const bindings = new WorkerBindings([site, ...others].flatMap((it) => it.functions));
  return site.functions.flatMap(({ revision }) =>
    Object.entries(revision.worker?.services ?? {}).flatMap(([binding, { service }]) => {
      const found = bindings.candidatesFor(revision, service).length;
      const problem = found === 0 ? "has no such Worker" : "has several Workers of that name";
      return found === 1
        ? []
        : `${binding} is bound to ${service}, but the org ${problem} in ${site.environment}`;
    }),
  );
}
