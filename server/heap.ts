/**
 * Gives memory back once the server has fallen quiet. V8 would do so within seconds, and the launcher switches that
 * off: with no call alive it also throws away the code that was optimized for calls, so that each burst would be served
 * at half speed, and with thousands waiting it costs more than all their waiting.
 */
import { collectGarbage } from "../model/collector.ts";
import { MIB } from "../model/limits.ts";

const QUIET_MS = 60_000;
const QUIET_UTILIZATION = 0.015;
/** More than the young generation alone can grow by. */
const LEAST_GROWTH_BYTES = 64 * MIB;
/** Compacting stops the server for a time that grows with what is alive. */
const MOST_COMPACTED_BYTES = 96 * MIB;
/** Pages go back to the system a little after a collection. */
const PAGES_RETURN_MS = 1000;

export function shrinkWhenQuiet(): Disposable {
  let since = performance.eventLoopUtilization();
  let tidyBytes = process.memoryUsage.rss();
  return setInterval(() => {
    const { utilization } = performance.eventLoopUtilization(since);
    if (utilization < QUIET_UTILIZATION && process.memoryUsage.rss() > tidyBytes + LEAST_GROWTH_BYTES) {
      collectGarbage({ type: "major" });
      if (process.memoryUsage().heapUsed < MOST_COMPACTED_BYTES)
        collectGarbage({ type: "major", flavor: "last-resort" });
      setTimeout(() => {
        tidyBytes = process.memoryUsage.rss();
      }, PAGES_RETURN_MS).unref();
    }
    tidyBytes = Math.min(tidyBytes, process.memoryUsage.rss());
    since = performance.eventLoopUtilization();
  }, QUIET_MS).unref();
}
