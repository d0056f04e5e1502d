/** A server and a CLI under their caps, and the kinds of row that the table has. */
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { freePort, get } from "../support/http.ts";
import { answering, project, run, serve } from "../support/loams.ts";
import { isAlive } from "../support/machine.ts";
import { cappedLoams, cpuSecondsOf, peakMegabytesOf } from "./cap.ts";
import { ok } from "./requests.ts";

/** What the chart gives a node's server for itself. As there, the cgroup has the instances' `memory_mb` on top. */
const SERVER_MB = 1024;
const CLI_MB = 1024;
/** Not a target, but far more than a refusal may keep the server's one thread from everyone else. */
const MOST_CPU_SECONDS = 5;

/** With `isSlice`, rows that are `costly` are left out. */
export function rigged({ instancesMb = 512, descriptors, env, isSlice = false } = {}) {
  let options, loams, witness;
  const rig = {};

  beforeAll(async () => {
    const [port, servicesPort] = [await freePort(), await freePort()];
    rig.servicesUrl = `http://127.0.0.1:${servicesPort}`;
    loams = cappedLoams(CLI_MB);
    options = {
      command: cappedLoams(SERVER_MB + instancesMb, descriptors),
      args: ["--port", String(port), "--services-port", String(servicesPort)],
      env: { LOAMS_MEMORY_MB: String(instancesMb), LOAMS_REVIEWED_QUERIES: "true", ...env },
    };
    rig.server = await serve(options);
    witness = (await rig.server.deploy(project("witness", { app: answering("alive") }))).app;
  });
  // So that one row's crash does not fail all that follow.
  afterEach(async () => {
    const { pid, data } = rig.server;
    if (isAlive(pid) && peakMegabytesOf(pid) < SERVER_MB) return;
    await rig.server.stop("SIGKILL");
    rig.server = await serve({ ...options, data });
  });
  afterAll(() => rig.server.stop());

  function row(name, { costly, needs }, body) {
    if (isSlice && costly) return;
    test.skipIf(needs === false)(name, async () => {
      const failure = await body().catch((error) => error);
      const { pid, output, api } = rig.server;
      const answer = await get(witness).catch((error) => ({ text: error.message }));
      expect(answer.text, `The server's last words: ${output.stderr.slice(-1000)}`).toBe("alive");
      expect((await api("GET", "/v1/whoami")).status).toBe(200);
      expect(peakMegabytesOf(pid), "The server's peak in MB").toBeLessThan(SERVER_MB);
      if (failure) throw failure;
    });
  }

  async function expectRefusal(attempt, { refusal, cpuSeconds = MOST_CPU_SECONDS }) {
    const { pid } = rig.server;
    const before = cpuSecondsOf(pid);
    const said = await attempt().then(
      () => "It was taken",
      (error) => error.message,
    );
    expect(said, said.slice(0, 500)).toMatch(refusal);
    expect(cpuSecondsOf(pid) - before, "The server's CPU seconds").toBeLessThan(cpuSeconds);
  }

  return Object.assign(rig, {
    /** `attempt` must resolve at `under`, and at `over` reject with a message that has `refusal`. */
    limit: (name, bounds, attempt) =>
      row(name, bounds, async () => {
        await attempt(bounds.under);
        await expectRefusal(() => attempt(bounds.over), bounds);
      }),

    /** For a limit that cuts or drops. `keep` says how much was kept: all at `under`, and at `over` no more than `most`. */
    cut: (name, { under, over, most = under, ...rest }, keep) =>
      row(name, rest, async () => {
        expect(await keep(under)).toBe(under);
        expect(await keep(over)).toBeLessThanOrEqual(most);
      }),

    /** For what is within the stated limits, and as dear to refuse as it can be made. */
    refuses: (name, bounds, attempt) => row(name, bounds, () => expectRefusal(attempt, bounds)),

    /** For several limits at their edge together. */
    takes: (name, bounds, attempt) => row(name, bounds, async () => void (await attempt())),

    api: (...request) => ok(rig.server.api(...request)),

    allow: (policy) => rig.api("PATCH", "/v1/orgs/default", { policy }),

    /** Runs the CLI under its cap. Rejects with what it printed. */
    async cli(...words) {
      const { status, stdout, stderr } = await run(words, { command: loams, env: rig.server.credentials });
      if (status !== 0) throw new Error(status === null ? `It was killed. ${stderr.slice(-1000)}` : stderr);
      return { stdout, stderr };
    },

    /** Gives the first function's URL, and the build's warnings. */
    async deploy(folder) {
      const { stdout, stderr } = await rig.cli("deploy", folder, "--json");
      return { url: JSON.parse(stdout).functions[0].urls[0]?.slice(0, -1), stderr };
    },
  });
}
