import type { Placement } from "../../model/revision.ts";
import type { SiteFunction } from "../../model/site.ts";
import type { Subscription, SubscriptionName } from "../../model/subscription.ts";

export interface Subscriber {
  name: SubscriptionName;
  fn: SiteFunction;
  subscription: Subscription;
}

/** The subscriptions of all that is served. */
export class Subscribers {
  #byPlacement = new Map<string, Map<string, Subscriber[]>>();

  set(functions: readonly SiteFunction[]): void {
    const all = functions.flatMap((fn) => {
      const { org, project, environment, function: name } = fn.revision;
      return fn.subscriptions.map((subscription) => ({
        name: { org, project, environment, function: name, topic: subscription.topic },
        ...{ fn, subscription },
      }));
    });
    this.#byPlacement = new Map(
      Map.groupBy(all, (it) => keyOf(it.name))
        .entries()
        .map(([key, its]) => [key, Map.groupBy(its, (it) => it.name.topic)]),
    );
  }

  in(placement: Placement): Subscriber[] {
    return [...(this.#byPlacement.get(keyOf(placement))?.values() ?? [])].flat();
  }

  of(placement: Placement, topic: string): Subscriber[] {
    return this.#byPlacement.get(keyOf(placement))?.get(topic) ?? [];
  }

  find(name: SubscriptionName): Subscriber | undefined {
    return this.of(name, name.topic).find((it) => it.name.function === name.function);
  }
}

function keyOf({ org, project, environment }: Placement): string {
  return `${org}/${project}/${environment}`;
}
