/** Serves `static` sites from the object store. It starts no process and writes nothing to disk. */
import { MIB } from "../../model/limits.ts";
import type { Logger } from "../../model/log.ts";
import { STATIC_RUNNER } from "../../model/static-manifest.ts";
import { refused } from "../refusal.ts";
import {
  type Artifact,
  type Capabilities,
  type Health,
  type Invocation,
  type InvocationContext,
  type InvocationRequest,
  type ResponseSink,
  type Revision,
  type Runner,
  RunnerError,
} from "../runner.ts";
import { Call } from "./call.ts";
import { Pieces, type ReadArtifact } from "./pieces.ts";
import { type Commons, StoredSite } from "./stored-site.ts";
import { RuleCache } from "./workers/rule-cache.ts";
import { ThreadShares } from "./workers/thread-shares.ts";
import { type RequestHead, takes } from "./workers/verdict.ts";

export interface StaticHost {
  readArtifact: ReadArtifact;
  cacheBytes: number;
  logger: Logger;
}

export class StaticRunner implements Runner {
  readonly kind = STATIC_RUNNER;
  readonly capabilities: Capabilities = { contracts: ["static"] };
  readonly #commons: Commons;
  readonly #logger: Logger;
  readonly #sites = new Map<string, StoredSite>();
  /** Each with its revision's id. */
  readonly #calls = new Map<Call, string>();
  #isClosed = false;

  constructor({ readArtifact, cacheBytes, logger }: StaticHost) {
    const shares = new ThreadShares();
    const pieces = new Pieces(readArtifact, cacheBytes);
    this.#commons = { pieces, shares, ruleCache: new RuleCache(readArtifact, shares) };
    this.#logger = logger;
  }

  async deploy({ id, org }: Revision, artifact: Artifact): Promise<void> {
    if (this.#isClosed) throw new RunnerError("NotProvisioned", "The server is stopping", { started: false });
    if (!this.#sites.has(id)) this.#sites.set(id, new StoredSite(this.#commons, org, artifact));
  }

  invoke(context: InvocationContext, request: InvocationRequest, sink: ResponseSink): Invocation {
    const { revisionId, invocationId, deadline } = context;
    const site = this.#sites.get(revisionId);
    if (!site) return refused(sink, "NotFound", "The site is not deployed here");
    const call = new Call(deadline, sink);
    this.#calls.set(call, revisionId);
    void call.settled.then(() => this.#calls.delete(call));
    call.send(site, context, request).catch((error: unknown) => {
      this.#logger.error({ err: error, invocationId }, "A site's file could not be read");
      call.fail("Provider", "The site's file could not be read from the store; the server's log says why");
    });
    return call;
  }

  /** Whether a site of a Worker's assets answers a request in that Worker's place. Undefined if it is not deployed. */
  takes({ id }: Revision, request: RequestHead): Promise<boolean> | undefined {
    return this.#sites
      .get(id)
      ?.assets()
      .then((assets) => assets !== undefined && takes(assets, request));
  }

  async undeploy({ id }: Revision): Promise<void> {
    this.#sites.delete(id);
    await Promise.all(this.#calls.entries().flatMap(([call, its]) => (its === id ? [call.settled] : [])));
  }

  async health(): Promise<Health> {
    const cached = `${(this.#commons.pieces.cachedBytes / MIB).toFixed(1)} MiB cached`;
    return { healthy: !this.#isClosed, detail: this.#isClosed ? "stopped" : cached, residents: [] };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#sites.clear();
    for (const call of this.#calls.keys()) call.fail("NotProvisioned", "The server is stopping");
  }
}
