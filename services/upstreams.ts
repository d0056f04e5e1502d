import { lookup } from "node:dns/promises";
import { isIP, type LookupFunction } from "node:net";
import { Agent, buildConnector, type Dispatcher } from "undici";
import { LIMITS } from "../model/limits.ts";
import { requirePublic } from "./egress-guard.ts";

const CONNECT_TIMEOUT_MS = 10_000;

export type Resolver = (hostname: string) => Promise<{ address: string; family: number }[]>;

export const systemResolver: Resolver = (hostname) => lookup(hostname, { all: true });

/**
 * Connections to upstreams. Unless `mayBePrivate`, the check sits inside the socket's own lookup,
 * so the address that was checked is the address that is dialled.
 */
export function upstreams(resolve: Resolver, mayBePrivate: boolean): Dispatcher {
  const connect: buildConnector.connector = (options, callback) => {
    const port = Number(options.port) || (options.protocol === "https:" ? 443 : 80);
    const vet = (addresses: string[]): void => {
      if (!mayBePrivate) requirePublic({ host: options.hostname, port }, addresses);
    };
    const vettedLookup: LookupFunction = (hostname, _options, done) => {
      resolve(hostname)
        .then((found) => {
          vet(found.map((it) => it.address));
          return found;
        })
        .then(
          (found) => done(null, found),
          (error) => done(error, []),
        );
    };
    try {
      // A socket looks nothing up for an address.
      if (isIP(options.hostname)) vet([options.hostname]);
      buildConnector({
        allowH2: false,
        lookup: vettedLookup,
        autoSelectFamily: true,
        timeout: CONNECT_TIMEOUT_MS,
      })(options, callback);
    } catch (error) {
      process.nextTick(callback, error, null);
    }
  };
  return new Agent({
    connect,
    allowH2: false,
    headersTimeout: 0,
    bodyTimeout: 0,
    maxHeaderSize: LIMITS.headerBytes,
  });
}
