/** The rules of `network.allow` and of an org's egress policy. The Lambda bootstrap holds a copy, so it imports no library. */
import { BlockList, isIP } from "node:net";

/** A host (`*`, `*.example.org`, a name, an address or a range) and, if only one is meant, a port. */
export interface HostRule {
  host: string;
  /** With a range, how many of the first bits of `host` count. */
  bits?: number;
  port: number | undefined;
}

const RULE = /^(\*|(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(?:\/(\d{1,3}))?(?::(\d{1,5}))?$/;

export function parseHostRule(text: string): HostRule | undefined {
  const [, host, bits, digits] = RULE.exec(text) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  if (host === undefined || port === 0 || (port ?? 0) > 65_535) return undefined;
  const family = isIP(unbracketed(host));
  if (bits !== undefined && (family === 0 || Number(bits) > (family === 4 ? 32 : 128))) return undefined;
  if (host.startsWith("*")) return { host, port };
  // Spelled as in a parsed URL, so that each address has one form.
  const url = URL.parse(`http://${host}`);
  return url ? { host: url.hostname, port, ...(bits !== undefined && { bits: Number(bits) }) } : undefined;
}

export const LOOPBACK_HOSTS = ["127.0.0.1", "[::1]", "localhost"];

export function unbracketed(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

/** The Kubernetes Service that a host names, by either of its two spellings. */
export function clusterServiceOf(host: string): { name: string; namespace: string } | undefined {
  const [, name, namespace] = /^([a-z0-9-]+)\.([a-z0-9-]+)\.svc(?:\.cluster\.local)?$/.exec(host) ?? [];
  return name && namespace ? { name, namespace } : undefined;
}

export function hostMatches(pattern: string, host: string): boolean {
  return pattern.startsWith("*") ? host.endsWith(pattern.slice(1)) : pattern === host;
}

/** Whether the rule has the host by its own name or address, and not by a wildcard. A range holds no names. */
function spellsOut(rule: HostRule, host: string): boolean {
  if (rule.bits === undefined) {
    const [one, other] = [rule.host, host].map(clusterServiceOf);
    return one && other ? one.name === other.name && one.namespace === other.namespace : rule.host === host;
  }
  const [base, address] = [unbracketed(rule.host), unbracketed(host)];
  if (isIP(address) !== isIP(base)) return false;
  const family = isIP(base) === 4 ? "ipv4" : "ipv6";
  const range = new BlockList();
  range.addSubnet(base, rule.bits, family);
  return range.check(address, family);
}

/** Which addresses a destination may turn out to have. Ordered from least to most. */
export const Reach = { none: 0, public: 1, any: 2 } as const;
export type Reach = (typeof Reach)[keyof typeof Reach];

/** Only a rule that spells out both the port and the host, or its range, opens a private address. */
export function reachOf(rules: readonly string[], host: string, port: number): Reach {
  let reach: Reach = Reach.none;
  for (const text of rules) {
    const rule = parseHostRule(text);
    if (!rule || (rule.port ?? port) !== port) continue;
    const isSpelledOut = spellsOut(rule, host);
    if (isSpelledOut && rule.port === port) return Reach.any;
    if (isSpelledOut || hostMatches(rule.host, host)) reach = Reach.public;
  }
  return reach;
}

/** An org's egress policy, or "open" where there is none to apply, as in `loams dev`. */
export type EgressPolicy = readonly string[] | "open";

export interface Destination {
  /** As in a parsed URL: lower case, with brackets around an IPv6 address. */
  host: string;
  port: number;
}

export function destinationOf({ hostname, port, protocol }: URL): Destination {
  return { host: hostname, port: Number(port) || (protocol === "https:" ? 443 : 80) };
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
