/** The life of a promise and its task. Every function here works within one transaction, at one moment. */
import {
  type DataOf,
  isTimer,
  type Payload,
  type PromiseRecord,
  type PromiseState,
  stateAtTimeout,
  TAGS,
} from "../../../model/resonate.ts";
import type { PromiseChange } from "../../../store/durable/change.ts";
import type { Entry, Task } from "../../../store/durable/entry.ts";

/** How long a worker has to acquire a task that it was sent. */
const RESEND_MS = 30_000;

export class Transition {
  readonly now: number;
  readonly change: PromiseChange;
  readonly created: PromiseRecord[] = [];
  /** To be sent once the change has reached the disk. */
  readonly unblocks: { address: string; promise: PromiseRecord }[] = [];

  constructor(change: PromiseChange, now: number) {
    this.change = change;
    this.now = now;
  }

  /** A promise whose time has passed times out before anyone sees it. */
  async find(id: string): Promise<Entry | undefined> {
    const entry = await this.change.find(id);
    if (entry?.promise.state === "pending" && entry.promise.timeoutAt <= this.now)
      await this.settle(entry, stateAtTimeout(entry.promise), {}, entry.promise.timeoutAt);
    return entry;
  }

  /** For a promise that is not part of the answer: its param and value may be missing. */
  async findBare(id: string): Promise<Entry | undefined> {
    const entry = await this.change.findBare(id);
    return entry?.promise.state === "pending" && entry.promise.timeoutAt <= this.now ? this.find(id) : entry;
  }

  async create({ id, param, tags, timeoutAt }: DataOf<"promise.create">): Promise<Entry> {
    const createdAt = Math.min(this.now, timeoutAt);
    const promise: PromiseRecord = { id, state: "pending", param, value: {}, tags, timeoutAt, createdAt };
    const entry: Entry = { promise, callbacks: [], listeners: [] };
    if (TAGS.target in tags) {
      entry.task = { state: "pending", version: 0, resumes: [] };
      const delay = Number(tags[TAGS.delay]);
      if (Number.isSafeInteger(delay) && delay > this.now) entry.taskAt = delay;
      else this.offer(entry, entry.task);
    }
    this.change.add(entry);
    this.created.push(promise);
    await this.find(id);
    return entry;
  }

  /** The first settlement is the only one. */
  async settle(entry: Entry, state: PromiseState, value: Payload, settledAt = this.now): Promise<void> {
    if (entry.promise.state !== "pending") return;
    const promise = { ...entry.promise, state, value, settledAt };
    entry.promise = promise;
    if (entry.task) this.move(entry, entry.task, "fulfilled").resumes = [];
    for (const address of entry.listeners.splice(0)) this.unblocks.push({ address, promise });
    for (const id of entry.callbacks.splice(0)) {
      const awaiter = await this.change.findBare(id);
      if (!awaiter?.task || awaiter.task.state === "fulfilled") continue;
      if (!awaiter.task.resumes.includes(promise.id)) awaiter.task.resumes.push(promise.id);
      if (awaiter.task.state === "suspended") this.offer(awaiter, awaiter.task);
    }
  }

  /** Whatever the task was waiting for, it no longer is. */
  move(entry: Entry, { version, resumes }: Task, state: Task["state"]): Task {
    entry.task = { state, version, resumes };
    entry.taskAt = undefined;
    entry.readyAt = undefined;
    return entry.task;
  }

  /** A timer has a task only because it has a target. There is nothing to run, so nobody is woken for it. */
  offer(entry: Entry, task: Task): void {
    this.move(entry, task, "pending");
    if (!isTimer(entry.promise)) entry.readyAt = this.now;
  }

  lease(entry: Entry, task: Task, { pid, ttl }: { pid: string; ttl: number }): void {
    Object.assign(this.move(entry, task, "acquired"), { version: task.version + 1, resumes: [], pid, ttl });
    entry.taskAt = this.now + ttl;
  }

  async sent(id: string, version: number): Promise<void> {
    const entry = await this.change.findBare(id);
    if (entry?.readyAt === undefined || entry.task?.version !== version) return;
    entry.readyAt = undefined;
    entry.taskAt = this.now + RESEND_MS;
  }

  /** Does what time alone has made due: a timeout, or the end of a lease, a delay or the wait for a worker. */
  async wake(id: string): Promise<void> {
    const entry = await this.findBare(id);
    if (entry?.task && entry.taskAt !== undefined && entry.taskAt <= this.now) this.offer(entry, entry.task);
  }
}
