import type { Notice } from "../../model/instance-protocol.ts";
import { MIB } from "../../model/limits.ts";
import type { Limits } from "../../model/settings.ts";
import type { Usage } from "../../model/usage.ts";
import type { Exit, Sandbox } from "../../sandbox/sandbox.ts";
import { RunnerError } from "../runner.ts";
import { type Booted, EXIT_GRACE_MS, ranOutOfMemory } from "./boot.ts";
import type { Call, Seat } from "./call.ts";
import { Doubts } from "./doubts.ts";
import { Ledger, type Unowned } from "./ledger.ts";
import type { Line } from "./line.ts";
import { Lingering } from "./lingering.ts";
import type { Output } from "./output.ts";
import { Watchdog } from "./watchdog.ts";

/** How long an app that is no longer needed has after SIGTERM. */
const TIDY_UP_MS = 3000;

type StopReason = "cpu" | "memory" | "unneeded" | "stuck" | "displaced" | "shutdown";

interface InstanceOptions {
  limits: Limits;
  unowned: Unowned;
  onLog(notice: Notice): void;
  /** A call has come to its end with the instance still alive. */
  onServed(): void;
  onStuck(): void;
}

/** One running sandbox and the calls in it: it counts their CPU and holds them to their limits. */
export class Instance implements Seat {
  readonly line: Line;
  /** Resolves when it is gone and its calls have settled; with the fault, if it was not simply stopped. */
  readonly gone: Promise<RunnerError | undefined>;
  lastUsedAt = performance.now();
  readonly #sandbox: Sandbox;
  readonly #options: InstanceOptions;
  readonly #ledger: Ledger;
  readonly #watchdog: Watchdog;
  readonly #doubts: Doubts;
  readonly #lingering = new Lingering<Call>((call) => call.settle());
  readonly #calls = new Map<string, Call>();
  /** A stuck instance is like a draining one, but serves again if its thread comes free. */
  #state: "serving" | "stuck" | "draining" | "stopping" = "serving";
  #stopReason: StopReason | undefined;
  #watch: NodeJS.Timeout | undefined;
  #isReadDue = false;

  constructor({ sandbox, output, line }: Booted, options: InstanceOptions) {
    this.line = line;
    this.#sandbox = sandbox;
    this.#options = options;
    this.#ledger = new Ledger(sandbox.gauge.cpuUsec, options.unowned);
    this.#watchdog = new Watchdog(options.limits.cpu_ms, sandbox.gauge.cpuUsec());
    this.#doubts = new Doubts({
      probe: () => line.probe(),
      onAnswer: () => {
        this.#watchdog.probeAnswered();
        if (this.#state === "stuck") this.#state = "serving";
      },
      onFailure: () => {
        this.#state = "stopping";
        this.#doubts.lift();
        setTimeout(() => sandbox.kill(), EXIT_GRACE_MS).unref();
      },
    });
    output.onNotice = (notice) => this.#hear(notice);
    this.gone = sandbox.exited.then((exit) => this.#bury(exit, output));
  }

  get isServing(): boolean {
    return this.#state === "serving";
  }

  get isStopping(): boolean {
    return this.#state === "stopping";
  }

  /** What a new call should wait for, before it asks again whether the instance is serving. */
  get pending(): Promise<void> | undefined {
    return this.#doubts.pending;
  }

  get running(): number {
    return this.#ledger.running;
  }

  get memoryBytes(): number {
    return this.#sandbox.gauge.memoryBytes();
  }

  began(call: Call): void {
    if (this.#calls.has(call.id)) this.#lingering.delete(call);
    this.#calls.set(call.id, call);
    this.#ledger.open(call.account);
    this.#watchdog.callsChanged(this.#ledger.running, this.#ledger.cpuUsec);
    const everyMs = Math.min(100, Math.max(5, this.#options.limits.cpu_ms / 8));
    this.#watch ??= setInterval(() => this.check(), Math.round(everyMs));
  }

  heardFrom(call: Call, claimUsec = 0): void {
    this.#ledger.touch(call.account, claimUsec);
    this.#watchdog.heardFrom(call);
    if (call.isLive) this.#doubts.lift();
    if (this.#isReadDue) return;
    // All that has arrived in this turn of the event loop belongs to one interval.
    this.#isReadDue = true;
    setImmediate(() => {
      this.#isReadDue = false;
      this.#ledger.read();
    });
  }

  charge(call: Call): void {
    if (!this.#calls.has(call.id)) return;
    this.#ledger.touch(call.account);
    this.#ledger.read();
  }

  doubt(onCleared: () => void): void {
    // The kernel may have killed only one of an app's processes.
    if (this.#sandbox.gauge.ranOutOfMemory()) this.stop("memory");
    if (this.#state !== "stopping") this.#doubts.raise(onCleared);
  }

  ended(call: Call): void {
    this.#ledger.end(call.account);
    this.#lingering.add(call);
    const { running } = this.#ledger;
    this.#watchdog.callsChanged(running, running === 0 ? this.#sandbox.gauge.cpuUsec() : 0);
    this.lastUsedAt = performance.now();
    if (this.#state !== "stopping") this.#options.onServed();
  }

  close(call: Call): Usage {
    const usage = this.#ledger.close(call.account);
    this.#calls.delete(call.id);
    if (this.#state === "draining" && this.#calls.size === 0) this.stop("unneeded");
    return usage;
  }

  /** Takes no more calls, and stops once those it has are over. */
  retire(): void {
    if (this.#state !== "stopping") this.#state = "draining";
    this.#doubts.lift();
    if (this.#calls.size === 0) this.stop("unneeded");
  }

  stop(reason: StopReason): void {
    const isCalm = this.#calls.size === 0 && (reason === "unneeded" || reason === "shutdown");
    const wasStopping = this.isStopping;
    this.#stopReason ??= reason;
    this.#state = "stopping";
    this.#doubts.lift();
    if (!isCalm || !this.line.askToExit) this.#sandbox.kill();
    else if (!wasStopping) {
      this.line.askToExit();
      setTimeout(() => this.#sandbox.kill(), TIDY_UP_MS).unref();
    }
  }

  /** Enforces the limits. It runs by itself while there are calls; an idle instance is asked now and then. */
  check(): void {
    const { gauge, hasMemoryLimit } = this.#sandbox;
    const verdict = this.#watchdog.look(gauge.cpuUsec());
    if (verdict === "stop") this.stop("cpu");
    if (verdict === "probe") this.#doubts.probe();
    if (!hasMemoryLimit && gauge.memoryBytes() > this.#options.limits.memory_mb * MIB) this.stop("memory");
    if (this.#state === "serving" && this.#doubts.isStuck) {
      this.#state = "stuck";
      this.#doubts.lift();
      this.#options.onStuck();
    }
    const isWanted = (): boolean => this.#calls.values().some((call) => call.isLive);
    if (!this.isServing && !this.isStopping && this.running > 0 && !isWanted()) this.stop("stuck");
    if (this.#calls.size === 0) this.#unwatch();
  }

  #unwatch(): void {
    clearInterval(this.#watch);
    this.#watch = undefined;
  }

  #hear(notice: Notice): void {
    const call = notice[1] === null ? undefined : this.#calls.get(notice[1]);
    if (notice[0] === "log") this.#options.onLog(notice);
    if (!call) return;
    if (notice[0] === "hold") call.hold();
    this.heardFrom(call, notice[0] === "ran" ? notice[2] * 1000 : 0);
    if (notice[0] === "release") call.release();
  }

  #bury(exit: Exit, output: Output): RunnerError | undefined {
    this.#state = "stopping";
    this.#doubts.lift();
    this.#unwatch();
    this.#ledger.read();
    const reason = this.#stopReason ?? (ranOutOfMemory(exit, output) ? "memory" : undefined);
    const error = errorOf(reason, exit, this.#options.limits);
    for (const call of [...this.#calls.values()]) call.abort(error);
    return error.kind === "Artifact" ? error : undefined;
  }
}

function errorOf(reason: StopReason | undefined, exit: Exit, limits: Limits): RunnerError {
  const fault = (message: string, limit?: "cpu" | "memory"): RunnerError =>
    new RunnerError("Artifact", message, { started: true, limit });
  if (reason === "cpu") return fault(`The function passed its CPU limit of ${limits.cpu_ms} ms`, "cpu");
  if (reason === "memory")
    return fault(`The function passed its memory limit of ${limits.memory_mb} MB`, "memory");
  if (reason === undefined) return fault(`The function's instance ended with ${exit.how}`);
  const why = reason === "displaced" ? ", because its org held more than its share of a full node" : "";
  return new RunnerError("NotProvisioned", `The function's instance was stopped${why}`, { started: true });
}
