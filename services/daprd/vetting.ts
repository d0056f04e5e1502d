/** Decides whether metadata is fit for the shared daprd. No message quotes a value, which may be a credential. */
import type { Endpoint, Metadata } from "../../model/components.ts";
import { type Destination, type EgressPolicy, Reach, reachOf } from "../../model/host-rules.ts";
import { invalid, type Problem, unknown } from "../../model/problems.ts";
import type { ComponentType } from "./component-types.ts";

const MOST_ADDRESSES = 8;

/** daprd fills these in after Loams has looked, and with facts of its own. */
const TEMPLATE = /\{(?:uuid|podName|namespace|appID)\}/;

/** Narrow enough that Go's parser and ours find the same host. A query could name a file, so there is none. */
const ADDRESS =
  /^([a-z]+):\/\/(?:[\w.~!$&*+=:%-]+@)?([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([1-9]\d{0,4}))?(?:\/[\w./%-]*)?$/i;

const PORT_BY_SCHEME = new Map(
  Object.entries({
    http: 80,
    https: 443,
    ws: 80,
    wss: 443,
    amqp: 5672,
    amqps: 5671,
    nats: 4222,
    tcp: undefined,
    ssl: undefined,
    tls: undefined,
    mqtt: undefined,
    mqtts: undefined,
    postgres: 5432,
    postgresql: 5432,
  }),
);

/** A bare `host:port` is taken too. Sockets of the host, such as `unix://`, are not. */
export function destinationIn(address: string): Destination | undefined {
  const [, scheme = "", host, digits] =
    ADDRESS.exec(address.includes("/") ? address : `tcp://${address}`) ?? [];
  const port = digits === undefined ? PORT_BY_SCHEME.get(scheme.toLowerCase()) : Number(digits);
  if (!host || !PORT_BY_SCHEME.has(scheme.toLowerCase()) || !port || port > 65_535) return undefined;
  // Other spellings of an address, such as octal, are read in more than one way.
  return URL.parse(`http://${host}`)?.hostname === host.toLowerCase()
    ? { host: host.toLowerCase(), port }
    : undefined;
}

/** Returns the places that it names. Throws with every problem at once. */
export function vet(type: ComponentType, metadata: Metadata): Destination[] {
  const known = [...type.required, ...type.optional];
  const destinations: Destination[] = [];

  function causeOf(key: string, value: string): string | undefined {
    if (!known.includes(key)) return unknown("key", key, known);
    if (value.trim() === "") return "must not be empty";
    if (TEMPLATE.test(value)) return "must hold none of daprd's templates, such as {uuid}";
    const pattern = Object.hasOwn(type.patterns, key) ? type.patterns[key] : undefined;
    if (pattern && !pattern.test(value)) return `must match ${pattern.source}`;
    if (!type.addresses.includes(key)) return undefined;
    for (const address of value.split(",")) {
      const destination = destinationIn(address);
      if (!destination || destinations.push(destination) > MOST_ADDRESSES)
        return `must be up to ${MOST_ADDRESSES} URLs like scheme://host:port, with no query, and any password percent-encoded`;
    }
    return undefined;
  }

  const problems: Problem[] = [
    ...type.required.flatMap((key) =>
      Object.hasOwn(metadata, key) ? [] : { path: [key], cause: "is required" },
    ),
    ...Object.entries(metadata).flatMap(([key, value]) => {
      const cause = causeOf(key, value);
      return cause === undefined ? [] : { path: [key], cause };
    }),
  ];
  if (problems.length > 0) throw invalid("metadata", problems);
  return destinations;
}

/** Why the org may not connect there, if it may not. */
export function egressRefusalOf(
  policy: EgressPolicy,
  { host, port, isPrivate }: Endpoint,
): string | undefined {
  const reach = policy === "open" ? Reach.any : reachOf(policy, host, port);
  if (reach === Reach.any || (reach === Reach.public && !isPrivate)) return undefined;
  const cause = isPrivate ? "is a private address" : "is not allowed";
  return `${host} ${cause}; have the operator add "${host}:${port}" to the org's egress policy`;
}
