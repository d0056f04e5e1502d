import { LRUCache } from "lru-cache";
import { contractOf } from "../model/artifact.ts";
import { isOutOfSpace, LoamsError, messageOf } from "../model/errors.ts";
import type { Logger } from "../model/log.ts";
import { keyOnRunner, onEachRunner, type Revision } from "../model/revision.ts";
import type { RunnerSecrets } from "../model/secrets.ts";
import { type Runner, RunnerError } from "../runners/runner.ts";
import type { Store } from "../store/store.ts";

const AT_ONCE = 4;
/** A revision whose code is at fault is not tried again on every call. */
const FAILURE_KEPT_MS = 5000;

/** Puts revisions on their runners, and takes them off again. */
export class Provisioner {
  readonly runners: ReadonlyMap<string, Runner>;
  readonly #store: Store;
  readonly #secrets: RunnerSecrets;
  readonly #logger: Logger;
  readonly #attempts = new Map<string, Promise<void>>();
  readonly #failures = new LRUCache<string, Error>({ max: 10_000, ttl: FAILURE_KEPT_MS });
  /** A call that was let in before its revision was undeployed must not bring it back, with nobody to remove it. */
  readonly #undeployed = new LRUCache<string, true>({ max: 100_000 });
  #divert = (revisions: Revision[]): Revision[] => revisions;
  #isClosed = false;

  constructor(runners: ReadonlyMap<string, Runner>, store: Store, secrets: RunnerSecrets, logger: Logger) {
    this.runners = runners;
    this.#store = store;
    this.#secrets = secrets;
    this.#logger = logger;
  }

  runnerOf({ runner: name }: Revision): Runner {
    const runner = this.runners.get(name);
    if (!runner)
      throw new LoamsError("CONFIGURATION_ERROR", `This server does not offer the runner "${name}"`);
    return runner;
  }

  /** For a call that found its revision missing. All calls that do so share one attempt. */
  provision(revision: Revision): Promise<void> {
    const key = keyOnRunner(revision);
    const runner = this.runners.get(revision.runner);
    if (runner?.adopt && !this.#undeployed.has(key)) return Promise.resolve(runner.adopt(revision));
    const failure = this.#failures.get(key);
    if (failure) return Promise.reject(failure);
    const attempt =
      this.#attempts.get(key) ??
      this.#deploy(revision)
        .catch((error: LoamsError) => {
          if (error.code !== "UNAVAILABLE") this.#failures.set(key, error);
          if (!this.#isClosed && !this.#undeployed.has(key))
            this.#store.logs.append(revision, { level: "error", message: error.message });
          throw error;
        })
        .finally(() => this.#attempts.delete(key));
    this.#attempts.set(key, attempt);
    return attempt;
  }

  /** Routes lead to these again, whatever became of them before. */
  expect(revisions: readonly Revision[]): void {
    for (const key of revisions.map(keyOnRunner)) {
      this.#undeployed.delete(key);
      this.#failures.delete(key);
    }
  }

  /** Readies served revisions in the background, so that no call has to wait for that. */
  async warm(revisions: readonly Revision[]): Promise<void> {
    this.expect(revisions);
    for (const revision of revisions) {
      if (this.#isClosed) return;
      await this.provision(revision).catch(() => {});
    }
  }

  /** Ends the warming. */
  close(): void {
    this.#isClosed = true;
  }

  /** Throws with a line for each revision that failed. After the first failure no more are begun. */
  async ready(revisions: readonly Revision[]): Promise<void> {
    for (const placed of revisions.flatMap(onEachRunner)) this.#undeployed.delete(keyOnRunner(placed));
    const failures: LoamsError[] = [];
    // Each function's own runner comes first, so that code which does not load is not published anywhere.
    const queue = revisions.values();
    const work = async (): Promise<void> => {
      for (const revision of queue) {
        for (const placed of onEachRunner(revision))
          if (failures.length === 0) await this.#deploy(placed).catch((error) => failures.push(error));
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    const [first] = failures;
    if (!first) return;
    const lines = new Set(failures.map((it) => it.message).sort());
    throw new LoamsError(first.code, [...lines].join("\n"), patienceFor(first));
  }

  retire(revisions: readonly Revision[]): void {
    for (const revision of revisions.flatMap(onEachRunner))
      this.runners.get(revision.runner)?.retire?.(revision);
  }

  /** It does not wait, since calls in flight may go on for long. */
  undeploy(revisions: readonly Revision[]): void {
    void this.undeployExactly(this.#divert(revisions.flatMap(onEachRunner)));
  }

  /** In a cluster. `divert` sees to the revisions that can't be undeployed at once, and returns the others. */
  divertRemovals(divert: (revisions: Revision[]) => Revision[]): void {
    this.#divert = divert;
  }

  /** Takes each off the one runner that it names. Resolves with what went wrong, which is also logged. */
  async undeployExactly(revisions: readonly Revision[]): Promise<string[]> {
    const failures: string[] = [];
    const undeploy = async (revision: Revision): Promise<void> => {
      this.#undeployed.set(keyOnRunner(revision), true);
      try {
        await this.runners.get(revision.runner)?.undeploy(revision);
      } catch (error) {
        failures.push(error instanceof RunnerError ? error.message : "the server's log says why");
        this.#logger.error({ err: error, revision: revision.id }, "A revision could not be undeployed");
      }
    };
    await Promise.all(revisions.map(undeploy));
    return failures;
  }

  /** Rejects with a `LoamsError` that names the function. */
  async #deploy(revision: Revision): Promise<void> {
    try {
      const runner = this.runnerOf(revision);
      if (!runner.capabilities.contracts.includes(revision.contract)) {
        throw new LoamsError(
          "VALIDATION_ERROR",
          `the runner "${revision.runner}" can't run the contract "${revision.contract}"`,
        );
      }
      if (revision.durable && !runner.capabilities.durable)
        throw new LoamsError(
          "VALIDATION_ERROR",
          `the runner "${revision.runner}" can't run a \`durable\` module`,
        );
      if (revision.worker?.objects && !runner.capabilities.durableObjects)
        throw new LoamsError(
          "VALIDATION_ERROR",
          `the runner "${revision.runner}" can't run Durable Objects, which need one node and its disk`,
        );
      const artifact = await this.#store.artifacts.get(revision.org, revision.version);
      if (contractOf(artifact.index) !== revision.contract)
        throw new LoamsError(
          "VALIDATION_ERROR",
          `its artifact is not of the contract "${revision.contract}"`,
        );
      if (this.#undeployed.has(keyOnRunner(revision)))
        throw new LoamsError("UNAVAILABLE", "it has been undeployed");
      await runner.deploy(revision, artifact);
    } catch (error) {
      const where = revision.runner === revision.burst ? " on its burst runner" : "";
      const subject = `Function "${revision.function}" did not start${where}`;
      const message = `${subject}: ${this.#secrets.redact(revision, messageOf(error))}`;
      if (error instanceof LoamsError) throw new LoamsError(error.code, message, patienceFor(error));
      if (error instanceof RunnerError) {
        const isAuthors = error.kind === "Artifact" || error.kind === "Unsupported";
        throw new LoamsError(isAuthors ? "VALIDATION_ERROR" : "UNAVAILABLE", message, patienceFor(error));
      }
      this.#logger.error({ err: error, revision: revision.id }, "A revision could not be deployed");
      if (isOutOfSpace(error)) throw this.#store.fullDisk.refusal();
      throw new LoamsError("INTERNAL_ERROR", `${subject}: the server failed; its log says why`);
    }
  }
}

function patienceFor({ retryAfterSeconds }: LoamsError | RunnerError): Pick<LoamsError, "retryAfterSeconds"> {
  return { retryAfterSeconds };
}
