/** Faults that happen at one moment. Each finds a call in flight on every function, which `letGo` lets finish. */
import { setTimeout as sleep } from "node:timers/promises";
import { unlessGone } from "../support/machine.ts";
import { censusOf, instancesOf, watchersOf } from "./census.ts";

/** Several times the turns of its event loop that a server needs to put a batch on the disk. */
const ROUND_TRIPS = 25;

const kill = (pid) => unlessGone(() => process.kill(pid, "SIGKILL"));

export const STRIKES = {
  /** All of an instance, or any one of its processes: its sandbox, its engine or its bridge. */
  async "kill instances"({ world, member, random, excuse }, { share, isWhole }) {
    excuse("all");
    const instances = random.shuffled(instancesOf(member));
    for (const pids of instances.slice(0, Math.ceil(share * instances.length)))
      (isWhole ? pids : [random.pick(pids)]).forEach(kill);
    if (random.chance(share)) await world.knative?.controller.scaleDown();
  },

  async "kill server"(scene, { withWatcher, ...particulars }) {
    const { world, member, excuse } = scene;
    excuse("all");
    await replaceServer(scene, particulars, async () => {
      const watchers = withWatcher ? watchersOf(member) : [];
      // On a busy machine these take long, and so the allowance grows with the server's own delays and no further.
      const workingAt = Date.now();
      for (let count = 0; count < ROUND_TRIPS; count++) await member.api("", "GET", "/healthz");
      watchers.forEach(kill);
      const ended = member.endServer("SIGKILL");
      world.history.kills.push({ workingAt, killedAt: Date.now() });
      await ended;
    });
  },

  async "stop server"(scene, particulars) {
    const { world, member, excuse, letGo } = scene;
    excuse("unstarted");
    await replaceServer(scene, particulars, async () => {
      const [{ status }] = await Promise.all([member.endServer("SIGTERM"), sleep(200).then(letGo)]);
      if (status !== 0) world.history.mishaps.push(`${member.name} stopped with status ${status}`);
    });
  },

  deploy: ({ world }) => world.changes.deploy(),
  release: ({ world }) => world.changes.release(),
  rollback: ({ world }) => world.changes.rollback(),
  "set secret": ({ world }) => world.changes.setSecret(),
};

/** On a full disk the next server may refuse to start. The round's end then starts another. */
async function replaceServer({ world, member, mustGo, letGo }, { deployMsBefore }, end) {
  const deployed = deployMsBefore === undefined ? undefined : world.changes.deploy();
  await sleep(deployMsBefore ?? 0);
  mustGo.push(...censusOf(member));
  await end();
  letGo();
  await deployed;
  await member.startServer();
}
