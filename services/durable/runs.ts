/** What people and functions do with runs, on either back end. Whoever calls this has checked the right to. */

import { tooLarge } from "../../model/body.ts";
import type { Clock } from "../../model/clock.ts";
import { errorPayload, kindOf, nameOf, payloadOf, runOf } from "../../model/durable.ts";
import {
  type NewRun,
  type Run,
  type RunQuery,
  type Settlement,
  SHOWN_STATE,
  type WholeRun,
} from "../../model/durable-api.ts";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import { unknown } from "../../model/problems.ts";
import { type Answer, type Payload, type PromiseRecord, PromiseState, TAGS } from "../../model/resonate.ts";
import type { Placement } from "../../model/revision.ts";
import { stepCpuOf } from "../../store/durable/runs.ts";
import type { Store } from "../../store/store.ts";
import type { Backend } from "./backend.ts";
import { runView, stepView } from "./run-views.ts";
import { exporterOf, type Versions } from "./targets.ts";

const SETTLED_AS = { resolved: "resolved", rejected: "rejected", canceled: "rejected_canceled" } as const;

interface RunsParts {
  store: Pick<Store, "runs">;
  backend: Backend;
  versions: Versions;
  redact(placement: Placement, text: string): string;
  /** A run is older than what this server has seen, so `redact` must first be told of the stored secrets. */
  recall(placement: Placement): Promise<void>;
  clock: Clock;
}

export class Runs {
  readonly #parts: RunsParts;

  constructor(parts: RunsParts) {
    this.#parts = parts;
  }

  /** An id that is taken starts nothing, and gives the run that has it. `by` is the function that asks, if one does. */
  async start(placement: Placement, { name, id, args }: NewRun, by?: string): Promise<PromiseRecord> {
    const { backend, versions, clock } = this.#parts;
    const functions = versions.active(placement);
    const fn = exporterOf(functions, name, by);
    if (!fn) {
      // The run may have begun on a deployment that had the function.
      const { promise } = await backend.send(placement, { kind: "promise.get", data: { id } });
      if (promise && nameOf(promise) === name) return promise;
      const names = functions.flatMap(({ revision }) => revision.durable ?? []);
      const cause =
        names.length > 0
          ? unknown("durable function", name, names)
          : `no function in ${placement.environment} has a \`durable\` module`;
      throw new LoamsError("NOT_FOUND", `${JSON.stringify(name)} can't be started: ${cause}`);
    }
    const tags = {
      [TAGS.origin]: id,
      [TAGS.branch]: id,
      [TAGS.parent]: id,
      [TAGS.scope]: "global",
      [TAGS.target]: `poll://any@${fn.revision.function}`,
    };
    const param = limited("The arguments", payloadOf({ func: name, args, version: 1 }));
    const data = { id, tags, param, timeoutAt: clock.now() + LIMITS.runMs };
    return promiseIn(await backend.send(placement, { kind: "promise.create", data }), id);
  }

  async get(placement: Placement, id: string): Promise<PromiseRecord> {
    return promiseIn(await this.#parts.backend.send(placement, { kind: "promise.get", data: { id } }), id);
  }

  /** Doing the same again is no error. To cancel a run is to cancel all that it waits for too. */
  async settle(placement: Placement, { id, state: asked, value: given }: Settlement): Promise<PromiseRecord> {
    const { backend } = this.#parts;
    const found = await this.get(placement, id);
    if (asked !== "canceled" && ["call", "step"].includes(kindOf(found))) {
      const remedy = "`loams durable show` lists the promises that it waits for";
      throw new LoamsError(
        "CONFLICT",
        `${JSON.stringify(id)} gets its result from its own code, and can only be canceled; ${remedy}`,
      );
    }
    const state = SETTLED_AS[asked];
    const value = limited("The value", valueFor(asked, given));
    const promise = promiseIn(
      await backend.send(placement, { kind: "promise.settle", data: { id, state, value } }),
      id,
    );
    if (promise.state !== state || (asked === "resolved" && (promise.value.data ?? "") !== value.data))
      throw new LoamsError(
        "CONFLICT",
        `${JSON.stringify(id)} is already ${SHOWN_STATE[promise.state].replace("_", " ")}`,
      );
    if (asked === "canceled" && runOf(promise) === id) await this.#cancelSteps(placement, id);
    return promise;
  }

  async list(placement: Placement, query: RunQuery): Promise<Run[]> {
    const { store, clock } = this.#parts;
    const after = query.after === undefined ? undefined : await store.runs.find(placement, query.after);
    if (query.after !== undefined && !after) throw noSuch("run", query.after);
    const state = PromiseState.options.find((it) => SHOWN_STATE[it] === query.state);
    const now = clock.now();
    return (await store.runs.list(placement, { ...query, state, after }, now)).map((run) =>
      runView(run, now),
    );
  }

  /** The id may be that of any of its steps. */
  async show(placement: Placement, id: string): Promise<WholeRun> {
    const { store, backend, clock, redact, recall } = this.#parts;
    const run = await store.runs.find(placement, runOf(await this.get(placement, id)));
    if (!run) throw noSuch("run", id);
    await recall(placement);
    const found = await backend.stepsOf(placement, run.id, LIMITS.shownSteps + 1);
    const [cpu, now] = [stepCpuOf(run), clock.now()];
    const steps = found
      .slice(0, LIMITS.shownSteps)
      .sort((a, b) => a.createdAt - b.createdAt || a.id.localeCompare(b.id, "en", { numeric: true }))
      .map((step) => stepView(step, cpu.get(step.id) ?? 0, now, (text) => redact(placement, text)));
    return { ...runView(run, now), steps, has_more_steps: found.length > steps.length };
  }

  /** If this is cut short, a task of the run is canceled when it is next ready. */
  async #cancelSteps(placement: Placement, run: string): Promise<void> {
    const { backend } = this.#parts;
    // The run's own reason may be large, and would be charged for each step.
    const value = errorPayload("Canceled", "The run was canceled");
    const cancel = async ({ id }: PromiseRecord): Promise<boolean> => {
      const data = { id, state: "rejected_canceled", value } as const;
      return (await backend.send(placement, { kind: "promise.settle", data })).promise !== undefined;
    };
    for (let isMore = true; isMore; ) {
      const pending = (await backend.stepsOf(placement, run, LIMITS.shownSteps)).filter(
        (it) => it.state === "pending",
      );
      const areSettled = await Promise.all(pending.map(cancel));
      isMore = pending.length === LIMITS.shownSteps && areSettled.every(Boolean);
    }
  }
}

function valueFor(state: Settlement["state"], given: unknown): Payload {
  if (state === "resolved" || (given !== undefined && typeof given !== "string")) return payloadOf(given);
  return errorPayload(state === "canceled" ? "Canceled" : "Rejected", given ?? `It was ${state}`);
}

function limited(subject: string, payload: Payload): Payload {
  if (Buffer.byteLength(payload.data ?? "", "base64") <= LIMITS.promiseValueBytes) return payload;
  throw tooLarge(`The JSON of ${subject.toLowerCase()}`, LIMITS.promiseValueBytes);
}

function promiseIn({ promise, status, reason }: Answer, id: string): PromiseRecord {
  if (promise) return promise;
  throw status === 404 ? noSuch("run or promise", id) : new LoamsError("VALIDATION_ERROR", String(reason));
}

function noSuch(what: string, id: string): LoamsError {
  return new LoamsError("NOT_FOUND", `There is no ${what} ${JSON.stringify(id)} in this environment`);
}
