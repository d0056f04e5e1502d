/** Faults that last. Each resolves once it holds, with the way to end it. */
import { setTimeout as sleep } from "node:timers/promises";
import { LARGE_BYTES } from "./targets.ts";

/** SQLite's log is used again and again, so it may take its 4 MB before it needs the disk. */
const MOST_WRITES_TO_FILL = 40;

export const CONDITIONS = {
  async "dead consumer"({ member }) {
    await member.consumer.stop("SIGKILL");
    return () => {};
  },

  "frozen consumer"({ member: { consumer } }) {
    consumer.child.kill("SIGSTOP");
    return () => consumer.child.kill("SIGCONT");
  },

  async "full data disk"({ world, member, excuse }, particulars) {
    const isAlone = world.members.length === 1;
    // In a cluster only caches and code are there, so it is starts that fail.
    excuse(isAlone ? "writes" : "all");
    member.disks.data.fill(particulars);
    if (isAlone) await writeUntilRefused(world);
    return () => member.disks.data.free();
  },

  "full system disk"({ member, excuse }, particulars) {
    // No instance can start then.
    excuse("all");
    member.disks.system.fill(particulars);
    return () => member.disks.system.free();
  },

  async "hanging upstream"({ world }, { ending }) {
    const { promise, resolve } = Promise.withResolvers();
    const { ended } = await world.load.holdOnEach(promise, { manner: "hung" });
    return async () => {
      if (ending !== "never") resolve(ending);
      await ended;
      resolve("reset");
    };
  },

  "slow clients": ({ world }) => repeatOnEach(world, (target) => [{ manner: "slow", ...largeFor(target) }]),

  "clients that hang up": ({ world }) =>
    repeatOnEach(world, (target) => [
      { manner: "leaves while it waits", heldUntil: sleep(300), leavesWhenHeld: true },
      { manner: "leaves in upload", ...largeFor(target) },
      { manner: "leaves in download", ...largeFor(target) },
    ]),
};

function largeFor({ operations, isPlain }) {
  const upload = operations.includes("upload") && { operation: "upload", bodyBytes: 200_000 };
  return isPlain ? {} : { ...upload, answerBytes: LARGE_BYTES };
}

function repeatOnEach({ targets, load }, wishesFor) {
  const { promise: over, resolve } = Promise.withResolvers();
  let isOver = false;
  const lanes = targets.map(async (target) => {
    do {
      for (const wishes of wishesFor(target)) await load.send(target, wishes).ended;
      await Promise.race([sleep(10 * load.pauseMs), over]);
    } while (!isOver);
  });
  return () => {
    isOver = true;
    resolve();
    return Promise.all(lanes);
  };
}

async function writeUntilRefused({ load, targets: [target] }) {
  for (let count = 0; count < MOST_WRITES_TO_FILL; count++) {
    const { status } = await load.send(target, { operation: "state", bodyBytes: 900_000 }).ended;
    if (status !== 200) return;
  }
  throw new Error("The disk is full, and yet no write is refused");
}
