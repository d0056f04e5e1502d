/** Wires all that involves a daprd, and output bindings. */
import type { EgressPolicy } from "../model/host-rules.ts";
import type { LogEntry, Logger } from "../model/log.ts";
import type { LogSource } from "../model/revision.ts";
import { Agents } from "../services/agents.ts";
import { Bindings } from "../services/bindings/bindings.ts";
import type { ServiceRoutes } from "../services/context.ts";
import { DaprdClient } from "../services/daprd/client.ts";
import { componentTypes } from "../services/daprd/component-types.ts";
import { inboundRoutes } from "../services/daprd/inbound.ts";
import { brokersIn, secretStoresIn } from "../services/daprd/outlets.ts";
import { Roster } from "../services/daprd/roster.ts";
import { sharedDaprdOf } from "../services/daprd/settings.ts";
import { ComponentSetup } from "../services/daprd/setup.ts";
import type { DoorOptions } from "../services/door.ts";
import type { BrokerOf, Events } from "../services/events/events.ts";
import type { Guard } from "../services/identity/guard.ts";
import { FunctionNotes } from "../services/notes.ts";
import type { StoreOf } from "../services/secrets/outside-store.ts";
import type { Store } from "../store/store.ts";
import type { Config } from "./config.ts";

interface DaprdParts {
  config: Config;
  store: Store;
  guard: Guard;
  egress: DoorOptions;
  egressOf(org: string): EgressPolicy;
  onStoresChanged(org: string): void;
  log(source: LogSource, entry: LogEntry): void;
  logger: Logger;
}

export interface Daprd {
  bindings: Bindings;
  setup: ComponentSetup;
  roster: Roster;
  secretStoreOf: StoreOf;
  brokerOf: BrokerOf;
  routesInto(events: Events): ServiceRoutes;
  close(): Promise<void>;
}

export function wireDaprd(parts: DaprdParts): Daprd {
  const { config, store, guard, egress, egressOf, logger } = parts;
  const { components, ownDaprds } = store;
  const shared = sharedDaprdOf(config, store.isShared);
  const types = componentTypes(config.daprd_types);
  const agents = new Agents(egress);
  const client = new DaprdClient({ store, shared, types, agents });
  const roster = new Roster({
    store,
    shared,
    types,
    egressOf,
    logger,
    subscribed: async () => (await client.listing({ org: "", runs_in: "shared" })).subscribed,
  });
  return {
    roster,
    bindings: new Bindings({ guard, components, agents, daprd: client }),
    setup: new ComponentSetup({
      ...parts,
      egress: { ...egress, policyOf: egressOf },
      types,
      roster,
      client,
      hasShared: shared !== undefined,
    }),
    secretStoreOf: secretStoresIn(components, client),
    brokerOf: brokersIn(components, client),
    routesInto: (events) =>
      inboundRoutes({
        events,
        notes: new FunctionNotes(parts.log),
        roster,
        ownDaprds,
        appToken: shared?.appToken,
      }),
    async close() {
      await Promise.all([roster.close(), client.close(), agents.close()]);
    },
  };
}
