import { readFileSync } from "node:fs";
import { CredentialsMethod, OpenFgaClient } from "@openfga/sdk";
import { LRUCache } from "lru-cache";
import { LoamsError, messageOf, systemCodeOf } from "../../model/errors.ts";
import { FairShare } from "../../model/fair-share.ts";
import type { Operation } from "../../model/grants.ts";
import type { Logger } from "../../model/log.ts";
import { functionKey, type Revision } from "../../model/revision.ts";
import { TokenBucket } from "../../model/token-bucket.ts";
import { type Authorizer, deploymentGrants } from "./guard.ts";
import { idOf, questionOf } from "./openfga-question.ts";
import type { OpenFgaSettings } from "./openfga-settings.ts";

const CHECKS_AT_ONCE = 512;
const FAILURE_KEPT_MS = 1000;
const WARNINGS_PER_SECOND = 0.1;

/** Allows what both the deployment and OpenFGA allow, and nothing while OpenFGA does not answer. */
export class OpenFga implements Authorizer {
  readonly #client: OpenFgaClient;
  readonly #settings: OpenFgaSettings;
  readonly #token: string | undefined;
  readonly #logger: Logger;
  readonly #answers = new LRUCache<string, Promise<boolean>>({ max: 50_000, ttlResolution: 0 });
  readonly #checks = new FairShare(CHECKS_AT_ONCE);
  readonly #warnings = new TokenBucket();

  constructor(settings: OpenFgaSettings, logger: Logger) {
    const token = settings.token_file === undefined ? undefined : tokenIn(settings.token_file);
    this.#settings = settings;
    this.#token = token;
    this.#logger = logger;
    this.#client = new OpenFgaClient({
      apiUrl: settings.url,
      storeId: settings.store_id,
      authorizationModelId: settings.model_id,
      credentials:
        token === undefined ? undefined : { method: CredentialsMethod.ApiToken, config: { token } },
      retryParams: { maxRetry: 0 },
      telemetry: { metrics: {} },
    });
  }

  async refusalOf(revision: Revision, operation: Operation, name: string): Promise<string | undefined> {
    const refusal = await deploymentGrants.refusalOf(revision, operation, name);
    if (refusal || (await this.#allows(revision, operation, name))) return refusal;
    return `The operator's policy does not allow ${operation} on ${JSON.stringify(name.slice(0, 128))}`;
  }

  forget(org: string): void {
    for (const key of [...this.#answers.keys()]) if (key.startsWith(`${org}/`)) this.#answers.delete(key);
  }

  #allows(revision: Revision, operation: Operation, name: string): Promise<boolean> {
    const key = `${functionKey(revision)} ${operation} ${idOf(name)}`;
    const known = this.#answers.get(key);
    if (known) return known;
    if (!this.#checks.take(revision.org))
      throw new LoamsError("RATE_LIMITED", "The org has too many permissions being checked at once");
    const answer = this.#check(revision, operation, name).finally(() => this.#checks.give(revision.org));
    const keepFor = (ttl: number) => (): void => {
      if (this.#answers.peek(key) === answer) this.#answers.set(key, answer, { ttl });
    };
    this.#answers.set(key, answer);
    answer.then(keepFor(this.#settings.cache_seconds * 1000), keepFor(FAILURE_KEPT_MS));
    return answer;
  }

  async #check(revision: Revision, operation: Operation, name: string): Promise<boolean> {
    const signal = AbortSignal.timeout(this.#settings.timeout_ms);
    // The SDK hands these on to axios.
    const options = { signal, timeout: 0, proxy: false, maxRedirects: 0, headers: {} };
    try {
      return (await this.#client.check(questionOf(revision, operation, name), options)).allowed === true;
    } catch (error) {
      // The error itself holds the request's headers.
      const words = this.#token ? messageOf(error).replaceAll(this.#token, "[redacted]") : messageOf(error);
      const cause = signal.aborted ? `no answer within ${this.#settings.timeout_ms} ms` : words;
      if (this.#warnings.take(performance.now(), WARNINGS_PER_SECOND, 1))
        this.#logger.error({ cause }, "OpenFGA could not be asked, so service calls are refused");
      throw new LoamsError(
        "UNAVAILABLE",
        "The function's permissions can't be checked now; try again shortly",
        {
          retryAfterSeconds: 1,
        },
      );
    }
  }
}

function tokenIn(file: string): string {
  let cause = "must hold the token alone, on one line";
  try {
    const token = readFileSync(file, "utf8").trim();
    if (/^[!-~]{1,8192}$/.test(token)) return token;
  } catch (error) {
    cause = `can't be read (${systemCodeOf(error)})`;
  }
  throw new LoamsError("CONFIGURATION_ERROR", `openfga.token_file: ${file} ${cause}`);
}
