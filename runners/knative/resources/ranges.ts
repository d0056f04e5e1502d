/** Arithmetic on address ranges. Of two ranges, either one holds the other or they share nothing. */
import type { V1IPBlock } from "@kubernetes/client-node";
import ipaddr from "ipaddr.js";
import { type HostRule, unbracketed } from "../../../model/host-rules.ts";

export type Range = [address: ipaddr.IPv4 | ipaddr.IPv6, bits: number];

/** Kubernetes refuses a range whose address has bits set past its length. */
export function rangeOf(cidr: string): Range {
  const family = cidr.includes(":") ? ipaddr.IPv6 : ipaddr.IPv4;
  return [family.networkAddressFromCIDR(cidr), family.parseCIDR(cidr)[1]];
}

/** An address is a range of one. A name has none. */
export function rangeIn({ host, bits }: Pick<HostRule, "host" | "bits">): Range | undefined {
  const address = unbracketed(host);
  if (!ipaddr.isValid(address)) return undefined;
  return rangeOf(`${address}/${bits ?? (address.includes(":") ? 128 : 32)}`);
}

/** Of IPv6 only this much is global. */
export const GLOBAL = ["0.0.0.0/0", "2000::/3"].map(rangeOf);

/** What of `GLOBAL` a node does not take for public either. */
export const NOT_PUBLIC = [
  ...["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"],
  ...["192.0.0.0/24", "192.0.2.0/24", "192.31.196.0/24", "192.52.193.0/24", "192.88.99.0/24"],
  ...[
    "192.168.0.0/16",
    "192.175.48.0/24",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
  ],
  ...["2001::/23", "2001:db8::/32", "2002::/16", "2620:4f:8000::/48", "3fff::/20"],
].map(rangeOf);

/** Go reads these as IPv4 addresses, so they would be a way around every IPv4 exception. */
const MAPPED = rangeOf("::ffff:0:0/96");

export function holds([outer, outerBits]: Range, [inner, innerBits]: Range): boolean {
  return outer.kind() === inner.kind() && outerBits <= innerBits && inner.match(outer, outerBits);
}

export function overlapOf(one: Range, other: Range): Range[] {
  if (holds(one, other)) return [other];
  return holds(other, one) ? [one] : [];
}

export function textOf([address, bits]: Range): string {
  return `${address}/${bits}`;
}

/** What is left of a range without the excluded ones, if anything is. */
export function blockOf(range: Range, excluded: readonly Range[]): V1IPBlock[] {
  if ([MAPPED, ...excluded].some((it) => holds(it, range))) return [];
  const except = excluded.filter((it) => holds(range, it)).map(textOf);
  return [{ cidr: textOf(range), ...(except.length > 0 && { except: [...new Set(except)] }) }];
}
