/** Holds the embedded server to the reference server of Resonate's SDK, request for request. */
import * as fc from "fast-check";
import { beforeAll, expect, test, vi } from "vitest";
import { isTimer, Request } from "../../model/resonate.ts";
import { Embedded } from "../../services/durable/embedded/embedded.ts";
import { ReferenceServer } from "../support/resonate.ts";
import { newStore } from "../support/store.ts";

const ORG = "default";
const IDS = ["a", "b", "a:0", "a:0.1"];
const HEAD = { corrId: "", version: "" };
const logger = { info() {}, warn() {}, error: vi.fn() };

const id = fc.constantFrom(...IDS);
const pid = fc.constantFrom("p", "p", "p", "q");
const ttl = fc.constantFrom(10, 40_000);
const payload = fc.constantFrom({}, { data: "MQ==" }, { headers: { a: "b" }, data: "" });
const target = fc.constantFrom("poll://any@one", "poll://uni@two/p");
const tags = fc.oneof(
  { weight: 6, arbitrary: fc.record({ "resonate:target": target }) },
  {
    weight: 2,
    arbitrary: fc.constantFrom(
      {},
      { "resonate:scope": "local" },
      { "resonate:scope": "global" },
      { "resonate:timer": "true" },
    ),
  },
  { weight: 1, arbitrary: fc.record({ "resonate:target": target, "resonate:timer": fc.constant("true") }) },
  {
    weight: 1,
    arbitrary: fc.record({ "resonate:target": target, "resonate:delay": fc.constantFrom("25", "soon") }),
  },
);

/** `lag` is how far a request's version is behind the task's, and `lifeMs` how long from now a promise lasts. */
const step = fc.record({
  kind: fc.constantFrom(
    ...Request.options.map((it) => it.shape.kind.value),
    ...["promise.create", "task.create", "task.create", "task.acquire", "task.suspend", "task.suspend"],
  ),
  id,
  other: id,
  others: fc.array(id, { maxLength: 2 }),
  pid,
  ttl,
  payload,
  target,
  tags,
  isCreate: fc.boolean(),
  lag: fc.constantFrom(0, 0, 0, 0, 1),
  lifeMs: fc.constantFrom(0, 15, 50_000, 1e9, 1e9, 1e9),
  state: fc.constantFrom("resolved", "rejected", "rejected_canceled"),
  afterMs: fc.constantFrom(0, 0, 0, 1, 10, 30_000),
});

function requestOf(step, now, reference) {
  const { kind, id, other, pid, ttl, payload, state } = step;
  const version = (reference.tasks.get(id)?.version ?? 0) - step.lag;
  const wrap = (kind, data) => ({ kind, head: HEAD, data });
  const create = (id) => {
    const tags = { ...step.tags, ...(id.startsWith("a") && { "resonate:branch": "a" }) };
    return wrap("promise.create", { id, timeoutAt: now + step.lifeMs, param: payload, tags });
  };
  const settle = (id) => wrap("promise.settle", { id, state, value: payload });
  const callback = (awaited) => wrap("promise.register_callback", { awaited, awaiter: id });
  const special = {
    "promise.create": create(id),
    "promise.settle": settle(id),
    "promise.register_callback": callback(other),
    "promise.register_listener": wrap(kind, { awaited: id, address: step.target }),
    "task.create": wrap(kind, { pid, ttl, action: create(id) }),
    "task.suspend": wrap(kind, {
      id,
      version,
      actions: [other, ...step.others].slice(step.lag).map(callback),
    }),
    "task.fulfill": wrap(kind, { id, version, action: settle(step.lag ? other : id) }),
    "task.fence": wrap(kind, { id, version, action: step.isCreate ? create(other) : settle(other) }),
    "task.heartbeat": wrap(kind, { pid, tasks: [{ id, version }] }),
  };
  return special[kind] ?? wrap(kind, { id, version, pid, ttl });
}

const byText = (a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b));

/** A reason's words are each server's own, and the protocol orders neither preloads nor resumes. */
function comparable({ status, promise, task, preload, action }) {
  return {
    status,
    promise,
    task: task && { ...task, resumes: task.resumes.toSorted() },
    preload: preload?.toSorted((a, b) => byText(a.id, b.id)),
    action: action && comparable(action),
  };
}

function answerOf({ head, data }) {
  return {
    ...(typeof data === "object" && data),
    status: head.status,
    action: data.action && answerOf(data.action),
  };
}

let store;
beforeAll(async () => {
  store = await newStore(logger);
  await store.orgs.create(ORG, {});
});

async function withBoth(work) {
  await store.projects.claim(ORG, "shop");
  const placement = { org: ORG, project: "shop", environment: "development" };
  const reference = new ReferenceServer();
  const messages = [];
  const clock = { time: 1, now: () => clock.time, after: () => () => {} };
  const onMessage = (_, address, message) => messages.push({ address, message });
  const ours = new Embedded({ store, clock, logger, onMessage, onReady() {}, onCreated() {} });
  const statuses = [];

  async function send(request) {
    const parsed = Request.safeParse(request);
    const answer = parsed.success ? await ours.send(placement, parsed.data) : { status: 400 };
    expect(comparable(answer), JSON.stringify(request)).toEqual(
      comparable(answerOf(reference.apply(clock.time, request).response)),
    );
    statuses.push(`${request.kind} ${answer.status}`);
  }

  /** The reference also sends tasks that have since ended or been taken, and those of timers. Nobody could run them. */
  async function compareMessages() {
    for (const task of await ours.ready(placement, 100)) {
      await ours.sent(placement, task);
      const message = { kind: "execute", data: { task: { id: task.promise.id, version: task.version } } };
      messages.push({ address: task.promise.tags["resonate:target"], message });
    }
    const isRunnable = ({ id }) =>
      reference.tasks.get(id).state === "pending" && !isTimer(reference.promises.get(id));
    const theirs = reference.outgoing
      .splice(0)
      .filter(({ message }) => !message.data.task || isRunnable(message.data.task));
    const listed = (all) =>
      all
        .map(({ address, message: { kind, data } }) => [kind, (data.task ?? data.promise).id, address, data])
        .sort(byText);
    expect(listed(messages.splice(0))).toEqual(listed(theirs));
  }

  try {
    await work({ ours, reference, clock, send, compareMessages });
    for (const kind of ["promise.get", "task.get"]) for (const id of IDS) await send({ kind, data: { id } });
    expect(logger.error).not.toHaveBeenCalled();
    return statuses;
  } finally {
    await store.projects.delete("shop");
  }
}

const steps = fc.array(step, { minLength: 25, maxLength: 50 });

/** On PostgreSQL each property makes thousands of transactions. */
const SLOW = { timeout: 180_000 };

test("the two answer alike, and send the same messages, as their timers run", SLOW, async () => {
  const seen = new Set();
  const property = fc.asyncProperty(steps, async (steps) => {
    const statuses = await withBoth(async ({ ours, reference, clock, send, compareMessages }) => {
      for (const step of steps) {
        clock.time += step.afterMs;
        if (step.afterMs > 0) {
          await ours.wake();
          reference.apply(clock.time, { kind: "debug.tick", data: { time: clock.time } });
          // The reference times out a promise with no target only when it is read.
          for (const { id, state, timeoutAt } of reference.promises.values())
            if (state === "pending" && timeoutAt <= clock.time)
              await send({ kind: "promise.get", data: { id } });
          await compareMessages();
        }
        await send(requestOf(step, clock.time, reference));
        await compareMessages();
      }
    });
    for (const status of statuses) seen.add(status);
  });
  await fc.assert(property, { seed: 6, numRuns: 40, endOnFailure: true });
  const kinds = Request.options.map((it) => `${it.shape.kind.value} 200`);
  expect([...seen]).toEqual(
    expect.arrayContaining([...kinds, "task.suspend 300", "task.suspend 422", "task.fence 409"]),
  );
});

test("they answer alike when no timer runs, and only a request finds that time is up", SLOW, async () => {
  const property = fc.asyncProperty(steps, async (steps) => {
    await withBoth(async ({ reference, clock, send }) => {
      for (const step of steps) {
        clock.time += step.afterMs;
        await send(requestOf(step, clock.time, reference));
      }
    });
  });
  await fc.assert(property, { seed: 7, numRuns: 40, endOnFailure: true });
  expect(await store.dataBytesOf(ORG)).toBe(0);
});
