import { setTimeout as sleep } from "node:timers/promises";
import { LoamsError } from "../../model/errors.ts";
import type { Revision } from "../../model/revision.ts";
import type { ObjectDisk } from "../../model/workers/object-disk.ts";
import { FunctionLog } from "../logs/function-log.ts";
import type { SourceMaps } from "../logs/source-maps.ts";
import { Stacks } from "../logs/stacks.ts";
import { RunnerError } from "../runner.ts";
import { boot } from "./boot.ts";
import type { Call } from "./call.ts";
import type { Code, Engine, ResidentHost } from "./engine.ts";
import { HeldSecrets } from "./held-secrets.ts";
import { Instance } from "./instance.ts";
import type { Unowned } from "./ledger.ts";
import { LoadError } from "./load-failure.ts";
import type { Arrival, Pack, Packable } from "./pack.ts";

const FAULTS_BEFORE_BACKOFF = 4;
const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 30_000;
/** A call waits out a pause as short as this, and is refused during a longer one. */
const LONGEST_WAIT_MS = 1000;
const MOST_INSTANCES = 5;
/** How long a packed function runs alone after it has harmed its pack, or could not join it. */
const APART_MS = 300_000;
/** On a full node, two that keep waking would otherwise evict each other without pause. */
const WAKE_EVERY_MS = 5000;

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
  /** If it shares a process with others when it can. */
  pack: Pack | undefined;
}

/** One revision on this node: the instance that takes its calls, started on demand, and those still draining. */
export class Residence implements Packable {
  readonly instances = new Set<Instance>();
  starts = 0;
  readonly #options: ResidenceOptions;
  readonly #stacks: Stacks;
  readonly #log: FunctionLog;
  readonly #unowned: Unowned;
  readonly #waiting = new Map<Call, Promise<void>>();
  readonly #held = new WeakMap<Instance, HeldSecrets>();
  readonly #shutdown = new AbortController();
  #current: Instance | undefined;
  #starting: Promise<Instance> | undefined;
  #told: LoamsError | undefined;
  #isRouted = true;
  #hasHadCalls = false;
  /** Whether it has loaded by itself since a route last came to lead to it. */
  #isProven = false;
  #apartUntil = 0;
  #wakeAfter = 0;
  #faults = 0;
  #faultedAt = 0;

  constructor(options: ResidenceOptions) {
    this.#options = options;
    this.#unowned = options.pack?.unowned ?? { compileUsec: 0, overheadUsec: 0 };
    this.#stacks = new Stacks(options.code.folder, options.sourceMaps);
    this.#log = new FunctionLog(this.#stacks, (entry) => options.host.log(options.revision, entry));
  }

  get revision(): Revision {
    return this.#options.revision;
  }

  get pack(): Pack | undefined {
    return this.#options.pack;
  }

  get isDurable(): boolean {
    return this.#options.revision.durable !== undefined;
  }

  get code(): Code {
    return this.#options.code;
  }

  /** Whether an instance of its own is starting. */
  get isStarting(): boolean {
    return this.#starting !== undefined;
  }

  get isRouted(): boolean {
    return this.#isRouted;
  }

  get isPackable(): boolean {
    return this.#isProven && performance.now() >= this.#apartUntil;
  }

  /** Its Durable Objects set alarms, which ring only in an instance. */
  get hasAlarms(): boolean {
    return this.#isRouted && this.revision.worker?.objects?.alarms === true;
  }

  /** Shows that the code loads, and leaves an instance ready. */
  async warm(): Promise<void> {
    this.#isRouted = true;
    this.#faults = 0;
    if (this.revision.worker?.objects && !this.#serving()) return this.#tryOut();
    (await this.#instance()).lastUsedAt = performance.now();
    if (this.#isProven || !this.#isRouted) return;
    this.#isProven = true;
    this.pack?.welcome();
  }

  take(call: Call): void {
    const current = this.#current?.isServing ? this.#current : undefined;
    const { capacity, pack } = this.#options;
    if (pack) call.account.isEstimated = true;
    if (!this.#hasHadCalls) this.#unowned.compileUsec += this.code.compiled?.takeCompileUsec() ?? 0;
    this.#hasHadCalls = true;
    if (this.#waiting.size + (current?.runningOf(call.revisionId) ?? 0) >= capacity) {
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
    this.#isProven = false;
    if (this.#waiting.size === 0) for (const instance of this.#ownInstances()) instance.retire();
  }

  /** Starts an instance with no call to ask for one. A failure has been logged, and is tried again later. */
  wake(now: number): void {
    if (now < this.#wakeAfter || this.#serving()) return;
    this.#wakeAfter = now + WAKE_EVERY_MS;
    this.#instance().catch((error) => error instanceof LoamsError && this.#tellOnce(error));
  }

  keepApart(): void {
    this.#apartUntil = performance.now() + APART_MS;
  }

  /** Reads what it needs to be a member of one more instance. */
  async arrive(): Promise<Arrival> {
    const { host, revision, code } = this.#options;
    const hasSecrets = revision.secrets?.length || revision.worker?.all_secrets;
    const held = hasSecrets ? new HeldSecrets(host.secrets, revision) : undefined;
    const secrets = await held?.take().catch((error) => {
      held.close();
      throw error;
    });
    return {
      revision,
      code,
      secrets,
      stacks: this.#stacks,
      log: this.#log,
      onServed: () => {
        this.#faults = 0;
      },
      onFault: (message) => this.#fault(message),
      onNuisance: () => this.keepApart(),
      moveInto: (instance) => this.#moveInto(instance, held),
      turnBack: () => held?.close(),
    };
  }

  /** Resolves when the calls it has are over and no instance of its own runs. */
  async drain(): Promise<void> {
    await Promise.allSettled([...this.#waiting.values(), this.#starting]);
    this.retire();
    const { id } = this.revision;
    await Promise.all(this.instances.values().map((it) => (it.isShared ? it.leftBy(id) : it.gone)));
    await this.pack?.remove(this);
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
    if (!this.#serving() && !this.#starting && this.pack && this.isPackable) await this.pack.gather();
    const serving = this.#serving();
    if (serving) return serving;
    this.#starting ??= this.#startAlone().finally(() => {
      this.#starting = undefined;
    });
    return this.#starting;
  }

  #serving(): Instance | undefined {
    if (!this.#current?.isServing) this.#current = this.instances.values().find((it) => it.isServing);
    return this.#current;
  }

  /** Its pack answers for those that it shares. */
  #ownInstances(): Instance[] {
    return [...this.instances].filter((instance) => !instance.isShared);
  }

  async #startAlone(): Promise<Instance> {
    await this.#backOff();
    const disk = this.revision.worker?.objects && (await this.#claimDisk());
    try {
      const arrival = await this.arrive();
      const instance = await this.#boot({ ...arrival, disk });
      arrival.moveInto(instance);
      disk?.attach(instance);
      void instance.gone.then(disk?.release);
      return instance;
    } catch (error) {
      disk?.release();
      throw error;
    }
  }

  /** The revision that is being served keeps the Durable Objects until a route leads to this one. */
  async #tryOut(): Promise<void> {
    const arrival = await this.arrive();
    const instance = await this.#boot(arrival);
    arrival.turnBack();
    instance.stop("unneeded");
    await instance.gone;
  }

  /** A revision that has been replaced must not take it back from its successor. */
  #claimDisk(): Promise<ObjectDisk> {
    const { disks } = this.#options.host;
    if (this.#isRouted || !disks.isClaimed(this.revision)) return disks.claim(this.revision);
    throw new RunnerError("NotProvisioned", "The function has just been replaced", { started: false });
  }

  async #boot(arrival: Arrival): Promise<Instance> {
    const { host, engine } = this.#options;
    const { signal } = this.#shutdown;
    try {
      const isCrowded = this.#ownInstances().length >= MOST_INSTANCES;
      if (signal.aborted || isCrowded || !this.#options.makeRoom()) {
        const message = isCrowded
          ? `The function has ${MOST_INSTANCES} instances that are all stuck or draining`
          : "The node has no room for another instance of the function";
        throw new RunnerError("NotProvisioned", message, { started: false, retryAfterSeconds: 1 });
      }
      this.starts += 1;
      return new Instance(await boot({ host, engine, members: [arrival], signal }), this.#unowned);
    } catch (error) {
      arrival.turnBack();
      if (error instanceof LoadError) {
        this.#unowned.compileUsec += error.cpuUsec;
        this.#fault(`The function did not load: ${error.message}`);
      }
      throw error;
    }
  }

  #moveInto(instance: Instance, held: HeldSecrets | undefined): void {
    if (instance.isShared) this.starts += 1;
    this.instances.add(instance);
    this.#current = instance;
    if (held) this.#held.set(instance, held);
    // With no room for another, an old value is better than no answer. A later call asks again.
    held?.started(() => this.#ownInstances().length < MOST_INSTANCES && instance.retire());
    void instance.gone.then(() => {
      held?.close();
      this.instances.delete(instance);
      if (this.#current === instance) this.#current = undefined;
    });
    if (this.#shutdown.signal.aborted) instance.stop("shutdown");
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
