import { once } from "node:events";
import { connect, isIP, type LookupFunction, type Socket } from "node:net";
import { Agent, buildConnector, type Dispatcher } from "undici";
import { type Destination, EgressRefusal, unbracketed } from "../model/host-rules.ts";
import { LIMITS } from "../model/limits.ts";
import { requirePublic } from "./egress-guard.ts";
import type { Resolver } from "./resolver.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const LONGEST_KEEP_ALIVE_MS = 30_000;

/** One org's share of the node's sockets. */
export interface Sockets {
  take(): boolean;
  give(): void;
}

/** One org's way to upstreams, either to public addresses alone or to any. */
export interface Way {
  resolve: Resolver;
  sockets: Sockets;
  mayBePrivate: boolean;
}

type Open = (lookup: LookupFunction) => Promise<Socket>;

/** The check sits inside the socket's own lookup, so the address that was checked is the address that is dialled. */
export function vettedLookup({ resolve, mayBePrivate }: Way, destination: Destination): LookupFunction {
  const vet = <Found extends { address: string }[]>(found: Found): Found => {
    if (!mayBePrivate)
      requirePublic(
        destination,
        found.map((it) => it.address),
      );
    return found;
  };
  // A socket looks nothing up for an address.
  if (isIP(destination.host)) vet([{ address: destination.host }]);
  return (hostname, _options, done) => {
    resolve(hostname)
      .then(vet)
      .then(
        (found) => done(null, found),
        (error) => done(error, []),
      );
  };
}

async function dial(way: Way, destination: Destination, open: Open): Promise<Socket> {
  const { sockets } = way;
  const lookup = vettedLookup(way, destination);
  if (!sockets.take()) throw new EgressRefusal("the org has too many connections open");
  try {
    return (await open(lookup)).once("close", sockets.give);
  } catch (error) {
    sockets.give();
    throw error;
  }
}

export function dialTcp(way: Way, { host: inUrl, port }: Destination): Promise<Socket> {
  const host = unbracketed(inUrl);
  return dial(way, { host, port }, async (lookup) => {
    const options = {
      allowHalfOpen: true,
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: LONGEST_KEEP_ALIVE_MS,
    };
    const socket = connect({ host, port, lookup, autoSelectFamily: true, ...options });
    await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) }).catch((error) => {
      socket.destroy();
      throw error;
    });
    return socket;
  });
}

export function upstreams(way: Way): Dispatcher {
  return new Agent({
    allowH2: false,
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveMaxTimeout: LONGEST_KEEP_ALIVE_MS,
    maxHeaderSize: LIMITS.headerBytes,
    connect(options, done) {
      const port = Number(options.port) || (options.protocol === "https:" ? 443 : 80);
      const open: Open = (lookup) =>
        new Promise((connected, failed) => {
          const connector = buildConnector({
            lookup,
            autoSelectFamily: true,
            allowH2: false,
            timeout: CONNECT_TIMEOUT_MS,
          });
          connector(options, (error, socket) => (error ? failed(error) : connected(socket)));
        });
      dial(way, { host: options.hostname, port }, open).then(
        (socket) => done(null, socket),
        (error) => done(error, null),
      );
    },
  });
}
