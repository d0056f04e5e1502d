/** Decides where a function may connect. */
import ipaddr from "ipaddr.js";
import { Reach, reachOf } from "../model/network.ts";

/** An org's egress policy, or "open" where there is none to apply, as in `loams dev`. */
export type EgressPolicy = readonly string[] | "open";

export interface Destination {
  /** As in a parsed URL: lower case, with brackets around an IPv6 address. */
  host: string;
  port: number;
}

/** A function may not go there. The message is for its author. */
export class EgressRefusal extends Error {}

/** Returns whether the destination may turn out to be a private address. Throws if it is not allowed at all. */
export function mayBePrivate(
  allow: readonly string[],
  policy: EgressPolicy,
  { host, port }: Destination,
): boolean {
  const asked = reachOf(allow, host, port);
  if (asked === Reach.none) throw new EgressRefusal(`${host}:${port} is not in the function's network.allow`);
  const granted = policy === "open" ? Reach.any : reachOf(policy, host, port);
  if (granted === Reach.none) throw new EgressRefusal(`${host}:${port} is not in the org's egress policy`);
  return asked === Reach.any && granted === Reach.any;
}

/** Throws unless every address is public. One private answer among public ones could be the one dialled. */
export function requirePublic({ host, port }: Destination, addresses: readonly string[]): void {
  if (addresses.every(isPublic)) return;
  const remedy = `list "${host}:${port}" in network.allow, and have the operator add it to the org's egress policy`;
  throw new EgressRefusal(`${host} is a private address; ${remedy}`);
}

export function isPublic(text: string): boolean {
  if (!ipaddr.isValid(text)) return false;
  const address = ipaddr.process(text);
  // Of IPv6 only 2000::/3 is global. The library calls the unassigned rest "unicast" too.
  const isAssigned = address.kind() === "ipv4" || address.match(ipaddr.parseCIDR("2000::/3"));
  return isAssigned && address.range() === "unicast";
}
