import { z } from "zod";

/** A host (`*`, `*.example.org`, a name or an address) and, if only one is meant, a port. */
interface HostRule {
  host: string;
  port: number | undefined;
}

const RULE = /^(\*|(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(?::(\d{1,5}))?$/;

export function parseHostRule(text: string): HostRule | undefined {
  const [, host, digits] = RULE.exec(text) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  if (host === undefined || port === 0 || (port ?? 0) > 65_535) return undefined;
  if (host.startsWith("*")) return { host, port };
  // Spelled as in a parsed URL, so that each address has one form.
  const url = URL.parse(`http://${host}`);
  return url ? { host: url.hostname, port } : undefined;
}

export function hostMatches(pattern: string, host: string): boolean {
  return pattern.startsWith("*") ? host.endsWith(pattern.slice(1)) : pattern === host;
}

const lowerCase = z.string().max(260).toLowerCase();

/** An entry of a function's `network.allow` or of an org's egress policy. */
export const NetworkRule = lowerCase.refine(
  (text) => parseHostRule(text) !== undefined,
  'must be a host ("api.example.com"), a wildcard ("*.example.com", "*") or "host:port", with no scheme or path',
);

const HOST_NAME = "[a-z0-9-]+(?:\\.[a-z0-9-]+)*";

export const HostName = lowerCase.regex(
  new RegExp(`^${HOST_NAME}$`),
  'must be a host name such as "api.example.com", with no scheme, port or path',
);

/** A host that an org's functions may claim, or with `*.` all those beneath it. */
export const HostGrant = lowerCase.regex(
  new RegExp(`^(?:\\*\\.)?${HOST_NAME}$`),
  'must be a host name such as "api.example.com" or "*.example.com"',
);

/** Which addresses a destination may turn out to have. Ordered from least to most. */
export const Reach = { none: 0, public: 1, any: 2 } as const;
export type Reach = (typeof Reach)[keyof typeof Reach];

/** Only a rule that spells out both host and port opens a private address. */
export function reachOf(rules: readonly string[], host: string, port: number): Reach {
  let reach: Reach = Reach.none;
  for (const text of rules) {
    const rule = parseHostRule(text);
    if (!rule || !hostMatches(rule.host, host) || (rule.port ?? port) !== port) continue;
    if (rule.host === host && rule.port === port) return Reach.any;
    reach = Reach.public;
  }
  return reach;
}
