/** Calls to daprd's HTTP API. Its own messages can quote a connection string, so none is passed on or logged. */
import { isUtf8 } from "node:buffer";
import { Agent } from "undici";
import { z } from "zod";
import { SecretKey } from "../../model/components.ts";
import { LoamsError } from "../../model/errors.ts";
import { destinationOf } from "../../model/host-rules.ts";
import { fromJson, parseAs, unknown } from "../../model/problems.ts";
import { TOKEN_HEADER } from "../../model/services-protocol.ts";
import type { StoredComponent } from "../../store/components.ts";
import type { Store } from "../../store/store.ts";
import type { Agents } from "../agents.ts";
import { type BindingRequest, type BindingResult, METADATA_PREFIX } from "../bindings/protocol.ts";
import { type Answer, exchange } from "../exchange.ts";
import type { ComponentTypes } from "./component-types.ts";
import { daprdNameOf } from "./names.ts";
import type { SharedDaprd } from "./settings.ts";

const LOOKUP_MS = 10_000;
const CALL_MS = 30_000;

/** daprd answers 500 for a secret that a store lacks, so only the store's own words tell. */
const NO_SUCH_SECRET =
  /version not exist|(?:Resource|Parameter|Secret)NotFound|code = NotFound|secret \S+ not found/;
const NOT_LOADED = /^ERR_(?:SECRET_STORES?|PUBSUB)_NOT_(?:FOUND|CONFIGURED)$/;

const Failure = z.object({ errorCode: z.string().regex(/^[A-Z_]{1,64}$/), message: z.string().default("") });
const Fields = z.record(z.string(), z.string());
const Named = z
  .array(z.object({ name: z.string().optional(), pubsubname: z.string().optional() }))
  .default([]);
const Listing = z.object({ components: Named, subscriptions: Named });

type Target = Pick<StoredComponent, "org" | "runs_in">;

interface ClientParts {
  store: Pick<Store, "ownDaprds">;
  shared: SharedDaprd | undefined;
  types: ComponentTypes;
  agents: Agents;
}

export class DaprdClient {
  readonly #parts: ClientParts;
  readonly #sharedAgent = new Agent();

  constructor(parts: ClientParts) {
    this.#parts = parts;
  }

  /** Reads `KEY`, or `KEY#FIELD` of a secret that has several values. Resolves with nothing if the store lacks it. */
  async secret(component: StoredComponent, reference: string): Promise<string | undefined> {
    const store = component.name;
    const [, text, field] = /^([^#]*)(?:#(.*))?$/s.exec(reference) ?? [];
    const key = parseAs(SecretKey, text, "The secret's key");
    if (!component.keys.includes(key)) {
      const remedy = `an admin can run \`loams secret store allow ${store} ${key}\``;
      throw new LoamsError(
        "FORBIDDEN",
        `The secret store "${store}" does not allow the key "${key}"; ${remedy}`,
      );
    }

    const path = `secrets/${daprdNameOf(component)}/${encodeURIComponent(key)}`;
    const answer = await this.#ask(component, path, LOOKUP_MS);
    if (answer.status === 204 || (answer.status === 500 && NO_SUCH_SECRET.test(answer.body.toString())))
      return undefined;
    const fields = answer.status === 200 && fromJson(Fields, answer.body.toString());
    if (!fields) throw failureOf(component, answer);
    if (field !== undefined) return Object.hasOwn(fields, field) ? fields[field] : undefined;
    const [only, ...others] = Object.values(fields);
    if (others.length === 0) return only;
    throw new LoamsError(
      "VALIDATION_ERROR",
      `The secret "${key}" has several fields; pick one, as in "${key}#FIELD"`,
    );
  }

  /** daprd's HTTP API takes only JSON as data, so other text goes as a JSON string. */
  async invokeBinding(component: StoredComponent, request: BindingRequest): Promise<BindingResult> {
    const { operation, metadata } = request;
    this.#requireKnown(component, metadata);
    if (!isUtf8(request.data))
      throw new LoamsError(
        "VALIDATION_ERROR",
        `The data for "${component.name}" must be text; send bytes in base64`,
      );
    const text = Buffer.from(request.data).toString();
    const json = fromJson(z.unknown(), text || "null");
    const body = JSON.stringify({ operation, metadata, data: json === undefined ? text : json });
    const answer = await this.#ask(component, `bindings/${daprdNameOf(component)}`, CALL_MS, body);
    if (answer.status >= 300) throw failureOf(component, answer);
    const entries = Object.entries(answer.headers).flatMap(([name, value]) =>
      name.startsWith(METADATA_PREFIX) ? [[name.slice(METADATA_PREFIX.length), String(value)]] : [],
    );
    return { data: answer.body, metadata: Object.fromEntries(entries) };
  }

  /** The broker gets the message byte for byte. */
  async publish(
    component: StoredComponent,
    topic: string,
    message: Uint8Array,
    metadata: Record<string, string>,
  ): Promise<void> {
    this.#requireKnown(component, metadata);
    const query = new URLSearchParams({ [`${METADATA_PREFIX}rawPayload`]: "true" });
    for (const [key, value] of Object.entries(metadata)) query.append(METADATA_PREFIX + key, value);
    const path = `publish/${daprdNameOf(component)}/${encodeURIComponent(topic)}?${query}`;
    const answer = await this.#ask(component, path, CALL_MS, message);
    if (answer.status >= 300) throw failureOf(component, answer);
  }

  /** The names of the components that it has loaded, and of those that it has a subscription for. */
  async listing(target: Target): Promise<{ loaded: Set<unknown>; subscribed: Set<unknown> }> {
    const answer = await this.#ask(target, "metadata", LOOKUP_MS);
    const listing = answer.status === 200 && fromJson(Listing, answer.body.toString());
    if (!listing)
      throw new LoamsError("UPSTREAM_ERROR", `daprd answered ${answer.status}; check its URL and API token`);
    return {
      loaded: new Set(listing.components.map((it) => it.name)),
      subscribed: new Set(listing.subscriptions.map((it) => it.pubsubname)),
    };
  }

  close(): Promise<void> {
    return this.#sharedAgent.destroy();
  }

  /** A call's metadata can name a file of daprd's host, as a component's can. */
  #requireKnown({ runs_in, type, name }: StoredComponent, metadata: Record<string, string>): void {
    const known = this.#parts.types.get(type)?.request ?? [];
    const key = Object.keys(metadata).find((it) => !known.includes(it));
    if (key === undefined || runs_in === "own") return;
    throw new LoamsError(
      "VALIDATION_ERROR",
      `The metadata for "${name}": ${key.slice(0, 64)}: ${unknown("key", key, known)}`,
    );
  }

  async #ask(
    { org, runs_in }: Target,
    path: string,
    ms: number,
    body?: Uint8Array | string,
  ): Promise<Answer> {
    const { store, shared, agents } = this.#parts;
    const isOwn = runs_in === "own";
    const origin = isOwn ? store.ownDaprds.find(org)?.url : shared?.url;
    const token = isOwn ? store.ownDaprds.apiTokenOf(org) : shared?.apiToken;
    if (!origin || !token)
      throw new LoamsError("CONFIGURATION_ERROR", "This server has no daprd; ask the operator");
    const url = new URL(`/v1.0/${path}`, origin);
    const { host, port } = destinationOf(url);
    return exchange({
      org,
      url,
      body,
      peer: isOwn ? "The org's daprd" : "The shared daprd",
      agent: () => (isOwn ? agents.to(url, org, [`${host}:${port}`]) : this.#sharedAgent),
      method: body === undefined ? "GET" : "POST",
      headers: {
        [TOKEN_HEADER]: token,
        "content-type": typeof body === "string" ? "application/json" : "application/octet-stream",
      },
      deadline: AbortSignal.timeout(ms),
    });
  }
}

function failureOf(component: StoredComponent, { status, body }: Answer): LoamsError {
  const { errorCode = `status ${status}`, message = "" } = fromJson(Failure, body.toString()) ?? {};
  const subject = `${component.kind.replace("-", " ")} "${component.name}"`;
  const where = `daprd's log, where it is ${daprdNameOf(component)}`;
  if (NOT_LOADED.test(errorCode) || message.includes("couldn't find output binding"))
    return new LoamsError("UNAVAILABLE", `daprd has not loaded the ${subject} for this; see ${where}`);
  const cause = message.includes("does not support operation") ? "it has no such operation" : errorCode;
  return new LoamsError("UPSTREAM_ERROR", `The ${subject} failed (${cause}); see ${where}`, {
    started: true,
  });
}
