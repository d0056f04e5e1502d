/** Plays the rounds of a plan against a world, and completes its history. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { censusOf, strayFilesOf } from "./census.ts";
import { BATCH_MS } from "./checks/usage.ts";
import { CONDITIONS } from "./conditions.ts";
import { eventually } from "./member.ts";
import { endsServer } from "./plan.ts";
import { randomOf } from "./random.ts";
import { STRIKES } from "./strikes.ts";
import { revive, statusOf } from "./world.ts";

const KEYS_PER_READ = 100;
/** On a busy machine a deploy may take longer than a call is allowed. */
const LONGEST_HOLD_MS = 4000;

/** It ends with every function answering again. */
export async function play(world, seed, { number, conditions, strike, pauseMs, isLate, member: which }) {
  const { members, load, targets, history } = world;
  const member = members[which % members.length];
  const excuses = [];
  const excuse = (covers) => excuses.push({ covers, from: Date.now() });
  const scene = { world, member, excuse, mustGo: [], random: randomOf(seed, "victims", number) };

  // Disks come last and go first, so that the other conditions hold for all of that time.
  const isOfDisk = ({ kind }) => kind.endsWith("disk");
  const begin = async (some) => {
    const endings = [];
    for (const condition of some) endings.push(await CONDITIONS[condition.kind](scene, condition));
    return () => Promise.all(endings.map((end) => end()));
  };
  const fall = async () => {
    const { promise, resolve: letGo } = Promise.withResolvers();
    const { ended } = await load.holdOnEach(Promise.race([promise, sleep(LONGEST_HOLD_MS)]));
    await STRIKES[strike.kind]({ ...scene, letGo }, strike);
    letGo();
    await ended;
  };

  const endOthers = await begin(conditions.filter((it) => !isOfDisk(it)));
  const freeDisks = await begin(conditions.filter(isOfDisk));
  await sleep(pauseMs + (isLate ? BATCH_MS : 0));
  if (!isLate) await fall();
  await freeDisks();
  if (isLate) await sleep(endsServer(strike) ? BATCH_MS + 250 : 0).then(fall);
  await endOthers();

  await revive(world);
  await Promise.all(targets.map((target) => load.succeed(target)));
  history.excuses.push(...excuses.map((it) => ({ ...it, to: Date.now() })));
  if (scene.mustGo.length > 0)
    await noteLeftovers(history, () => censusOf(member).filter((it) => scene.mustGo.includes(it)));
}

/** Reads back all that was written, stops the servers, and looks at what remains. */
export async function finish(world) {
  const { members, gateway, load, history } = world;
  await load.stop();
  await readBack(world);
  const published = history.calls.filter((it) => it.operation === "publish" && it.status === 200);
  // The checks name those that never come.
  await eventually(() => expect(published.every((it) => history.events.has(it.id))).toBe(true)).catch(
    () => {},
  );

  for (const member of members) {
    const isDrained = async () =>
      expect((await statusOf(member, gateway)).meter).toMatchObject({ spooled_bytes: 0 });
    await eventually(isDrained);
  }
  for (const member of members.toReversed()) {
    const { status } = await member.endServer("SIGTERM");
    if (status !== 0) history.mishaps.push(`${member.name} stopped with status ${status}`);
    await member.consumer.stop();
    history.records.push(...member.consumer.records());
    history.leftovers.push(...censusOf(member), ...strayFilesOf(member));
  }
}

async function readBack({ targets, load, history }) {
  for (const target of targets) {
    const writes = history.calls.filter(
      (call) =>
        call.function === target.name &&
        call.environment === target.environment &&
        ["kv", "state", "bucket"].includes(call.operation),
    );
    for (let at = 0; at < writes.length; at += KEYS_PER_READ) {
      const keys = writes.slice(at, at + KEYS_PER_READ).map(({ operation, id }) => ({ operation, id }));
      const { result } = await load.succeed(target, { operation: "read", body: JSON.stringify(keys) });
      for (const [index, { id }] of keys.entries()) history.stored.set(id, result[index]);
    }
  }
}

/** The watcher of a killed server may still be at work. */
async function noteLeftovers(history, find) {
  await eventually(() => expect(find()).toEqual([])).catch(() => history.leftovers.push(...find()));
}
