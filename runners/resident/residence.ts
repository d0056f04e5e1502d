import { setTimeout as sleep } from "node:timers/promises";
import { LoamsError } from "../../model/errors.ts";
import type { Notice } from "../../model/instance-protocol.ts";
import type { Revision } from "../../model/revision.ts";
import { FunctionLog } from "../logs/function-log.ts";
import type { SourceMaps } from "../logs/source-maps.ts";
import { Stacks } from "../logs/stacks.ts";
import { RunnerError } from "../runner.ts";
import { boot, LoadError } from "./boot.ts";
import type { Call } from "./call.ts";
import type { Code, Engine, ResidentHost } from "./engine.ts";
import { HeldSecrets } from "./held-secrets.ts";
import { Instance } from "./instance.ts";
import type { Unowned } from "./ledger.ts";

const FAULTS_BEFORE_BACKOFF = 4;
const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 30_000;
/** A call waits out a pause as short as this, and is refused during a longer one. */
const LONGEST_WAIT_MS = 1000;
const MOST_INSTANCES = 5;
const STUCK =
  "A call that was cancelled or timed out is keeping the instance busy, so new calls go to another";

interface ResidenceOptions {
  host: ResidentHost;
  engine: Engine;
  revision: Revision;
  code: Code;
  /** Calls that one instance may hold. */
  capacity: number;
  /** Asks the node for room for one more instance. */
  makeRoom(): boolean;
  sourceMaps: SourceMaps;
}

/** One revision on this node: the instance that takes its calls, started on demand, and those still draining. */
export class Residence {
  readonly instances = new Set<Instance>();
  starts = 0;
  readonly #options: ResidenceOptions;
  readonly #stacks: Stacks;
  readonly #log: FunctionLog;
  readonly #unowned: Unowned = { compileUsec: 0, overheadUsec: 0 };
  readonly #waiting = new Map<Call, Promise<void>>();
  readonly #held = new WeakMap<Instance, HeldSecrets>();
  readonly #shutdown = new AbortController();
  #current: Instance | undefined;
  #starting: Promise<Instance> | undefined;
  #told: LoamsError | undefined;
  #isRouted = true;
  #faults = 0;
  #faultedAt = 0;

  constructor(options: ResidenceOptions) {
    this.#options = options;
    this.#stacks = new Stacks(options.code.folder, options.sourceMaps);
    this.#log = new FunctionLog(this.#stacks, (entry) => options.host.log(options.revision, entry));
  }

  get org(): string {
    return this.#options.revision.org;
  }

  get isDurable(): boolean {
    return this.#options.revision.durable !== undefined;
  }

  get code(): Code {
    return this.#options.code;
  }

  get isStarting(): boolean {
    return this.#starting !== undefined;
  }

  /** Shows that the code loads, and leaves an instance ready. */
  async warm(): Promise<void> {
    this.#isRouted = true;
    this.#faults = 0;
    (await this.#instance()).lastUsedAt = performance.now();
  }

  take(call: Call): void {
    const current = this.#current?.isServing ? this.#current : undefined;
    const { capacity } = this.#options;
    if (this.#waiting.size + (current?.running ?? 0) >= capacity) {
      const message = `The function's instance has room for ${capacity} calls at once; memory_mb sets this`;
      call.abort(new RunnerError("Throttled", message, { started: false }));
    } else if (current && !current.pending && !this.#held.get(current)?.beforeCall()) {
      call.begin(current);
    } else {
      this.#waiting.set(call, this.#seat(call));
    }
  }

  retire(): void {
    this.#isRouted = false;
    if (this.#waiting.size === 0) for (const instance of this.instances) instance.retire();
  }

  /** Resolves when the calls it has are over and nothing of it runs. */
  async drain(): Promise<void> {
    await Promise.allSettled([...this.#waiting.values(), this.#starting]);
    this.retire();
    await Promise.all(this.instances.values().map((instance) => instance.gone));
    await this.#log.written;
  }

  /** Ends a drain at once. */
  shutDown(): void {
    this.#shutdown.abort();
    for (const instance of this.instances) instance.stop("shutdown");
  }

  async #seat(call: Call): Promise<void> {
    try {
      while (call.isWaiting) {
        const instance = await this.#instance();
        await this.#held.get(instance)?.beforeCall();
        await instance.pending;
        if (call.isWaiting && instance.isServing) call.begin(instance);
      }
    } catch (error) {
      if (error instanceof LoamsError) this.#tellOnce(error);
      const message = "The function did not start; `loams logs` says why";
      const isPublic = error instanceof RunnerError && !(error instanceof LoadError);
      call.abort(isPublic ? error : new RunnerError("NotProvisioned", message, { started: false }));
    }
    this.#waiting.delete(call);
    if (!this.#isRouted) this.retire();
  }

  async #instance(): Promise<Instance> {
    if (!this.#current?.isServing) this.#current = this.instances.values().find((it) => it.isServing);
    if (this.#current) return this.#current;
    this.#starting ??= this.#startWithSecrets().finally(() => {
      this.#starting = undefined;
    });
    return this.#starting;
  }

  async #startWithSecrets(): Promise<Instance> {
    const { host, revision } = this.#options;
    await this.#backOff();
    if (!revision.secrets?.length) return this.#start(undefined);
    const held = new HeldSecrets(host.secrets, revision);
    try {
      const instance = await this.#start(await held.take());
      this.#held.set(instance, held);
      void instance.gone.then(held.close);
      // With no room for another, an old value is better than no answer. A later call asks again.
      held.started(() => this.instances.size < MOST_INSTANCES && instance.retire());
      return instance;
    } catch (error) {
      held.close();
      throw error;
    }
  }

  async #start(secrets: Record<string, string> | undefined): Promise<Instance> {
    const { signal } = this.#shutdown;
    const isCrowded = this.instances.size >= MOST_INSTANCES;
    if (signal.aborted || isCrowded || !this.#options.makeRoom()) {
      const message = isCrowded
        ? `The function has ${MOST_INSTANCES} instances that are all stuck or draining`
        : "The node has no room for another instance of the function";
      throw new RunnerError("NotProvisioned", message, { started: false, retryAfterSeconds: 1 });
    }

    const onLog = (notice: Notice): void => {
      if (notice[0] !== "log") return;
      const [, invocationId, level, message] = notice;
      this.#log.console({ level, message, invocationId: invocationId ?? undefined });
    };
    this.starts += 1;
    const booted = await boot({
      ...this.#options,
      stacks: this.#stacks,
      secrets,
      onNotice: onLog,
      signal,
    }).catch((error) => {
      if (error instanceof LoadError) {
        this.#unowned.compileUsec += error.cpuUsec;
        this.#fault(`The function did not load: ${error.message}`);
      }
      throw error;
    });

    const onServed = (): void => {
      this.#faults = 0;
    };
    const instance = new Instance(booted, {
      limits: this.#options.revision.limits,
      unowned: this.#unowned,
      onLog,
      onServed,
      onStuck: () => this.#log.platform(STUCK, "warn"),
    });
    this.instances.add(instance);
    this.#current = instance;
    void instance.gone.then((fault) => {
      this.instances.delete(instance);
      if (this.#current === instance) this.#current = undefined;
      if (fault) this.#fault(fault.message);
    });
    if (signal.aborted) instance.stop("shutdown");
    return instance;
  }

  /** A secret that can't be read is no fault of the code, so there is no pause once it is set. */
  #tellOnce(error: LoamsError): void {
    if (error !== this.#told)
      this.#log.console({ level: "error", message: `The function did not start: ${error.message}` });
    this.#told = error;
  }

  #fault(message: string): void {
    this.#faults += 1;
    this.#faultedAt = performance.now();
    this.#log.platform(message);
  }

  async #backOff(): Promise<void> {
    if (this.#faults < FAULTS_BEFORE_BACKOFF) return;
    const pauseMs = Math.min(
      LONGEST_BACKOFF_MS,
      FIRST_BACKOFF_MS * 2 ** (this.#faults - FAULTS_BEFORE_BACKOFF),
    );
    const leftMs = Math.max(0, this.#faultedAt + pauseMs - performance.now());
    if (leftMs <= LONGEST_WAIT_MS) return sleep(leftMs);
    const retryAfterSeconds = Math.ceil(leftMs / 1000);
    const message = `The function has failed ${this.#faults} times in a row, and starts again in ${retryAfterSeconds} s`;
    throw new RunnerError("NotProvisioned", message, { started: false, retryAfterSeconds });
  }
}
