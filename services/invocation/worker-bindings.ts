/** Where a Worker's service bindings, and the binding of its assets, lead. */
import { LoamsError } from "../../model/errors.ts";
import type { Gateway } from "../../model/internal-call.ts";
import type { Revision } from "../../model/revision.ts";
import type { SiteFunction } from "../../model/site.ts";
import type { ServiceBinding } from "../../model/workers/worker.ts";

export interface BoundTarget extends Omit<ServiceBinding, "service"> {
  fn: SiteFunction;
}

/** A binding comes from the caller's revision, so code can name no target, entrypoint or props of its own. */
export class WorkerBindings {
  readonly #gateway: Pick<Gateway, "functionIn">;
  #byName = new Map<string, SiteFunction[]>();

  constructor(gateway: Pick<Gateway, "functionIn">) {
    this.#gateway = gateway;
  }

  serve(functions: readonly SiteFunction[]): void {
    const workers = functions.filter((fn) => fn.revision.worker);
    this.#byName = Map.groupBy(workers, ({ revision }) => keyOf(revision, revision.worker?.name ?? ""));
  }

  targetOf(caller: Revision, binding: string): BoundTarget {
    const { assets, services = {} } = caller.worker ?? {};
    const site = assets?.binding === binding ? this.#gateway.functionIn(caller, assets.site) : undefined;
    if (site) return { fn: site };
    const bound = Object.hasOwn(services, binding) ? services[binding] : undefined;
    if (!bound) throw new LoamsError("FORBIDDEN", "The function has no such binding");
    const { service, ...rest } = bound;
    return { ...rest, fn: this.#serviceOf(caller, service) };
  }

  /** In the caller's own project if it is there, and otherwise in another of its org. */
  #serviceOf(caller: Revision, service: string): SiteFunction {
    const { project, environment } = caller;
    // Wrangler adds an environment's name to the Worker's, and the caller may have no such environment.
    const named = [service, `${service}-${environment}`].flatMap(
      (it) => this.#byName.get(keyOf(caller, it)) ?? [],
    );
    const own =
      named.find((fn) => fn.revision.project === project) ?? this.#gateway.functionIn(caller, service);
    if (own && !own.typed) return own;
    const [only, other] = named;
    if (only && !other) return only;
    const projects = named.map((fn) => fn.revision.project).join(", ");
    throw only
      ? new LoamsError(
          "CONFLICT",
          `Several projects have a Worker named ${service} in ${environment}: ${projects}`,
        )
      : new LoamsError("NOT_FOUND", `The org has no Worker named ${service} in ${environment}`);
  }
}

function keyOf({ org, environment }: Revision, name: string): string {
  return `${org}/${environment}/${name}`;
}
