import { type Placement, placementKey } from "../../model/revision.ts";
import { functionsOf, type SiteChange, type SiteFunction } from "../../model/site.ts";
import type { Subscription, SubscriptionName } from "../../model/subscription.ts";

export interface Subscriber {
  name: SubscriptionName;
  fn: SiteFunction;
  subscription: Subscription;
}

/** The subscriptions of all that is served. */
export class Subscribers {
  readonly #byPlacement = new Map<string, Map<string, Subscriber[]>>();

  serve({ gone, come }: SiteChange): void {
    for (const site of gone) this.#byPlacement.delete(placementKey(site));
    const all = functionsOf(come).flatMap((fn) => {
      const { org, project, environment, function: name } = fn.revision;
      return fn.subscriptions.map((subscription) => ({
        name: { org, project, environment, function: name, topic: subscription.topic },
        fn,
        subscription,
      }));
    });
    for (const [key, its] of Map.groupBy(all, (it) => placementKey(it.name)))
      this.#byPlacement.set(
        key,
        Map.groupBy(its, (it) => it.name.topic),
      );
  }

  in(placement: Placement): Subscriber[] {
    return [...(this.#byPlacement.get(placementKey(placement))?.values() ?? [])].flat();
  }

  of(placement: Placement, topic: string): Subscriber[] {
    return this.#byPlacement.get(placementKey(placement))?.get(topic) ?? [];
  }

  find(name: SubscriptionName): Subscriber | undefined {
    return this.of(name, name.topic).find((it) => it.name.function === name.function);
  }
}
