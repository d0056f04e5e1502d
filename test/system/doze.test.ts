import { readFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { supervisor } from "../../runners/supervisor/supervisor.ts";
import { built, call } from "../conformance/contract.ts";
import { residentHost } from "../support/host.ts";
import { descendantsOf, lacks, unlessGone } from "../support/machine.ts";

const COUNTER = "let calls = 0; export default { fetch: () => Response.json(++calls) };";

function statesOfWorkerd() {
  const stats = descendantsOf(process.pid).map((pid) =>
    unlessGone(() => readFileSync(`/proc/${pid}/stat`, "utf8")),
  );
  return stats.flatMap((stat) => /\(workerd\) (\w)/.exec(stat)?.[1] ?? []);
}

test.skipIf(lacks("bubblewrap"))(
  "an idle instance is frozen, goes on at its next call, and can be stopped frozen",
  async () => {
    const runner = supervisor(await residentHost({ spareSandboxes: 0, idleMs: 300_000 }), "bubblewrap");
    onTestFinished(() => runner.close());
    const [revision, artifact] = await built({ source: COUNTER });
    await runner.deploy(revision, artifact);
    const now = performance.now.bind(performance);
    let skewMs = 0;
    const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + skewMs);
    onTestFinished(() => clock.mockRestore());

    for (const count of ["1", "2"]) {
      expect((await call(runner, revision, "/").done).text).toBe(count);
      expect(statesOfWorkerd()).not.toEqual(["T"]);
      skewMs += 30_000;
      await expect.poll(statesOfWorkerd).toEqual(["T"]);
    }
    await runner.undeploy(revision);
    expect(statesOfWorkerd()).toEqual([]);
  },
);
