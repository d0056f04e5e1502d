import { LOOPBACK_HOSTS, parseHostRule, Reach, reachOf } from "../../../model/host-rules.ts";
import { DAPR_PORTS } from "../../../model/services-protocol.ts";

/** The bridge must listen on each port that an app may dial, so a rule without a port opens only these. */
const USUAL = [
  22, 80, 443, 465, 587, 993, 1433, 1521, 2525, 3306, 4222, 4317, 4318, 5432, 5671, 5672, 6379, 6380, 6543,
  7687, 8080, 8443, 8883, 9092, 9093, 9200, 26_257, 27_017,
];

/** Below those that the kernel hands out, and no service's. */
const FIRST_CHOICE = 28_080;

/** `own` is for the app to listen on. */
export function portsOf(allow: readonly string[]): { own: number; outbound: number[] } {
  const outbound = new Set(allow.flatMap((rule) => parseHostRule(rule)?.port ?? USUAL));
  let own = FIRST_CHOICE;
  while (outbound.has(own)) own += 1;
  return { own, outbound: [...outbound] };
}

/**
 * Where the bridge offers the Dapr API. In a sandbox `vars` may move it, and a port of loopback that the app may dial
 * is some other server's. With no sandbox it takes a free port, unless `vars` lead the app elsewhere.
 */
export function daprPortsOf(
  vars: Readonly<Record<string, string>>,
  allow: readonly string[],
  isConfined: boolean,
): Record<string, number> {
  const usual = Object.entries({ DAPR_HTTP_PORT: DAPR_PORTS[0], DAPR_GRPC_PORT: DAPR_PORTS[1] });
  if (!isConfined) return Object.fromEntries(usual.flatMap(([name]) => (name in vars ? [] : [[name, 0]])));
  const isFree = (port: number): boolean =>
    Number.isInteger(port) &&
    port > 0 &&
    port <= 65_535 &&
    port !== portsOf(allow).own &&
    LOOPBACK_HOSTS.every((host) => reachOf(allow, host, port) !== Reach.any);
  const asked = usual.map(([name, port]) => [name, Number(vars[name] ?? port)] as const);
  return Object.fromEntries(asked.filter(([, port]) => isFree(port)));
}

/** In the words of libc, Node and Spring. Not all of them name the port. */
export function saysPortIsTaken(output: string): boolean {
  return /EADDRINUSE|(?<!e-?mail )(?:address|port \d+) (?:is |was )?already in use/i.test(output);
}
