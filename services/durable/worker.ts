/** The server as a Resonate worker: it holds a task's lease while a function replays it, and sees to what fails. */
import { LRUCache } from "lru-cache";
import type { Clock } from "../../model/clock.ts";
import { errorPayload, nameOf, runOf } from "../../model/durable.ts";
import type { Gateway } from "../../model/internal-call.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Logger } from "../../model/log.ts";
import type { Peers } from "../../model/peers.ts";
import { type Answer, type PromiseRecord, type Request, TAGS } from "../../model/resonate.ts";
import { type Placement, placementKey, type Revision } from "../../model/revision.ts";
import type { SiteFunction } from "../../model/site.ts";
import type { Store } from "../../store/store.ts";
import type { FunctionNotes } from "../notes.ts";
import { type Backend, type BackendEvents, pidOf, type ReadyTask } from "./backend.ts";
import { Replay, type Work } from "./replay.ts";
import { type Failure, type Streak, setback } from "./setback.ts";
import { type Versions, workerOf } from "./targets.ts";

const LEASE_MS = 30_000;
const HEARTBEAT_MS = 10_000;
const FAILURE_LENGTH = 1000;
/** A replay that brings its instance down fails those beside it, so a task's last tries are not taken together. */
const SUSPECT_FAULTS = LIMITS.replayFaults - 3;
const WAIT_FOR_TURN_MS = 5000;

export interface WorkerParts {
  store: Pick<Store, "runs" | "projects">;
  backend: Backend;
  gateway: Gateway;
  versions: Versions;
  /** Sends a message to a worker that polls. */
  onMessage: BackendEvents["onMessage"];
  peers?: Peers;
  notes: FunctionNotes;
  redact(placement: Placement, text: string): string;
  /** Lets a revision call the services, though no route may lead to it. Returns the way to end that. */
  vouchFor(revision: Revision): () => void;
  clock: Clock;
  logger: Logger;
}

/** A task that has been acquired. `bytes` is about what its arguments and finished steps hold until it has run. */
interface Taken {
  bytes: number;
  replay(signal: AbortSignal): Promise<void>;
}

export class Worker {
  readonly #parts: WorkerParts;
  readonly #pid: string;
  readonly #replays = new Map<string, Replay>();
  /** `pauseMs` is there until the pause has begun. */
  readonly #streaks = new LRUCache<string, Streak & { pauseMs?: number }>({ max: 100_000 });
  /** The revisions on which a task is having one of its last tries. */
  readonly #trials = new Set<string>();

  constructor(parts: WorkerParts) {
    this.#parts = parts;
    this.#pid = pidOf(parts.peers?.self);
  }

  /** Resolves once the task is no longer ready; with the replay to run, if it has come to that. */
  async take(placement: Placement, ready: ReadyTask): Promise<Taken | undefined> {
    const { store, backend, versions, onMessage } = this.#parts;
    const { promise, version } = ready;
    const { id } = promise;
    const run = await store.runs.find(placement, runOf(promise));
    const fn = workerOf(await versions.of(placement, run?.deployment ?? null), promise);
    if (!fn) {
      await backend.sent(placement, ready);
      return void onMessage(placement, promise.tags[TAGS.target] ?? "", {
        kind: "execute",
        data: { task: { id, version } },
      });
    }
    if (run && run.state !== "pending") {
      const value = errorPayload("Canceled", "The run has ended");
      return void (await backend.send(placement, {
        kind: "promise.settle",
        data: { id, state: "rejected_canceled", value },
      }));
    }

    // A pause is a lease that nobody renews, so it is kept where the task is, and holds nothing here.
    const streak = this.#streaks.get(keyOf(placement, id));
    const trial = streak && streak.faults >= SUSPECT_FAULTS ? keyOf(placement, fn.revision.id) : undefined;
    const pauseMs = streak?.pauseMs ?? (trial && this.#trials.has(trial) ? WAIT_FOR_TURN_MS : undefined);
    delete streak?.pauseMs;
    const acquire = (ttl: number): Promise<Answer> =>
      backend.send(placement, { kind: "task.acquire", data: { id, version, pid: this.#pid, ttl } });
    if (pauseMs !== undefined) return void (await acquire(pauseMs));

    if (trial) this.#trials.add(trial);
    const endTrial = (): void => void (trial && this.#trials.delete(trial));
    const { task, preload = [] } = await acquire(LEASE_MS).catch((error) => {
      endTrial();
      throw error;
    });
    if (!task) return void endTrial();
    const work = { task, promise, preload: this.#current(preload) };
    const bytes = [promise, ...work.preload].reduce(
      (sum, { param, value }) => sum + (param.data?.length ?? 0) + (value.data?.length ?? 0),
      0,
    );
    return { bytes, replay: (signal) => this.#replay(placement, fn, work, signal).finally(endTrial) };
  }

  /** A client's or a function's request. A replay's steps are watched on their way. */
  send(placement: Placement, request: Request, toldUsec?: number): Promise<Answer> {
    const send = (): Promise<Answer> => this.#parts.backend.send(placement, request);
    if (request.kind !== "task.fence" && request.kind !== "task.suspend") return send();
    const replay = this.#replays.get(keyOf(placement, request.data.id, request.data.version));
    if (!replay) return send();
    if (request.kind === "task.fence") return replay.watch(request.data, toldUsec, send);
    return send().then((answer) => ({ ...answer, preload: answer.preload && this.#current(answer.preload) }));
  }

  /** A step times out only when it is asked for, and the SDK would run one that a preload has as pending. */
  #current(preload: PromiseRecord[]): PromiseRecord[] {
    const now = this.#parts.clock.now();
    return preload.filter(({ state, timeoutAt }) => state !== "pending" || timeoutAt > now);
  }

  async #replay(placement: Placement, fn: SiteFunction, work: Work, signal: AbortSignal): Promise<void> {
    const { store, backend, redact, vouchFor, logger } = this.#parts;
    const { id, version } = work.task;
    const run = runOf(work.promise);
    const replay = new Replay(id);
    const heartbeat: Request = {
      kind: "task.heartbeat",
      data: { pid: this.#pid, tasks: [{ id, version }] },
    };
    const heart = setInterval(() => {
      backend
        .send(placement, heartbeat)
        .catch((err) => logger.warn({ err }, "A durable task's lease was not renewed"));
    }, HEARTBEAT_MS);
    this.#replays.set(keyOf(placement, id, version), replay);
    const stopVouching = vouchFor(fn.revision);
    const failed = await replay.run(this.#parts, fn, work, signal).finally(() => {
      clearInterval(heart);
      stopVouching();
      this.#replays.delete(keyOf(placement, id, version));
    });

    if (replay.hasProgressed || !failed) this.#streaks.delete(keyOf(placement, id));
    const failure = failed && {
      ...failed,
      message: redact(placement, failed.message).slice(0, FAILURE_LENGTH).toWellFormed(),
    };
    if (signal.aborted) await backend.send(placement, { kind: "task.release", data: { id, version } });
    else if (failure) await this.#setBack(placement, fn, work, failure, replay.invocationId);
    const cost = await replay.metered;
    if (!(await store.projects.isOwned(placement))) return;
    if (cost) await store.runs.addReplay(placement, run, { ...cost, failure: failure?.message ?? null });
    else if (failure) await store.runs.setFailure(placement, run, failure.message);
  }

  async #setBack(
    placement: Placement,
    fn: SiteFunction,
    { task: { id, version }, promise }: Work,
    failure: Failure,
    invocationId: string | undefined,
  ): Promise<void> {
    const { backend, notes } = this.#parts;
    const next = setback(this.#streaks.get(keyOf(placement, id)), failure);
    this.#streaks.set(keyOf(placement, id), next);
    const rejection = {
      id,
      state: "rejected",
      value: errorPayload("ReplayFailed", failure.message),
    } as const;
    const { reason } = await backend.send(
      placement,
      next
        ? { kind: "task.release", data: { id, version } }
        : {
            kind: "task.fulfill",
            data: { id, version, action: { kind: "promise.settle", data: rejection } },
          },
    );
    // The task was no longer this replay's when the call failed, so there is nothing to pause.
    if (reason) return void delete this.#streaks.get(keyOf(placement, id))?.pauseMs;
    const sequel = next ? `is replayed in ${next.pauseMs / 1000} s` : "is rejected";
    const message = `${nameOf(promise)} ${JSON.stringify(id)} ${sequel}: ${failure.message}`;
    notes.write(fn.revision, { level: next ? "warn" : "error", message, invocationId });
  }
}

function keyOf(placement: Placement, id: string, version?: number): string {
  return `${placementKey(placement)}/${version}/${id}`;
}
