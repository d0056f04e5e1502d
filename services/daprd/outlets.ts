/** An org's components, in the shapes that the secrets and the events want them in. */
import { LoamsError } from "../../model/errors.ts";
import type { Components } from "../../store/components.ts";
import type { BrokerOf } from "../events/events.ts";
import { toStructured } from "../events/formats.ts";
import type { StoreOf } from "../secrets/outside-store.ts";
import type { DaprdClient } from "./client.ts";

export function secretStoresIn(components: Components, client: DaprdClient): StoreOf {
  return async (org, name) => {
    const component = components.find({ org, environment: null, name });
    if (!component)
      throw new LoamsError(
        "CONFLICT",
        `The org has no secret store "${name}"; \`loams secret store add\` adds one`,
      );
    const read = (key: string): Promise<string | undefined> => client.secret(component, key);
    return { read, has: async (key) => (await read(key)) !== undefined };
  };
}

export function brokersIn(components: Components, client: DaprdClient): BrokerOf {
  return async ({ revision: { org, environment } }, name) => {
    const component = components.find({ org, environment, name });
    if (component?.kind !== "broker") return undefined;
    return (topic, event, metadata) => {
      const isRaw = Object.entries(metadata).some(([key, it]) =>
        /^rawpayload=(?:true|t|1)$/i.test(`${key}=${it}`),
      );
      // These have already gone into the event.
      const rest = Object.entries(metadata).filter(([key]) => !/^(?:cloudevent\.|rawpayload$)/i.test(key));
      const message = isRaw ? (event.data ?? new Uint8Array()) : Buffer.from(toStructured(event));
      return client.publish(component, topic, message, Object.fromEntries(rest));
    };
  };
}
