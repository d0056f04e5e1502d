import type { Notice } from "../../model/instance-protocol.ts";
import { MIB } from "../../model/limits.ts";
import { TransientMap, TransientSet } from "../../model/transients.ts";
import type { Usage } from "../../model/usage.ts";
import type { Exit, Sandbox } from "../../sandbox/sandbox.ts";
import { type Booted, EXIT_GRACE_MS, ranOutOfMemory } from "./boot.ts";
import type { Call, Seat } from "./call.ts";
import { Doubts } from "./doubts.ts";
import { bystandersError, type Ending, isFault, ownError, type StopReason } from "./ending.ts";
import { type Books, Ledger, type Unowned } from "./ledger.ts";
import type { Line } from "./line.ts";
import { Lingering } from "./lingering.ts";
import { logFor, type Member } from "./member.ts";
import type { Output } from "./output.ts";
import { Reports } from "./reports.ts";
import { Watchdog } from "./watchdog.ts";

/** How long an app that is no longer needed has after SIGTERM. */
const TIDY_UP_MS = 3000;
const BACKSTOP_MS = 5000;
/** By then its connections have closed, and work that belongs to no call has had as long as Cloudflare gives it. */
const DOZE_AFTER_MS = 30_000;
const STUCK =
  "A call that was cancelled or timed out is keeping the instance busy, so new calls go to another";

/** A member's part of the instance. */
interface Berth {
  member: Member;
  line: Line;
  limitMs: number;
  running: TransientSet<Call>;
}

/** One running sandbox and the calls in it: it counts their CPU and holds them to their limits. */
export class Instance implements Seat {
  /** Resolves when it is gone and its calls have settled. */
  readonly gone: Promise<void>;
  lastUsedAt = performance.now();
  hasHadCalls = false;
  readonly #sandbox: Sandbox;
  /** By revision. */
  readonly #berths = new Map<string, Berth>();
  readonly #memoryMb: number;
  readonly #watchEveryMs: number;
  readonly #ledger: Books;
  readonly #watchdog: Watchdog;
  readonly #doubts: Doubts;
  readonly #lingering = new Lingering<Call>((call) => call.settle());
  readonly #calls = new TransientMap<string, Call>();
  /** A stuck instance is like a draining one, but serves again if its thread comes free. */
  #state: "serving" | "stuck" | "draining" | "stopping" = "serving";
  #stopReason: StopReason | undefined;
  /** The call of the latest notice. Notices come in the order in which calls had the thread. */
  #lastHeard: Call | undefined;
  #watch: NodeJS.Timeout | undefined;
  #isReadDue = false;
  readonly #dozes: boolean;
  #isDozing = false;

  constructor(
    { sandbox, output, lines, probe, memoryMb, reports, isolation, dozes }: Booted,
    unowned: Unowned,
  ) {
    for (const [member, line] of lines) {
      const { id, limits } = member.revision;
      // An instance that holds each call to the limit by itself is stopped only if it fails to.
      const limitMs = reports ? 2 * limits.cpu_ms + BACKSTOP_MS : limits.cpu_ms;
      this.#berths.set(id, { member, line, limitMs, running: new TransientSet() });
    }
    const limitsMs = [...this.#berths.values()].map((berth) => berth.limitMs);
    this.#sandbox = sandbox;
    this.#memoryMb = memoryMb;
    this.#dozes = dozes;
    this.#watchEveryMs = Math.round(Math.min(100, Math.max(5, Math.min(...limitsMs) / 8)));
    const { cpuUsec } = sandbox.gauge;
    this.#ledger = reports
      ? new Reports(cpuUsec, unowned, reports === "sampled")
      : new Ledger(cpuUsec, unowned);
    this.#watchdog = new Watchdog(Math.max(...limitsMs), cpuUsec(), isolation);
    this.#doubts = new Doubts({
      probe,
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
    output.onNotice = (notice, member) => this.#hear(notice, member);
    this.gone = sandbox.exited.then((exit) => this.#bury(exit, output));
  }

  get memberCount(): number {
    return this.#berths.size;
  }

  get isShared(): boolean {
    return this.#berths.size > 1;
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

  runningOf(revisionId: string): number {
    return this.#berths.get(revisionId)?.running.size ?? 0;
  }

  /** Resolves when the calls that a member has now have settled. */
  async leftBy(revisionId: string): Promise<void> {
    const calls = this.#calls.values().filter((call) => call.revisionId === revisionId);
    await Promise.all(calls.map((call) => call.settled));
  }

  lineFor(call: Call): Line {
    return this.#berthOf(call).line;
  }

  began(call: Call): void {
    const { running, limitMs } = this.#berthOf(call);
    if (this.#isDozing) this.thaw();
    running.add(call);
    this.hasHadCalls = true;
    if (this.#calls.has(call.id)) this.#lingering.delete(call);
    this.#calls.set(call.id, call);
    this.#ledger.open(call.account);
    this.#watchdog.callsChanged(this.#ledger.running, this.#ledger.cpuUsec, limitMs);
    this.#watch ??= setInterval(() => this.check(), this.#watchEveryMs);
  }

  heardFrom(call: Call, claimUsec = 0): void {
    this.#ledger.touch(call.account, claimUsec);
    this.#watchdog.heardFrom(call);
    if (call.isLive) this.#doubts.lift();
    // All that is used while a call runs alone is its own, whenever it is read.
    if (this.#isReadDue || (this.#ledger.running === 1 && !call.account.isEstimated)) return;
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
    const berth = this.#berthOf(call);
    berth.running.delete(call);
    this.#ledger.end(call.account);
    this.#lingering.add(call);
    this.#watchdog.callsChanged(this.#ledger.running, this.#ledger.cpuUsec);
    this.lastUsedAt = performance.now();
    if (this.#state !== "stopping") berth.member.onServed();
  }

  close(call: Call): Usage {
    const usage = this.#ledger.close(call.account);
    this.#calls.delete(call.id);
    if (this.#state === "draining" && this.#calls.size === 0) this.stop("unneeded");
    return usage;
  }

  outstayed(call: Call): void {
    if (this.isShared) this.#berthOf(call).member.onNuisance();
    this.retire();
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
    const [berth] = this.#berths.values();
    if (!isCalm || !berth?.line.askToExit) this.#sandbox.kill();
    else if (!wasStopping) {
      berth.line.askToExit();
      setTimeout(() => this.#sandbox.kill(), TIDY_UP_MS).unref();
    }
  }

  freeze(): void {
    this.#sandbox.freeze();
  }

  thaw(): void {
    this.#isDozing = false;
    this.#sandbox.thaw();
  }

  /** Enforces the limits. It runs by itself while there are calls; an idle instance is asked now and then. */
  check(): void {
    const { gauge, hasMemoryLimit } = this.#sandbox;
    const limitsMs = this.#busy().map((berth) => berth.limitMs);
    const verdict = this.#watchdog.look(
      gauge.cpuUsec(),
      limitsMs.length > 0 ? Math.max(...limitsMs) : undefined,
    );
    if (verdict === "stop") this.stop("cpu");
    if (verdict === "probe") this.#doubts.probe();
    if (!hasMemoryLimit && gauge.memoryBytes() > this.#memoryMb * MIB) this.stop("memory");
    if (this.#state === "serving" && this.#doubts.isStuck) {
      this.#state = "stuck";
      this.#doubts.lift();
      this.#tellStuck();
    }
    const isWanted = (): boolean => this.#calls.values().some((call) => call.isLive);
    if (!this.isServing && !this.isStopping && this.running > 0 && !isWanted()) this.stop("stuck");
    if (this.#calls.size === 0) this.#rest();
  }

  #rest(): void {
    this.#unwatch();
    if (!this.#dozes || this.#isDozing || performance.now() - this.lastUsedAt < DOZE_AFTER_MS) return;
    this.#isDozing = true;
    this.freeze();
  }

  #unwatch(): void {
    clearInterval(this.#watch);
    this.#watch = undefined;
  }

  #berthOf({ revisionId }: Call): Berth {
    const berth = this.#berths.get(revisionId);
    if (!berth) throw new Error(`The revision ${revisionId} is no member of this instance`);
    return berth;
  }

  #busy(): Berth[] {
    return [...this.#berths.values()].filter((berth) => berth.running.size > 0);
  }

  #tellStuck(): void {
    const holder = this.#lastHeard && this.#berthOf(this.#lastHeard);
    const [first] = this.#berths.values();
    const member = (this.isShared ? holder : first)?.member;
    member?.log.platform(STUCK, "warn");
    if (this.isShared) member?.onNuisance();
  }

  #hear(notice: Notice, speaker: Member | undefined): void {
    const member = speaker ?? this.#onlyCaller();
    if (!member) return;
    logFor(member, notice);
    const call = notice[1] === null ? undefined : this.#calls.get(notice[1]);
    if (call?.revisionId !== member.revision.id) return;
    this.#lastHeard = call;
    if (notice[0] === "hold") call.hold();
    this.heardFrom(call, notice[0] === "ran" ? notice[2] * 1000 : 0);
    if (notice[0] === "release") call.release();
    if (notice[0] !== "ended") return;
    this.#ledger.report?.(call.account, notice[2]);
    call.reported(notice[2].failure);
  }

  /** A line with no key goes to a log only if it can be no other member's. */
  #onlyCaller(): Member | undefined {
    const [call = this.#lastHeard, ...others] = this.#calls.values();
    const isOnly = call && others.every((other) => other.revisionId === call.revisionId);
    return isOnly ? this.#berthOf(call).member : undefined;
  }

  #bury(exit: Exit, output: Output<Member>): void {
    this.#state = "stopping";
    this.#doubts.lift();
    this.#unwatch();
    const { isShared } = this;
    const reason = this.#stopReason ?? (ranOutOfMemory(exit, output) ? "memory" : undefined);
    const ending: Ending = { reason, exit, isShared };
    // Calls that came while the thread was kept count as active too, but never ran.
    if (isShared && this.#lastHeard) this.#ledger.touch(this.#lastHeard.account, Number.MAX_SAFE_INTEGER);
    this.#ledger.read();

    const culprits = isFault(ending) ? this.#culprits(reason) : [];
    const wasIdle = this.running === 0;
    for (const berth of this.#berths.values()) {
      const { member, running } = berth;
      const isCulprit = culprits.includes(berth);
      const isBystander = isFault(ending) && !isCulprit;
      const error = isBystander
        ? bystandersError(ending, culprits.length > 0)
        : ownError(ending, member.revision.limits);
      const isHit = isBystander && running.size > 0;
      if (isCulprit) member.onFault(error.message);
      if (isHit || (isBystander && wasIdle))
        member.log.platform([error.message, ...culprits.map(nameOf)].join(": "));
      if (isShared && (isCulprit || (isHit && culprits.length === 0))) member.onNuisance();
      for (const call of [...this.#calls.values()])
        if (call.revisionId === member.revision.id) call.abort(error);
    }
  }

  /** The members that are known to have ended the instance. Memory is not counted by isolate. */
  #culprits(reason: StopReason | undefined): Berth[] {
    if (!this.isShared) return [...this.#berths.values()];
    const busy = this.#busy();
    if (busy.length === 1) return busy;
    if (reason !== "cpu") return [];
    return busy.filter(({ running, limitMs }) =>
      running.values().some((it) => it.account.cpuUsec >= limitMs * 1000),
    );
  }
}

function nameOf({ member: { revision } }: Berth): string {
  return `${revision.project}/${revision.function}`;
}
