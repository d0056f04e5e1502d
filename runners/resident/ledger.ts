/**
 * Decides whose CPU an instance has used. All that the counter shows goes to exactly one place.
 *
 * The time between two readings is an interval. With one call in flight, the interval is that
 * call's. With more, it first pays the calls that say they kept the thread, and the rest is
 * shared by those that were active in it. So a reading is taken just after a call has shown
 * itself, and never merely because time has passed: that would charge the calls that only wait.
 */
import type { CallReport } from "../../model/instance-protocol.ts";
import { TransientSet } from "../../model/transients.ts";
import type { Usage } from "../../model/usage.ts";

export class Account {
  cpuUsec = 0;
  isEstimated = false;
  /** What the call says it has used in the open interval. */
  claimUsec = 0;
  fuel: number | undefined;
}

/** CPU that is no call's own. It rides on the revision's next record, even from another instance. */
export interface Unowned {
  compileUsec: number;
  overheadUsec: number;
}

/** How an instance's CPU comes to be in its calls' accounts. `Ledger` says what each does. */
export interface Books
  extends Pick<Ledger, "running" | "cpuUsec" | "open" | "touch" | "read" | "end" | "close"> {
  report?(account: Account, report: CallReport): void;
}

/** Empties `unowned` into the call's usage. */
export function usageOf({ cpuUsec, isEstimated, fuel }: Account, unowned: Unowned): Usage {
  const { compileUsec, overheadUsec } = unowned;
  unowned.compileUsec = 0;
  unowned.overheadUsec = 0;
  const usage = { cpuUsec, cpuEstimated: isEstimated, compileUsec, overheadUsec };
  return fuel === undefined ? usage : { ...usage, fuel };
}

export class Ledger {
  readonly #readCpuUsec: () => number;
  readonly #unowned: Unowned;
  readonly #running = new TransientSet<Account>();
  /** Calls that have just ended. The counter lags, so what it shows next is still theirs. */
  readonly #lingering = new TransientSet<Account>();
  readonly #active = new TransientSet<Account>();
  #readUsec = 0;
  #isStartingUp = true;

  constructor(readCpuUsec: () => number, unowned: Unowned) {
    this.#readCpuUsec = readCpuUsec;
    this.#unowned = unowned;
  }

  get running(): number {
    return this.#running.size;
  }

  /** The counter at the last reading. */
  get cpuUsec(): number {
    return this.#readUsec;
  }

  /** A call begins, or one that had ended turns out to have more work. */
  open(account: Account): void {
    const before = this.#running.size;
    if (before === 0) {
      this.read();
      this.#lingering.clear();
    } else if (before === 1) {
      for (const other of this.#running.values()) {
        if (this.#active.has(other)) this.read();
        other.isEstimated = true;
      }
    }
    this.#isStartingUp = false;
    this.#lingering.delete(account);
    this.#running.add(account);
    this.#active.add(account);
    account.isEstimated ||= before > 0;
  }

  /** The call got a reply, wrote output, or says that it kept the thread for `claimUsec`. */
  touch(account: Account, claimUsec = 0): void {
    if (!this.#running.has(account) && !this.#lingering.has(account)) return;
    account.claimUsec += claimUsec;
    this.#active.add(account);
  }

  end(account: Account): void {
    if (this.#running.delete(account)) this.#lingering.add(account);
  }

  /** To be called a little after `end`, once the counter has caught up. */
  close(account: Account): Usage {
    const isOwed = this.#running.size === 0 || this.#active.has(account);
    if (isOwed && this.#lingering.has(account)) this.read();
    this.#lingering.delete(account);
    this.#active.delete(account);
    return usageOf(account, this.#unowned);
  }

  /** Ends the open interval and hands out its CPU. */
  read(): void {
    const usec = this.#readCpuUsec() - this.#readUsec;
    this.#readUsec += usec;
    if (this.#running.size + this.#lingering.size === 0) {
      this.#unowned[this.#isStartingUp ? "compileUsec" : "overheadUsec"] += usec;
      return;
    }
    const seen = this.#active.size > 0 ? this.#active : this.#lingering;
    const payees = [...(seen.size > 0 ? seen : this.#running).values()];
    share(payees.some((it) => it.claimUsec > 0) ? payClaims(usec, payees) : usec, payees);
    for (const account of payees) account.claimUsec = 0;
    this.#active.clear();
  }
}

/**
 * Pays small claims in full before large ones. A claim is time on the clock, which passes CPU
 * time when the thread was set aside, and then the longest is the likeliest to be too long.
 * Returns what is left.
 */
function payClaims(usec: number, accounts: Account[]): number {
  const claimants = accounts.filter((it) => it.claimUsec > 0).sort((a, b) => a.claimUsec - b.claimUsec);
  let left = usec;
  for (const [i, account] of claimants.entries()) {
    const paid = Math.floor(Math.min(account.claimUsec, left / (claimants.length - i)));
    account.cpuUsec += paid;
    left -= paid;
  }
  return left;
}

/** In whole microseconds that add up to `usec`. */
function share(usec: number, accounts: Account[]): void {
  const each = Math.floor(usec / accounts.length);
  let odd = usec - each * accounts.length;
  for (const account of accounts) account.cpuUsec += each + (odd-- > 0 ? 1 : 0);
}
