import { COMPONENT_LIMITS } from "../../model/components.ts";
import type { Revision } from "../../model/revision.ts";
import type { SiteFunction } from "../../model/site.ts";
import type { Components, StoredComponent } from "../../store/components.ts";
import { consumerOf } from "./names.ts";

/** One topic of a broker, or one input binding, that some function subscribes to. */
export interface Feed {
  consumer: string;
  component: StoredComponent;
  /** An input binding has none. */
  topic: string | null;
  readers: { revision: Revision; topic: string }[];
}

/** A function is fed only from a component of its own org and environment. */
export function feedsOf(functions: readonly SiteFunction[], components: Pick<Components, "find">): Feed[] {
  const feeds = new Map<string, Feed>();
  for (const { revision, subscriptions } of functions) {
    for (const { pubsub, topic: wanted } of subscriptions) {
      const component = components.find({
        org: revision.org,
        environment: revision.environment,
        name: pubsub,
      });
      if (!component || component.runs_in === "loams") continue;
      const topic = component.kind === "broker" ? wanted : null;
      const consumer = consumerOf(component, topic);
      const feed = feeds.get(consumer) ?? { consumer, component, topic, readers: [] };
      feed.readers.push({ revision, topic: wanted });
      feeds.set(consumer, feed);
    }
  }
  return [...feeds.values()];
}

/** Those past an org's limit in the shared daprd. Development's go first, so that it can't crowd production out. */
export function surplusOf(feeds: readonly Feed[]): Feed[] {
  const rank = ({ component }: Feed): number => Number(component.environment !== "production");
  const shared = feeds.filter((it) => it.component.runs_in === "shared").sort((a, b) => rank(a) - rank(b));
  const byOrg = Map.groupBy(shared, (it) => it.component.org);
  return [...byOrg.values()].flatMap((its) => its.slice(COMPONENT_LIMITS.feedsPerOrg));
}
