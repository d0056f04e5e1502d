import { extname } from "node:path";
import { Worker } from "node:worker_threads";
import { LoamsError } from "../../model/errors.ts";
import type { Job, Report } from "./biscuit-jobs.ts";

const START_MS = 20_000;
const MOST_WAITING = 10_000;

/** The job ran out of time, or brought the thread down. */
export class JobFailed extends Error {}

interface Waiting extends PromiseWithResolvers<unknown> {
  job: Job;
}

/** Runs jobs in order in a worker, which starts with the first and is replaced when it is spent or stuck. */
export class BiscuitThread {
  readonly #jobMs: number;
  readonly #waiting: Waiting[] = [];
  #worker: Worker | undefined;
  #isReady = false;
  #isClosed = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(jobMs: number) {
    this.#jobMs = jobMs;
  }

  async run(job: Job): Promise<unknown> {
    if (this.#isClosed) throw stopping();
    if (this.#waiting.length >= MOST_WAITING)
      throw new LoamsError("RATE_LIMITED", "The server has too many sandbox tokens to work on");
    const waiting = { job, ...Promise.withResolvers() };
    this.#waiting.push(waiting);
    if (this.#worker) this.#worker.postMessage(job);
    else this.#start();
    if (this.#waiting.length === 1) this.#watch();
    return waiting.promise;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const { reject } of this.#waiting.splice(0)) reject(stopping());
    await this.#replace();
  }

  #start(): void {
    const source = new URL(`./biscuit-worker${extname(import.meta.url)}`, import.meta.url);
    // The library greets on stdout, and a panic could print a token.
    const worker = new Worker(source, { stdout: true, stderr: true, execArgv: [] });
    worker.stdout.resume();
    worker.stderr.resume();
    worker.on("message", (report: Report) => worker === this.#worker && this.#hear(report));
    worker.on("error", (error) => worker === this.#worker && this.#fail(error));
    this.#worker = worker;
    this.#isReady = false;
    for (const { job } of this.#waiting) worker.postMessage(job);
  }

  #hear(report: Report): void {
    if (report === "ready") this.#isReady = true;
    else this.#waiting.shift()?.resolve(report.answer);
    if (report !== "ready" && report.isSpent) void this.#replace();
    else this.#watch();
  }

  #fail(cause: unknown): void {
    if (this.#isReady) this.#waiting.shift()?.reject(new JobFailed("A Biscuit job failed", { cause }));
    else for (const { reject } of this.#waiting.splice(0)) reject(cause);
    void this.#replace();
  }

  /** Jobs change nothing, so those that wait are simply given to the next worker. */
  async #replace(): Promise<void> {
    const old = this.#worker;
    this.#worker = undefined;
    if (this.#waiting.length > 0) this.#start();
    this.#watch();
    await old?.terminate();
  }

  #watch(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#waiting.length === 0) return;
    // If it was this thread that stood still, the answer is read before the immediate.
    const timer = setTimeout(
      () => setImmediate(() => timer === this.#timer && this.#fail(new Error("The Biscuit thread is stuck"))),
      this.#isReady ? this.#jobMs : START_MS,
    );
    this.#timer = timer;
  }
}

function stopping(): LoamsError {
  return new LoamsError("UNAVAILABLE", "The server is stopping");
}
