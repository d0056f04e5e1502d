import { expect, onTestFinished, test, vi } from "vitest";
import { collectGarbage } from "../../model/collector.ts";
import { MIB } from "../../model/limits.ts";
import { shrinkWhenQuiet } from "../../server/heap.ts";

vi.mock("../../model/collector.ts");

const [BURST, QUIET] = [0.9, 0];

test.each([
  [
    [BURST, QUIET, QUIET, BURST, QUIET],
    [300, 80, 80, 300, 80],
  ],
  [
    [BURST, QUIET, BURST, QUIET],
    [300, 80, 300, 80],
  ],
  [
    [BURST, BURST],
    [300, 300],
  ],
])("memory goes back in each quiet minute that follows a burst: %j", (minutes, expected) => {
  let [megabytes, utilization] = [80, 0];
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "setTimeout"] });
  onTestFinished(() => vi.useRealTimers().restoreAllMocks());
  vi.spyOn(process.memoryUsage, "rss").mockImplementation(() => megabytes * MIB);
  vi.spyOn(performance, "eventLoopUtilization").mockImplementation(() => ({ utilization }));
  collectGarbage.mockImplementation(() => setTimeout(() => (megabytes = 80), 100));
  shrinkWhenQuiet();

  vi.advanceTimersByTime(5000);
  const seen = minutes.map((minute) => {
    utilization = minute;
    if (minute === BURST) megabytes = 300;
    vi.advanceTimersByTime(60_000);
    return megabytes;
  });
  expect(seen).toEqual(expected);
});
