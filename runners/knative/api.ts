/** The cluster's API server: a generated client for Knative, and plain requests for Kubernetes' own kinds. */
import type { Readable } from "node:stream";
import {
  HttpMethod,
  type KubeConfig,
  type KubernetesObject,
  RequestContext,
  type V1ObjectMeta,
} from "@kubernetes/client-node";
import createClient, { type Client } from "openapi-fetch";
import { type Dispatcher, request } from "undici";
import { z } from "zod";
import { systemCodeOf } from "../../model/errors.ts";
import { unlessAborted } from "../../model/patience.ts";
import { fromJson } from "../../model/problems.ts";
import { ApiConnections } from "./api-connections.ts";
import type { components, paths } from "./generated/serving.ts";

const ANSWER_MS = 30_000;

export type Service = components["schemas"]["dev.knative.serving.v1.Service"];

/** Server-side apply, taking over whatever someone else has changed. */
export const APPLY = {
  query: { fieldManager: "loams", force: true, fieldValidation: "Strict" },
  headers: { "content-type": "application/apply-patch+yaml" },
};

const METADATA_ONLY = { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1" };

const Status = z.object({ message: z.string() });

/** Its message may be shown to a function's author. With no `status`, no answer came. */
export class ApiError extends Error {
  readonly status: number | undefined;

  constructor(message: string, status: number | undefined, cause?: unknown) {
    super(message, { cause });
    this.status = status;
  }

  get words(): string {
    const isDenied = this.status === 401 || /is forbidden: User /.test(this.message);
    return `The cluster: ${this.message}${isDenied ? "; the operator checks the server's credentials and role" : ""}`;
  }

  get mayPass(): boolean {
    return this.status === undefined || this.status === 429 || this.status >= 500;
  }
}

/** For `catch`, where what is asked for need not exist. */
export function unlessMissing(error: unknown): undefined {
  if (error instanceof ApiError && error.status === 404) return undefined;
  throw error;
}

interface Sent {
  method?: string;
  headers?: Record<string, string>;
  body?: string | undefined;
}

/** Every request rejects with an `ApiError` unless it succeeds. */
export class Api {
  readonly serving: Client<paths>;
  readonly #config: KubeConfig;
  readonly #server: string;
  readonly #stop: AbortSignal;
  readonly #connections = new ApiConnections();

  constructor(config: KubeConfig, stop: AbortSignal) {
    this.#config = config;
    this.#server = config.getCurrentCluster()?.server.replace(/\/$/, "") ?? "";
    this.#stop = stop;
    stop.addEventListener("abort", () => this.#connections.drop());
    this.serving = createClient<paths>({
      baseUrl: this.#server,
      fetch: async (it) => {
        const sent = { method: it.method, headers: Object.fromEntries(it.headers), body: await it.text() };
        return new Response(await this.#text(it.url, sent));
      },
    });
  }

  async get<Answer>(path: string, query: Record<string, string> = {}): Promise<Answer> {
    return JSON.parse(await this.#text(this.#urlOf(path, query), {}));
  }

  /** Lists objects without their specs, which hold vars and may be large. */
  async metadata(path: string, labelSelector: string): Promise<V1ObjectMeta[]> {
    const text = await this.#text(this.#urlOf(path, { labelSelector }), { headers: METADATA_ONLY });
    const { items }: { items: { metadata: V1ObjectMeta }[] | null } = JSON.parse(text);
    return items?.map((it) => it.metadata) ?? [];
  }

  async merge(path: string, patch: object): Promise<void> {
    const headers = { "content-type": "application/merge-patch+json" };
    const url = this.#urlOf(path, { fieldManager: APPLY.query.fieldManager });
    await this.#text(url, { method: "PATCH", headers, body: JSON.stringify(patch) }).catch(unlessMissing);
  }

  async apply<Kind extends KubernetesObject>(path: string, object: Kind): Promise<Kind> {
    const sent = { method: "PATCH", headers: APPLY.headers, body: JSON.stringify(object) };
    return JSON.parse(await this.#text(this.#urlOf(path, APPLY.query), sent));
  }

  async write(method: "POST" | "PUT", path: string, object: KubernetesObject): Promise<void> {
    const headers = { "content-type": "application/json" };
    const url = this.#urlOf(path, { fieldManager: APPLY.query.fieldManager });
    await this.#text(url, { method, headers, body: JSON.stringify(object) });
  }

  async delete(path: string, query: Record<string, string> = {}): Promise<void> {
    await this.#text(this.#urlOf(path, query), { method: "DELETE" }).catch(unlessMissing);
  }

  /** A watch or a log, on a connection of its own. It breaks after five minutes of silence. */
  async stream(path: string, query: Record<string, string>, signal: AbortSignal): Promise<Readable> {
    const url = this.#urlOf(path, query);
    const { headers, dispatcher } = await this.#credentialsFor(url, signal).catch(unanswered);
    const body = await request(url, { headers, dispatcher, signal })
      .finally(() => void dispatcher?.close().catch(() => {}))
      .then(bodyOf)
      .catch(unanswered);
    return body.on("error", () => {});
  }

  #urlOf(path: string, query: Record<string, string | boolean>): string {
    const pairs = Object.entries(query).map(([name, value]): [string, string] => [name, String(value)]);
    return `${this.#server}${path}?${new URLSearchParams(pairs)}`;
  }

  async #text(url: string, { method = "GET", headers, body }: Sent): Promise<string> {
    const signal = AbortSignal.any([this.#stop, AbortSignal.timeout(ANSWER_MS)]);
    try {
      const credentials = await this.#credentialsFor(url, signal);
      const answer = await request(url, {
        method,
        headers: { ...headers, ...credentials.headers },
        body: body || null,
        dispatcher: this.#connections.choose(credentials.dispatcher),
        signal,
      });
      return await (await bodyOf(answer)).text();
    } catch (error) {
      // The connection may be dead, or have been made with a certificate that is no longer good.
      if (!(error instanceof ApiError) || error.status === 401) this.#connections.drop();
      return unanswered(error);
    }
  }

  /** They are asked for each time, since tokens and certificates are rotated. */
  async #credentialsFor(url: string, signal: AbortSignal) {
    const context = new RequestContext(url, HttpMethod.GET);
    await unlessAborted(this.#config.applySecurityAuthentication(context), signal);
    return { headers: context.getHeaders(), dispatcher: context.getDispatcher() };
  }
}

async function bodyOf({
  statusCode,
  body,
}: Dispatcher.ResponseData): Promise<Dispatcher.ResponseData["body"]> {
  if (statusCode < 300) return body;
  const { message = `status ${statusCode}` } = fromJson(Status, await body.text()) ?? {};
  throw new ApiError(message.slice(0, 2000), statusCode);
}

/** The error's own words may name a file of credentials, so they are kept for the server's log. */
function unanswered(error: unknown): never {
  if (error instanceof ApiError) throw error;
  const cause = systemCodeOf(error) ?? "the server's log says why";
  throw new ApiError(`its API server gave no answer (${cause})`, undefined, error);
}
