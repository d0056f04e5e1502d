import { setMaxListeners } from "node:events";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Artifact, BUNDLE } from "../../model/artifact.ts";
import { isOutOfSpace, LoamsError } from "../../model/errors.ts";
import { LAMBDA_LIMITS } from "../../model/lambda-protocol.ts";
import type { LogEntry } from "../../model/log.ts";
import { patiently, unlessAborted } from "../../model/patience.ts";
import type { Revision } from "../../model/revision.ts";
import { Serial } from "../../model/serial.ts";
import { FunctionLog } from "../logs/function-log.ts";
import { SourceMaps } from "../logs/source-maps.ts";
import { Stacks } from "../logs/stacks.ts";
import { refused } from "../refusal.ts";
import {
  type Capabilities,
  type Health,
  type Invocation,
  type InvocationContext,
  type InvocationRequest,
  type ResponseSink,
  type Runner,
  RunnerError,
} from "../runner.ts";
import type { Account } from "./account.ts";
import { nodeAppIn, originIn, unfitnessOf } from "./app.ts";
import { statusOf, wordsOf } from "./aws-errors.ts";
import { LambdaCall } from "./call.ts";
import { memoryMbOf } from "./desired.ts";
import { probe } from "./probe.ts";
import type { Supplier } from "./supplies.ts";
import { Version } from "./version.ts";

/** How long a deploy waits for a busy account to let its trial call in. */
const THROTTLED_MS = 20_000;
/** How long closing waits for versions to be deleted, since nothing would come back for them. */
const REMOVAL_MS = 10_000;

/** What the server lends the Lambda runner. */
export interface LambdaHost extends Supplier {
  /** The same promise for as long as the org's attachment stays the same. */
  accountOf(org: string): Promise<Account> | undefined;
  /** A folder for source maps. */
  codeRoot: string;
  log(revision: Revision, entry: LogEntry): void;
  describe(): string;
}

interface Deployed {
  account: Promise<Account>;
  version: Version;
}

/** Runs each org's functions on Lambda in that org's own account. */
export class LambdaRunner implements Runner {
  readonly kind = "lambda";
  readonly capabilities: Capabilities = {
    contracts: ["fetch", "http-port"],
    durable: true,
    callsBack: { ownSecrets: "attached" },
    requestLimit: { bodyBytes: LAMBDA_LIMITS.requestBytes, name: "Lambda's 6 MB payload" },
  };
  readonly #host: LambdaHost;
  readonly #sourceMaps = new SourceMaps();
  readonly #deployed = new Map<string, Deployed>();
  readonly #mapFolders = new Set<string>();
  readonly #byRevision = new Serial();
  readonly #calls = new Map<LambdaCall, string>();
  readonly #closing = new AbortController();

  constructor(host: LambdaHost) {
    this.#host = host;
    // Each deploy under way listens.
    setMaxListeners(0, this.#closing.signal);
  }

  async deploy(revision: Revision, artifact: Artifact): Promise<void> {
    const account = this.#host.accountOf(revision.org);
    const refusal = refusalOf(revision, artifact);
    if (refusal || !account) {
      const unattached = "needs an AWS account: run `loams aws init`, or try it with `--lambda local`";
      throw new RunnerError("Unsupported", `the lambda runner ${refusal ?? unattached}`, { started: false });
    }
    await this.#byRevision.run(revision.id, async () => {
      if (this.#deployed.get(revision.id)?.account === account) return;
      const version = await this.#publish(await account, revision, artifact).catch(forAuthor);
      this.#deployed.set(revision.id, { account, version });
    });
  }

  invoke(context: InvocationContext, request: InvocationRequest, sink: ResponseSink): Invocation {
    const { revisionId } = context;
    const deployed = this.#deployed.get(revisionId);
    if (!deployed || deployed.account !== this.#host.accountOf(deployed.version.revision.org))
      return refused(sink, "NotFound", "The revision is not deployed here");
    const { version } = deployed;
    const call = new LambdaCall(version, this.#host, context, request, {
      head: (...head) => sink.head(...head),
      data: (chunk) => sink.data(chunk),
      end: (trailers) => sink.end(trailers),
      fail: (error) => {
        // Someone has deleted it in AWS, so the next deploy must publish it anew.
        if (error.kind === "NotFound" && this.#deployed.get(revisionId) === deployed)
          this.#deployed.delete(revisionId);
        sink.fail(error);
      },
    });
    this.#calls.set(call, revisionId);
    void call.settled.then(() => this.#calls.delete(call));
    return call;
  }

  /** So that a rollback, however much later, first looks whether the version is still there and awake. */
  retire({ id }: Revision): void {
    this.#deployed.delete(id);
  }

  async undeploy(revision: Revision): Promise<void> {
    const { id, org } = revision;
    const account = this.#host.accountOf(org);
    await this.#byRevision.run(id, async () => {
      this.#deployed.delete(id);
      await Promise.all([...this.#calls].flatMap(([call, of]) => (of === id ? call.settled : [])));
      await this.#removeMap(this.#mapFolder(revision));
      await (await account)?.remove(revision).catch(forAuthor);
    });
  }

  forget(id: string): void {
    const drop = async (): Promise<void> => {
      this.#deployed.delete(id);
      await this.#removeMap(this.#mapFolder({ id }));
    };
    // The next start removes what is left.
    this.#byRevision.run(id, drop).catch(() => {});
  }

  chargedMemoryMb(revision: Revision): number {
    return memoryMbOf(revision);
  }

  async health(): Promise<Health> {
    const residents = [...this.#deployed].map(([revisionId, { version }]) => ({
      revisionId,
      instances: 0,
      bytes: 0,
      starts: version.starts,
    }));
    return { healthy: !this.#closing.signal.aborted, detail: this.#host.describe(), residents };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    const logs = [...this.#deployed.values()].map(({ version }) => version.log);
    this.#deployed.clear();
    for (const call of this.#calls.keys()) call.abort();
    await Promise.all(this.#calls.keys().map((call) => call.settled));
    await Promise.race([this.#byRevision.idle(), sleep(REMOVAL_MS, undefined, { ref: false })]);
    await Promise.all(logs.map((log) => log.written));
    await this.#sourceMaps.close();
    await Promise.all([...this.#mapFolders].map((folder) => this.#removeMap(folder)));
  }

  async #publish(account: Account, revision: Revision, artifact: Artifact): Promise<Version> {
    const { signal } = this.#closing;
    signal.throwIfAborted();
    const app = nodeAppIn(artifact);
    const warning = app && (await unlessAborted(account.examine(revision, app), signal));
    const folder = this.#mapFolder(revision);
    const map = `${BUNDLE.node}.map`;
    signal.throwIfAborted();
    this.#mapFolders.add(folder);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await writeFile(join(folder, map), artifact.files.get(map) ?? "");
    const stacks = new Stacks(folder, this.#sourceMaps);
    const log = new FunctionLog(stacks, (entry) => this.#host.log(revision, entry));
    if (warning) log.platform(warning, "warn");
    const version = new Version(
      revision,
      await unlessAborted(account.publish(revision, artifact), signal),
      log,
    );
    const originOf = async (stack: string) => (app ? originIn(stack, app.start) : stacks.origin(stack));
    await patiently(
      () => probe(version, this.#host, { originOf, warning }, signal),
      (error) => statusOf(error) === 429,
      THROTTLED_MS,
      signal,
    );
    signal.throwIfAborted();
    return version;
  }

  #removeMap(folder: string): Promise<void> {
    this.#mapFolders.delete(folder);
    return rm(folder, { recursive: true, force: true });
  }

  #mapFolder({ id }: Pick<Revision, "id">): string {
    return join(this.#host.codeRoot, `lambda-${id}`);
  }
}

function refusalOf({ contract, limits }: Revision, { index }: Artifact): string | undefined {
  if (contract === "static" || contract === "wasi-http") return `can't run the contract "${contract}"`;
  const unfit = index.app && unfitnessOf(index.app);
  if (unfit) return unfit;
  if (index.unsupported.node) return `can't run this build: ${index.unsupported.node}`;
  if (limits.wall_ms <= LAMBDA_LIMITS.wallMs) return undefined;
  return `stops a call after ${LAMBDA_LIMITS.wallMs / 1000} s; lower limits.wall_ms to ${LAMBDA_LIMITS.wallMs}`;
}

function forAuthor(error: unknown): never {
  if (error instanceof RunnerError || error instanceof LoamsError || isOutOfSpace(error)) throw error;
  const advice = statusOf(error) === 403 ? "; `loams doctor` checks the role" : "";
  throw new RunnerError("Provider", `AWS: ${wordsOf(error)}${advice}`, { started: false });
}
