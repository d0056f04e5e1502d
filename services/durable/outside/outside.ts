/** Keeps promises in a Resonate server, and polls it for the tasks of all orgs. */
import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { Clock } from "../../../model/clock.ts";
import { kindOf, nameOf, runOf } from "../../../model/durable.ts";
import { LIMITS } from "../../../model/limits.ts";
import type { Logger } from "../../../model/log.ts";
import { PlacementName } from "../../../model/names.ts";
import { ALONE, type Peers } from "../../../model/peers.ts";
import { type Answer, type Message, PromiseRecord, type Request } from "../../../model/resonate.ts";
import { type Placement, placementKey } from "../../../model/revision.ts";
import { projectIsGone } from "../../../store/data-quota.ts";
import type { StepRecord } from "../../../store/durable/promises.ts";
import type { Store } from "../../../store/store.ts";
import type { Backend, BackendEvents, ReadyTask } from "../backend.ts";
import { Connection, type OutsideSettings } from "./connection.ts";
import {
  innerAnswer,
  innerId,
  innerPromise,
  outerData,
  outerId,
  REQUEST_TAG,
  RUN_TAG,
  type Scope,
} from "./translation.ts";

/** Of one project's environment. The server sends the others again. */
const MOST_READY = 20_000;
const PER_PAGE = 100;
const CHECKED_AT_ONCE = 100;

const Unblocked = z.object({ placement: PlacementName, outer: PromiseRecord });

interface OutsideParts extends BackendEvents {
  store: Pick<Store, "runs" | "orgs" | "projects">;
  peers?: Peers;
  clock: Clock;
  logger: Logger;
}

export class Outside implements Backend {
  readonly #parts: OutsideParts;
  readonly #connection: Connection;
  readonly #address: string;
  /** The version of each task that has been sent here, by id. */
  readonly #ready = new Map<string, Map<string, number>>();
  /** The server knows only that Loams listens. Clients that are forgotten here ask again within a minute. */
  readonly #listeners = new LRUCache<string, Set<string>>({ max: 10_000 });
  /** A client may have asked any server, and the news comes to one. */
  readonly #unblock: (news: z.infer<typeof Unblocked>) => void;
  #lastChecked: (Placement & { id: string }) | undefined;
  #polling: Promise<void> | undefined;

  constructor(settings: OutsideSettings, parts: OutsideParts) {
    this.#parts = parts;
    this.#connection = new Connection(settings, parts.logger);
    this.#address = `poll://any@${settings.group}`;
    this.#unblock = (parts.peers ?? ALONE).announcer("unblocked", Unblocked, ({ placement, outer }) => {
      const promise = innerPromise(outer);
      for (const address of this.#listeners.get(outer.id) ?? [])
        parts.onMessage(placement, address, { kind: "unblock", data: { promise } });
      this.#listeners.delete(outer.id);
    });
  }

  async start(): Promise<void> {
    this.#polling = this.#connection.poll((message) => {
      this.#receive(message).catch((err) =>
        this.#parts.logger.error({ err }, "A message from Resonate was lost"),
      );
    });
  }

  /** The server hands each task to one poller, so one that went on polling would keep tasks from the other workers. */
  stop(): void {
    if (this.#parts.peers?.self !== undefined) this.#connection.stopPolling();
  }

  async send(placement: Placement, request: Request): Promise<Answer> {
    const { store, clock, onCreated } = this.#parts;
    // The server takes a heartbeat only for tasks of one origin.
    if (request.kind === "task.heartbeat" && request.data.tasks.length > 1) {
      for (const task of request.data.tasks)
        await this.send(placement, { ...request, data: { ...request.data, tasks: [task] } });
      return { status: 200 };
    }
    const sender = { scope: await this.#scopeOf(placement), address: this.#address, requestId: randomUUID() };
    const action = "action" in request.data ? request.data.action : request;
    // The run comes first, so that its deployment is kept for as long as its promise exists.
    if (action.kind === "promise.create" && runOf(action.data) === action.data.id)
      await store.runs.begin(store.orgs.get(placement.org), placement, {
        ...action.data,
        createdAt: clock.now(),
      });
    if (request.kind === "promise.register_listener") {
      const key = outerId(sender.scope, request.data.awaited);
      const addresses = this.#listeners.get(key) ?? new Set();
      if (addresses.size < LIMITS.waitersPerPromise)
        this.#listeners.set(key, addresses.add(request.data.address));
    }

    const wrap = (inner: Request): object =>
      this.#connection.enveloped(inner.kind, outerData(sender, inner, wrap));
    const reply = await this.#connection.send(request.kind, outerData(sender, request, wrap));
    const outer = reply.promise ?? reply.action?.promise;
    const promise = outer && innerPromise(outer);
    if (promise && outer.tags[REQUEST_TAG] === sender.requestId) onCreated(placement, promise);
    if (promise) await this.#follow(placement, promise);
    return innerAnswer(reply);
  }

  async ready(placement: Placement, limit: number): Promise<ReadyTask[]> {
    const waiting = this.#ready.get(placementKey(placement)) ?? new Map<string, number>();
    const tasks: ReadyTask[] = [];
    while (tasks.length === 0 && waiting.size > 0) {
      const some = [...waiting.entries().take(limit)];
      for (const [id] of some) waiting.delete(id);
      const read = some.map(async ([id, version]) => {
        const { promise } = await this.send(placement, { kind: "promise.get", data: { id } });
        if (promise?.state === "pending" && kindOf(promise) === "call") tasks.push({ promise, version });
      });
      await Promise.all(read);
    }
    if (waiting.size === 0) this.#ready.delete(placementKey(placement));
    return tasks;
  }

  async sent(): Promise<void> {}

  async stepsOf(placement: Placement, run: string, limit: number): Promise<StepRecord[]> {
    const tags = { [RUN_TAG]: outerId(await this.#scopeOf(placement), run) };
    const steps = new Map<string, StepRecord>();
    for (const state of ["pending", undefined]) {
      for (
        let cursor: string | undefined, isMore = true;
        isMore && steps.size < limit;
        isMore = cursor !== undefined
      ) {
        const page = await this.#connection.send("promise.search", { state, tags, cursor, limit: PER_PAGE });
        for (const promise of page.promises?.map(innerPromise) ?? []) {
          const isSmall = (promise.value.data?.length ?? 0) <= 2 * LIMITS.shownValueBytes;
          steps.set(promise.id, {
            ...promise,
            name: nameOf(promise),
            param: {},
            value: isSmall ? promise.value : {},
          });
        }
        cursor = page.cursor ?? undefined;
      }
    }
    return [...steps.values()].slice(0, limit);
  }

  /** A `Sweep`. It asks after some pending runs, whose end a crash or another client may have kept from the store. */
  async checkRuns(): Promise<boolean> {
    const { store, clock } = this.#parts;
    const runs = await store.runs.pending(this.#lastChecked, CHECKED_AT_ONCE);
    this.#lastChecked = runs.length < CHECKED_AT_ONCE ? undefined : runs.at(-1);
    for (const run of runs) {
      const { status } = await this.send(run, { kind: "promise.get", data: { id: run.id } });
      if (status === 404) await store.runs.abandon(run, run.id, clock.now());
    }
    return false;
  }

  async close(): Promise<void> {
    await Promise.all([this.#connection.close(), this.#polling]);
  }

  async #receive(message: Message): Promise<void> {
    const { store, onReady } = this.#parts;
    const outer = message.kind === "execute" ? message.data.task.id : message.data.promise.id;
    const inner = innerId(outer);
    if (!inner) return;
    const { project, projectId, environment } = inner.scope;
    const claim = await store.projects.claimOn(project);
    // Its project has been deleted, and the task would be sent again for as long as it lasts.
    if (claim?.id !== projectId)
      return void (await this.#connection.send("promise.settle", { id: outer, state: "rejected_canceled" }));
    const placement = { org: claim.org, project, environment };
    if (message.kind === "execute") {
      const waiting = this.#ready.get(placementKey(placement)) ?? new Map<string, number>();
      if (waiting.size < MOST_READY)
        this.#ready.set(placementKey(placement), waiting.set(inner.id, message.data.task.version));
      return onReady(placement);
    }
    this.#unblock({ placement, outer: message.data.promise });
  }

  async #follow(placement: Placement, promise: PromiseRecord): Promise<void> {
    if (promise.state !== "pending" && runOf(promise) === promise.id)
      await this.#parts.store.runs.end(placement, promise);
  }

  async #scopeOf({ org, project, environment }: Placement): Promise<Scope> {
    const claim = await this.#parts.store.projects.claimOn(project);
    if (claim?.org !== org) throw projectIsGone();
    return { project, projectId: claim.id, environment };
  }
}
