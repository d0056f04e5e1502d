/** What daprd knows an org's components by. Every part has one length, so no org's name can spell another's. */
import { sha256 } from "../../model/digest.ts";
import type { Slot, StoredComponent } from "../../store/components.ts";

function idOf(...parts: (string | null)[]): string {
  return sha256(JSON.stringify(parts)).slice(0, 16);
}

/**
 * In the shared daprd a changed component has a new name. So its being listed shows that the change has been
 * loaded, and scopes that daprd read at its start never hold back a key that was allowed since.
 */
export function daprdNameOf({ org, environment, name, id, runs_in }: StoredComponent): string {
  return runs_in === "own"
    ? [name.replaceAll("_", "--"), environment ?? "secrets"].join(".")
    : `t-${idOf(org)}-${id}`;
}

/**
 * Names what listens to one topic of a broker, or with no topic to an input binding. It outlasts changes to the
 * component, so a broker keeps its place. It is short enough for any MQTT broker.
 */
export function consumerOf({ org, environment, name }: Slot, topic: string | null): string {
  return `loams${idOf(org, environment, name, topic)}`;
}
