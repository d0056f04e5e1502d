import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { patiently } from "../../../model/patience.ts";
import { authorizationFor } from "./authorization.ts";
import { credentialsFor } from "./credentials.ts";
import { RegistryError } from "./failures.ts";
import { BASE_LIMITS, type Content, type Descriptor, digestOf, MANIFEST_TYPES } from "./oci.ts";
import type { Repository } from "./reference.ts";
import { type Answer, bytesOf, type Call, chunksOf, locationOf, refusalOf, Transport } from "./transport.ts";

const MOST_TRIES = 7;
const ACCEPT = { accept: MANIFEST_TYPES.join(", ") };

/** What outlasts one build: connections, and what each registry last took as `Authorization`. */
export class Registries {
  readonly transport: Transport;
  readonly env: NodeJS.ProcessEnv;
  readonly authorizations = new LRUCache<string, string>({ max: 1000, ttl: 3_600_000 });

  constructor(plainHosts: readonly string[], env: NodeJS.ProcessEnv) {
    this.transport = new Transport(plainHosts);
    this.env = env;
  }
}

/** One repository, by the OCI distribution protocol. All that it reads by digest is verified. */
export class Remote {
  readonly repository: Repository;
  readonly #registries: Registries;
  readonly #scope: string;
  readonly #root: URL;
  readonly #signal: AbortSignal;

  constructor(registries: Registries, repository: Repository, access: "pull" | "push", signal: AbortSignal) {
    this.repository = repository;
    this.#registries = registries;
    this.#scope = `repository:${repository.path}:${access === "push" ? "pull,push" : "pull"}`;
    this.#root = new URL(`/v2/${repository.path}/`, registries.transport.originOf(repository.host));
    this.#signal = signal;
  }

  /** `version` is a tag or a digest. */
  manifest(version: string): Promise<Buffer> {
    return this.#document(`manifests/${version}`, version, ACCEPT);
  }

  config(digest: string): Promise<Buffer> {
    return this.#document(`blobs/${digest}`, digest, {});
  }

  /** Fails before its last chunk if the bytes are not those described, so a copy of them is never whole. */
  async *blob({ digest, size }: Descriptor): AsyncGenerator<Uint8Array> {
    const answer = await this.#send({ method: "GET", url: this.#url(`blobs/${digest}`) });
    if (answer.statusCode !== 200) throw await refusalOf(answer, `for the layer ${digest}`);
    const hash = createHash("sha256");
    let last: Uint8Array | undefined;
    for await (const chunk of chunksOf(answer, size)) {
      if (last) yield last;
      hash.update(chunk);
      last = chunk;
    }
    if (`sha256:${hash.digest("hex")}` !== digest) throw this.#corrupt(digest);
    if (last) yield last;
  }

  /** Some registries deny what does not exist. A real refusal comes again at the upload, and then with its code. */
  has(kind: "blobs" | "manifests", version: string): Promise<boolean> {
    const call: Call = { method: "HEAD", url: this.#url(`${kind}/${version}`), headers: ACCEPT };
    return this.#persist(async () => {
      const { statusCode } = await this.#expect([200, 401, 403, 404], "what it holds", call);
      return statusCode === 200;
    });
  }

  /** With `mountFrom`, the path of a repository in this registry, the body is sent only if that one lacks it. */
  putBlob({ digest, size }: Descriptor, body: Call["body"], mountFrom?: string): Promise<void> {
    return this.#persist(async () => {
      const begun = await this.#beginUpload(digest, mountFrom);
      if (begun.statusCode === 201) return;
      const url = locationOf(begun);
      url.search += `${url.search ? "&" : ""}digest=${encodeURIComponent(digest)}`;
      const headers = { "content-type": "application/octet-stream", "content-length": String(size) };
      await this.#expect([201], "to store a blob", { method: "PUT", url, headers, body });
    });
  }

  async putManifest(tag: string, { descriptor, bytes: body }: Content): Promise<void> {
    const url = this.#url(`manifests/${tag}`);
    const call: Call = { method: "PUT", url, headers: { "content-type": descriptor.mediaType }, body };
    await this.#persist(() => this.#expect([201], "to store the image", call));
  }

  async #beginUpload(digest: string, from: string | undefined): Promise<Answer> {
    const url = this.#url("blobs/uploads/");
    if (from !== undefined) {
      const mount = new URL(`?${new URLSearchParams({ mount: digest, from })}`, url);
      const scopes = [this.#scope, `repository:${from}:pull`];
      const answer = await this.#send({ method: "POST", url: mount }, scopes);
      await answer.body.dump();
      // Some registries refuse a mount that they can't make, where they should begin an upload.
      if (answer.statusCode === 201 || answer.statusCode === 202) return answer;
    }
    return this.#expect([202], "to begin an upload", { method: "POST", url });
  }

  #document(path: string, version: string, headers: Record<string, string>): Promise<Buffer> {
    return this.#persist(async () => {
      const answer = await this.#send({ method: "GET", url: this.#url(path), headers });
      if (answer.statusCode !== 200) throw await refusalOf(answer, "for it");
      const bytes = await bytesOf(answer, BASE_LIMITS.documentBytes);
      if (version.includes(":") && digestOf(bytes) !== version) throw this.#corrupt(version);
      return bytes;
    });
  }

  async #expect(statuses: number[], asked: string, call: Call): Promise<Answer> {
    const answer = await this.#send(call);
    if (!statuses.includes(answer.statusCode)) throw await refusalOf(answer, asked);
    await answer.body.dump();
    return answer;
  }

  /** Only the registry's own origin is given credentials, or can ask for them. */
  async #send(call: Call, scopes = [this.#scope]): Promise<Answer> {
    const { transport, authorizations, env } = this.#registries;
    const { origin } = this.#root;
    const sendWith = (authorization: string | undefined): Promise<Answer> => {
      const own = authorization && call.url.origin === origin && { authorization };
      return transport.send({ ...call, headers: { ...call.headers, ...own } }, this.#signal);
    };
    const key = [origin, ...scopes].join(" ");
    const answer = await sendWith(authorizations.get(key));
    if (answer.statusCode !== 401 || answer.url.origin !== origin) return answer;

    await answer.body.dump();
    const header = String(answer.headers["www-authenticate"] ?? "");
    const credentials = await credentialsFor(this.repository, env, this.#signal);
    const authorization = await authorizationFor({ header, scopes, credentials }, transport, this.#signal);
    const { host } = this.repository;
    if (!authorization)
      throw new RegistryError(`${host} wants a password, and the server has none for it; log in to it there`);
    authorizations.set(key, authorization);
    return sendWith(authorization);
  }

  #persist<T>(attempt: () => Promise<T>): Promise<T> {
    let tries = 0;
    let waitMs: number | undefined;
    const mayPass = (error: unknown): boolean => {
      waitMs = error instanceof RegistryError ? error.retryAfterMs : undefined;
      return waitMs !== undefined && ++tries < MOST_TRIES;
    };
    const whenAsked = async (): Promise<T> => {
      if (waitMs) await sleep(waitMs, undefined, { signal: this.#signal });
      return attempt();
    };
    return patiently(whenAsked, mayPass, Number.POSITIVE_INFINITY, this.#signal);
  }

  #url(path: string): URL {
    return new URL(`./${path}`, this.#root);
  }

  #corrupt(digest: string): RegistryError {
    return new RegistryError(`what ${this.repository.host} sent for ${digest} does not have that digest`);
  }
}
