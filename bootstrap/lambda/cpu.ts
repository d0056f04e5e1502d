/** Reads the environment's CPU time, and tells the watchdog in `bootstrap` how far it may go. */
import type { Message } from "../../model/lambda-protocol.ts";

const { openSync, readSync, writeSync } = process.getBuiltinModule("node:fs");

/** Linux counts in hundredths of a second on every architecture that Lambda has. */
const TICK_USEC = 10_000;

// Taken before user code loads, which may replace it.
const getrusage = process.cpuUsage.bind(process);
const stat = openSync("/proc/self/stat", "r");
const budgetFile = openSync(process.env.LOAMS_BUDGET_FILE ?? "/dev/null", "w");
const buffer = Buffer.alloc(1024);

/** `getrusage` leaves out the programs that a function has run, which `/proc` has. */
export function usedUsec(): number {
  const { user, system } = getrusage();
  const text = buffer.toString("latin1", 0, readSync(stat, buffer, 0, buffer.length, 0));
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ", 15);
  return user + system + (Number(fields[13]) + Number(fields[14])) * TICK_USEC;
}

/** How far the time has been read, and how much of that no call has reported yet. */
export interface Reading {
  readUsec: number;
  compileUsec: number;
  overheadUsec: number;
}

/** Gives each microsecond to start-up, to a call, or to the time between calls. */
export class CpuMeter {
  readonly reading: Reading;

  /** A process that replaces itself keeps its CPU time, and so goes on from its last reading. */
  constructor(reading: Reading = { readUsec: 0, compileUsec: 0, overheadUsec: 0 }) {
    this.reading = reading;
  }

  loading(budgetMs: number): void {
    this.reading.compileUsec += this.#lap(budgetMs);
  }

  betweenCalls(budgetMs: number): void {
    this.reading.overheadUsec += this.#lap(budgetMs);
  }

  /** What runs on after a call gets a new budget, so that it can't spin for ever either. */
  callEnds(budgetMs: number): Extract<Message, { type: "usage" }> {
    const { compileUsec, overheadUsec } = this.reading;
    Object.assign(this.reading, { compileUsec: 0, overheadUsec: 0 });
    return { type: "usage", cpuUsec: this.#lap(budgetMs), compileUsec, overheadUsec };
  }

  /** Returns the time since the last lap. */
  #lap(budgetMs: number): number {
    const [before, now] = [this.reading.readUsec, usedUsec()];
    this.reading.readUsec = now;
    writeSync(budgetFile, `${Math.ceil((now + budgetMs * 1000) / TICK_USEC)}\n`, 0);
    return now - before;
  }
}
