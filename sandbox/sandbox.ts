import type { ChildProcess } from "node:child_process";
import { lstat, rename, rm, rmdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { systemCodeOf } from "../model/errors.ts";
import { INSTANCE_PATHS } from "../model/instance-protocol.ts";
import type { Scope } from "./cgroups.ts";
import { type Gauge, gaugeOf } from "./gauge.ts";
import { childrenOf } from "./proc.ts";

/** How long a killed program's output may stay open, held by a child that escaped. */
const OUTPUT_GRACE_MS = 2000;

const STOPPED_READING = new Set<unknown>([
  "EPIPE",
  "ECONNRESET",
  "ERR_STREAM_PREMATURE_CLOSE",
  "ERR_STREAM_DESTROYED",
  "ERR_STREAM_UNABLE_TO_PIPE",
]);

/** The part of a sandbox's folder that its program sees. */
export const WORKING_FOLDER = "work";

export interface Exit {
  /** Such as "status 1" or "SIGKILL". */
  how: string;
  outOfMemory: boolean;
}

interface Launched {
  child: ChildProcess;
  pid: number;
  stdout: Readable;
  stderr: Readable;
  folder: string;
  scope: Scope;
}

/** One running program, with its folder and its cgroup. */
export class Sandbox {
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly gauge: Gauge;
  /** Resolves once the program is gone and all its output has been read. */
  readonly exited: Promise<Exit>;
  readonly workingFolder: string;
  readonly #stdin: Writable | null;
  readonly #pid: number;
  readonly #folder: string;
  readonly #scope: Scope;
  #isReaped = false;
  #frozenChildren: number[] = [];

  constructor({ child, pid, stdout, stderr, folder, scope }: Launched) {
    this.stdout = stdout;
    this.stderr = stderr;
    this.gauge = gaugeOf(pid, scope);
    this.workingFolder = join(folder, WORKING_FOLDER);
    this.#stdin = child.stdin;
    this.#pid = pid;
    this.#folder = folder;
    this.#scope = scope;
    this.exited = this.#outlive(child);
  }

  /** The cgroup that counts its CPU. It stays after the exit, until `release`. */
  get cgroupPath(): string | undefined {
    return this.#scope.cpu;
  }

  get hasMemoryLimit(): boolean {
    return this.#scope.memory !== undefined;
  }

  get hasExited(): boolean {
    return this.#isReaped;
  }

  /** For one that was started without a limit. */
  limitMemory(bytes: number): Promise<void> {
    return this.#scope.limitMemory(bytes);
  }

  /** Writes all of its stdin. Rejects only if `input` fails: a program that stops reading says why by its exit. */
  async feed(input: AsyncIterable<Uint8Array>): Promise<void> {
    if (!this.#stdin) return;
    await pipeline(input, this.#stdin).catch((error) => {
      if (!STOPPED_READING.has(systemCodeOf(error))) throw error;
    });
  }

  /** Moves sockets that the program listens on out of its reach, so that one can't later be swapped for a link to another. */
  claimListeners(...paths: string[]): Promise<string[]> {
    const claim = async (path: string): Promise<string> => {
      const claimed = join(this.#folder, basename(path));
      await rename(join(this.workingFolder, path), claimed);
      if (!(await lstat(claimed)).isSocket()) throw new Error("its listener is not a socket");
      return claimed;
    };
    return Promise.all(paths.map(claim));
  }

  /** Once all its listeners are claimed, takes away the program's only writable folder on the host. */
  seal(): Promise<void> {
    return rmdir(join(this.workingFolder, dirname(INSTANCE_PATHS.listener)));
  }

  kill(): void {
    if (this.#isReaped) return;
    this.gauge.cpuUsec();
    this.#signalAll("SIGKILL");
  }

  /** Stops the program where it is, until `thaw`. gVisor's kernel is a child with a process group of its own. */
  freeze(): void {
    this.#signal(-this.#pid, "SIGSTOP");
    // A stopped parent reaps nobody, so these ids stay theirs.
    this.#frozenChildren = childrenOf(this.#pid);
    for (const child of this.#frozenChildren) this.#signal(child, "SIGSTOP");
  }

  thaw(): void {
    this.#signalAll("SIGCONT");
  }

  release(): Promise<void> {
    return this.#scope.remove();
  }

  /** Ends one that no meter has to hear of. */
  async discard(): Promise<void> {
    this.kill();
    await this.exited;
    await this.release();
  }

  /** Either signal ends a freeze. */
  #signalAll(signal: "SIGCONT" | "SIGKILL"): void {
    for (const pid of [...this.#frozenChildren.splice(0), -this.#pid]) this.#signal(pid, signal);
  }

  #signal(pid: number, signal: NodeJS.Signals): void {
    try {
      if (!this.#isReaped) process.kill(pid, signal);
    } catch {
      // It has already gone.
    }
  }

  async #outlive(child: ChildProcess): Promise<Exit> {
    const closed = new Promise((resolve) => child.once("close", resolve));
    const how = await new Promise<string>((resolve) =>
      child.once("exit", (status, signal) => resolve(signal ?? `status ${status}`)),
    );
    this.kill();
    // From here on the number may be another process's.
    this.#isReaped = true;
    await Promise.allSettled([this.#scope.kill(), rm(join(this.#folder, "pid"))]);

    const timer = setTimeout(() => child.stdio.map((stream) => stream?.destroy()), OUTPUT_GRACE_MS);
    await closed;
    clearTimeout(timer);
    this.gauge.close();
    // What can't be removed now is left to the reaper.
    await rm(this.#folder, { recursive: true, force: true }).catch(() => {});
    return { how, outOfMemory: this.gauge.ranOutOfMemory() };
  }
}
