import type { Revision } from "../../model/revision.ts";
import { OWN } from "../../model/services-protocol.ts";

interface Component {
  name: string;
  type: string;
  version: string;
  capabilities: string[];
}

export interface Metadata {
  id: string;
  components: Component[];
  extended: Record<string, string>;
}

/** It is made of the caller's revision alone, so it tells nothing of any other function. */
export function metadataOf(revision: Revision): Metadata {
  const { project, environment, version, state = [OWN.state], bindings = [] } = revision;
  const component = (name: string, kind: string, ...capabilities: string[]): Component => ({
    name,
    capabilities,
    type: `${kind}.loams`,
    version: "v1",
  });
  return {
    id: revision.function,
    components: [
      ...state.map((name) => component(name, "state", "ETAG", "TRANSACTIONAL", "TTL")),
      component(OWN.pubsub, "pubsub"),
      component(OWN.secrets, "secretstores"),
      component("configstore", "configuration"),
      ...bindings.map((name) => component(name, "bindings")),
    ],
    extended: { project, environment, version },
  };
}
