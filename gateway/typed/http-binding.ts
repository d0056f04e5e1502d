/** An HTTP endpoint's routes. */
import { LoamsError } from "../../model/errors.ts";
import { parseJson } from "../../model/json.ts";
import { functionOf, type SiteEndpoint, type SiteFunction } from "../../model/site.ts";
import { type EndpointOf, type HttpRoute, OPENAPI_PATH } from "../../model/typed/endpoint.ts";
import { credentialHeadersOf } from "./auth/authenticator.ts";
import { type Answer, type Binding, type Exchange, NotAllowed } from "./exchange.ts";
import { Fields, inputOf } from "./http-input.ts";
import { openApiOf } from "./openapi.ts";

interface Bound {
  route: HttpRoute;
  segments: string[];
  fn: SiteFunction;
}

export class HttpBinding implements Binding {
  readonly methods: readonly string[];
  readonly #at: SiteEndpoint;
  readonly #endpoint: EndpointOf<"http">;
  readonly #routes: readonly Bound[];
  readonly #barred: ReadonlySet<string>;
  readonly #fields = new Map<SiteFunction, Fields>();

  constructor(at: SiteEndpoint, endpoint: EndpointOf<"http">) {
    // A literal segment comes before a parameter, whatever the manifest's order.
    const rankOf = ({ segments }: Bound): string => segments.map((it) => Number(it.startsWith(":"))).join("");
    this.#at = at;
    this.#endpoint = endpoint;
    this.#barred = credentialHeadersOf(endpoint.auth);
    this.#routes = endpoint.routes
      .flatMap((route) => {
        const fn = functionOf(at.site, route.function);
        return fn ? { route, fn, segments: segmentsOf(route.path) } : [];
      })
      .sort((a, b) => rankOf(a).localeCompare(rankOf(b)));
    this.methods = [...new Set(endpoint.routes.map((route) => route.method))];
  }

  async answer(exchange: Exchange): Promise<Answer> {
    const { headers } = exchange.request;
    const method = exchange.request.method === "HEAD" ? "GET" : exchange.request.method;
    if (exchange.path === OPENAPI_PATH && method === "GET") {
      if (!this.#endpoint.public_openapi) await exchange.authenticate();
      const body = await openApiOf(this.#at, this.#endpoint);
      exchange.reserve(body.length);
      return { status: 200, body };
    }

    const caller = await exchange.authenticate();
    const given = segmentsOf(exchange.path).map(decoded);
    const { route, segments, fn } = this.#match(method, given);
    const sources = {
      path: new Map(segments.flatMap((it, i) => (it.startsWith(":") ? [[it.slice(1), given[i] ?? ""]] : []))),
      query: new URLSearchParams(exchange.query),
      headers,
      body: exchange.request.body ? jsonIn(await exchange.body(), headers["content-type"]) : undefined,
    };
    const fields = this.#fields.get(fn) ?? new Fields(fn.typed?.input);
    this.#fields.set(fn, fields);

    const { output, error } = await exchange.run(fn, caller, inputOf(route, fields, sources, this.#barred));
    if (error) throw error;
    return { status: route.status ?? 200, body: route.status === 204 ? "" : output };
  }

  #match(method: string, given: readonly string[]): Bound {
    const fits = ({ segments }: Bound): boolean =>
      segments.length === given.length &&
      segments.every((it, i) => (it.startsWith(":") ? given[i] : it === given[i]));
    const found = this.#routes.find((it) => it.route.method === method && fits(it));
    if (found) return found;
    const allowed = new Set(this.#routes.filter(fits).map(({ route }) => route.method));
    if (allowed.size > 0) throw new NotAllowed([...allowed]);
    throw new LoamsError(
      "NOT_FOUND",
      `The endpoint has no such route; ${this.#at.prefix}${OPENAPI_PATH} lists them`,
    );
  }
}

/** A slash at the end makes no difference. */
function segmentsOf(path: string): string[] {
  return path.replace(/\/$/, "").split("/").slice(1);
}

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw new LoamsError("VALIDATION_ERROR", "The path is not percent-encoded UTF-8");
  }
}

function jsonIn(bytes: Buffer, type = "application/json"): unknown {
  if (bytes.length === 0) return undefined;
  if (!/^application\/(?:[\w.-]+\+)?json\s*(?:;|$)/i.test(type))
    throw new LoamsError(
      "VALIDATION_ERROR",
      "The body must be JSON, sent with `Content-Type: application/json`",
    );
  return parseJson(bytes, "The body");
}
