import type { Sandboxes } from "../../../sandbox/sandboxes.ts";
import { ApiError } from "./api-error.ts";
import { Environment } from "./environment.ts";
import type { FunctionVersion } from "./functions.ts";
import type { Turn } from "./turn.ts";

const IDLE_MS = 300_000;
const SWEEP_EVERY_MS = 10_000;

/** The account's environments. There are never more than its concurrency, so idle ones make way. */
export class Fleet {
  readonly #sandboxes: Sandboxes;
  readonly #concurrency: number;
  readonly #accountEnv: Record<string, string>;
  readonly #environments = new Set<Environment>();
  readonly #sweeper = setInterval(
    () => this.stopIdle(({ idleSince }) => performance.now() - idleSince > IDLE_MS),
    SWEEP_EVERY_MS,
  ).unref();

  constructor(sandboxes: Sandboxes, concurrency: number, accountEnv: Record<string, string>) {
    this.#sandboxes = sandboxes;
    this.#concurrency = concurrency;
    this.#accountEnv = accountEnv;
  }

  /** The versions that have an environment. */
  inUse(): FunctionVersion[] {
    return [...this.#environments].filter((it) => !it.isStopping).map((it) => it.version);
  }

  /** Throws if the account is at its concurrency. */
  run(version: FunctionVersion, turn: Turn): void {
    const live = [...this.#environments].filter((it) => it.turn || !it.isStopping);
    const idle = live.filter((it) => !it.turn).sort((a, b) => b.idleSince - a.idleSince);
    if (live.length - idle.length >= this.#concurrency)
      throw new ApiError("TooManyRequestsException", "Rate Exceeded.");
    const warm = idle.find((it) => it.version === version);
    if (!warm && live.length >= this.#concurrency) idle.at(-1)?.stop();
    (warm ?? this.#start(version)).take(turn);
  }

  stopIdle(isUnwanted: (environment: Environment) => boolean): void {
    for (const it of this.#environments) if (!it.turn && isUnwanted(it)) it.stop();
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    for (const it of this.#environments) it.stop();
    await Promise.all(this.#environments.values().map((it) => it.gone));
  }

  #start(version: FunctionVersion): Environment {
    const environment = new Environment(version, this.#sandboxes, this.#accountEnv);
    this.#environments.add(environment);
    void environment.gone.then(() => this.#environments.delete(environment));
    return environment;
  }
}
