/** Dapr's gRPC methods, each a thin front of a service. This and protobuf load with the first call. */

import type { Bindings } from "../../bindings/bindings.ts";
import type { ServiceContext } from "../../context.ts";
import type { Events } from "../../events/events.ts";
import type { Secrets } from "../../secrets/secrets.ts";
import type { State } from "../../state/state.ts";
import type { Configuration } from "../configuration.ts";
import { metadataOf } from "../metadata.ts";
import { bindingMethod } from "./bindings.ts";
import { type Method, serveCall, streaming, unary } from "./call.ts";
import { Dapr } from "./generated/dapr_pb.ts";
import { type InvokeParts, invokeMethod } from "./invoke.ts";
import { stateMethods } from "./state.ts";

export interface DaprServices extends InvokeParts {
  state: State;
  events: Events;
  secrets: Secrets;
  bindings: Bindings;
  configuration: Configuration;
}

const rpc = Dapr.method;

/** By the method's name. */
export function serverOf(services: DaprServices): Map<string, (c: ServiceContext) => Promise<Response>> {
  const byApi: Record<string, Method[]> = {
    invoke: [invokeMethod(services)],
    state: stateMethods(services.state),
    publish: publishMethods(services.events),
    secrets: secretMethods(services.secrets),
    bindings: [bindingMethod(services.bindings)],
    configuration: configurationMethods(services.configuration),
    metadata: [unary(rpc.getMetadata, async (_, { caller }) => metadataOf(caller.revision))],
  };
  const server = new Map<string, (c: ServiceContext) => Promise<Response>>();
  for (const [api, methods] of Object.entries(byApi)) {
    for (const method of methods) {
      server.set(method.name, (c) => {
        c.set("api", api);
        return serveCall(method, c);
      });
    }
  }
  return server;
}

function publishMethods(events: Events): Method[] {
  return [
    unary(rpc.publishEvent, async (publication, { caller, c }) => {
      await events.publish(caller, { ...publication, headers: c.env.incoming.rawHeaders });
      return {};
    }),
    ...[rpc.bulkPublishEvent, rpc.bulkPublishEventAlpha1].map((version) =>
      unary(version, async (bulk, { caller, c }) => {
        await events.publishBulk(caller, { ...bulk, headers: c.env.incoming.rawHeaders });
        return {};
      }),
    ),
  ];
}

function secretMethods(secrets: Secrets): Method[] {
  return [
    unary(rpc.getSecret, async ({ store, key }, { caller }) => ({
      values: { [key]: await secrets.read(caller, store, key) },
    })),
    unary(rpc.getBulkSecret, async ({ store }, { caller }) => {
      const all = Object.entries(await secrets.readAll(caller, store));
      return { secrets: Object.fromEntries(all.map(([key, value]) => [key, { values: { [key]: value } }])) };
    }),
  ];
}

function configurationMethods(configuration: Configuration): Method[] {
  return (["", "Alpha1"] as const).flatMap((version) => [
    unary(rpc[`getConfiguration${version}`], async ({ store, keys }, { caller }) => ({
      items: await configuration.get(caller, store, keys),
    })),
    streaming(rpc[`subscribeConfiguration${version}`], async function* ({ store }, { caller, signal }) {
      for await (const id of configuration.stream(caller, store, signal)) yield { id };
    }),
    unary(rpc[`unsubscribeConfiguration${version}`], async ({ store, key: id }, { caller }) => {
      const ok = await configuration.unsubscribe(caller, store, id);
      return { ok, message: ok ? "" : "No subscription has that id" };
    }),
  ]);
}
