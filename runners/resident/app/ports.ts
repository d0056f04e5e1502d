import { parseHostRule } from "../../../model/host-rules.ts";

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
