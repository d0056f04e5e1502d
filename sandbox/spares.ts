import type { Sandbox } from "./sandbox.ts";
import type { Sandboxes, SandboxSpec } from "./sandboxes.ts";

/** Starting a spare must not take a processor from the instance that its forerunner has become, or from that one's first call. */
const REPLACE_AFTER_MS = 100;

type Command = Pick<SandboxSpec, "isolation" | "program" | "args">;

/**
 * Sandboxes whose program has started and waits for its input, which saves a cold start the cgroup, the namespaces
 * and the loading of that program. A cgroup lies in its org's slice from the first, so each spare is one org's.
 * The orgs that took a sandbox most recently have one each.
 */
export class Spares {
  readonly #sandboxes: Pick<Sandboxes, "start">;
  readonly #command: Command;
  /** The most recent last. */
  readonly #byOrg = new Map<string, Spare>();
  readonly #leaving = new Set<Promise<void>>();
  #most: number;

  constructor(sandboxes: Pick<Sandboxes, "start">, command: Command, most: number) {
    this.#sandboxes = sandboxes;
    this.#command = command;
    this.#most = most;
  }

  /** The org's spare, or else a new sandbox. It has no memory limit yet. One with a `disk` is always new. */
  async take(org: string, disk?: string): Promise<Sandbox> {
    if (disk) return this.#start(org, disk);
    const spare = this.#byOrg.get(org);
    this.#byOrg.delete(org);
    if (this.#most > 0) this.#byOrg.set(org, new Spare(() => this.#start(org)));
    for (const oldest of this.#byOrg.keys()) if (this.#byOrg.size > this.#most) this.#discard(oldest);
    return (await spare?.take()) ?? this.#start(org);
  }

  keepOnly(orgs: ReadonlySet<string>): void {
    for (const org of this.#byOrg.keys()) if (!orgs.has(org)) this.#discard(org);
  }

  async close(): Promise<void> {
    this.#most = 0;
    this.keepOnly(new Set());
    await Promise.all(this.#leaving);
  }

  #start(org: string, disk?: string): Promise<Sandbox> {
    return this.#sandboxes.start({ ...this.#command, org, disk, env: {}, isFed: true });
  }

  #discard(org: string): void {
    const leaving = Promise.resolve(this.#byOrg.get(org)?.take()).then(async (sandbox) => {
      await sandbox?.discard();
      this.#leaving.delete(leaving);
    });
    this.#byOrg.delete(org);
    this.#leaving.add(leaving);
  }
}

class Spare {
  readonly #timer: NodeJS.Timeout;
  #started: Promise<Sandbox | undefined> | undefined;

  /** Why a start fails is told when the next one fails for a call. */
  constructor(start: () => Promise<Sandbox>) {
    this.#timer = setTimeout(() => {
      this.#started = start().catch(() => undefined);
    }, REPLACE_AFTER_MS);
  }

  /** Nothing if it was not started yet, or has died while it waited. */
  async take(): Promise<Sandbox | undefined> {
    clearTimeout(this.#timer);
    const sandbox = await this.#started;
    if (!sandbox?.hasExited) return sandbox;
    void sandbox.discard();
    return undefined;
  }
}
