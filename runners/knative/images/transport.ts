/** HTTP to a registry, its token server and its blob store. */
import { Readable } from "node:stream";
import { Agent, type Dispatcher, EnvHttpProxyAgent, request } from "undici";
import { z } from "zod";
import { systemCodeOf } from "../../../model/errors.ts";
import { KIB } from "../../../model/limits.ts";
import { fromJson } from "../../../model/problems.ts";
import { RegistryError } from "./failures.ts";
import { DOCKER_HUB } from "./reference.ts";

const MOST_REDIRECTS = 5;
const REDIRECTS = [301, 302, 303, 307, 308];
const LONGEST_RETRY_AFTER_MS = 30_000;

/** A registry may take a while to store a large blob before it answers. */
const TIMEOUTS = { connectTimeout: 10_000, headersTimeout: 120_000, bodyTimeout: 60_000 };
const PASSING = /^(?:ECONN|EPIPE|ETIMEDOUT|EAI_AGAIN|UND_ERR_(?:SOCKET|RES_CONTENT|\w+_TIMEOUT))/;

const Errors = z.object({ errors: z.array(z.object({ code: z.string().regex(/^[A-Z_]{1,40}$/) })) });

export interface Call {
  method: "GET" | "HEAD" | "POST" | "PUT";
  url: URL;
  headers?: Record<string, string>;
  /** A stream is opened anew for each try. */
  body?: Uint8Array | (() => AsyncIterable<Uint8Array>);
}

export type Answer = Dispatcher.ResponseData & {
  /** Where it came from, after any redirects. */
  url: URL;
};

export class Transport {
  readonly #plainHosts: readonly string[];
  readonly #direct = new Agent(TIMEOUTS);
  readonly #proxied = new EnvHttpProxyAgent(TIMEOUTS);

  constructor(plainHosts: readonly string[]) {
    this.#plainHosts = plainHosts;
  }

  originOf(host: string): string {
    const plain = new URL(`http://${host}`);
    if (this.#mayBePlain(plain)) return plain.origin;
    return new URL(`https://${host === DOCKER_HUB ? "registry-1.docker.io" : host}`).origin;
  }

  /** Follows redirects. The `authorization` header, and a body, go no further than the first origin. */
  async send(call: Call, signal: AbortSignal): Promise<Answer> {
    const { authorization: _, ...anonymous } = call.headers ?? {};
    let answer = await this.#sendOnce(call, signal);
    for (let left = MOST_REDIRECTS; left > 0 && REDIRECTS.includes(answer.statusCode); left--) {
      const url = locationOf(answer);
      const isElsewhere = url.origin !== call.url.origin;
      if (isElsewhere && call.body) break;
      await answer.body.dump();
      answer = await this.#sendOnce({ ...call, url, ...(isElsewhere && { headers: anonymous }) }, signal);
    }
    return answer;
  }

  async #sendOnce({ method, url, headers, body }: Call, signal: AbortSignal): Promise<Answer> {
    const isPlain = url.protocol !== "https:";
    if (isPlain && !this.#mayBePlain(url))
      throw new RegistryError(
        `the registry leads to ${url.host} without TLS; if that is meant, add it to knative.plain_http`,
      );
    const answer = await request(url, {
      method,
      headers: { "user-agent": "loams-functions", ...headers },
      body: typeof body === "function" ? Readable.from(body(), { objectMode: false }) : body,
      dispatcher: isPlain ? this.#direct : this.#proxied,
      signal,
    }).catch((error: unknown) => {
      throw brokenBy(error, url);
    });
    return { ...answer, url };
  }

  #mayBePlain({ hostname, port }: URL): boolean {
    return this.#plainHosts.includes(hostname) || this.#plainHosts.includes(`${hostname}:${port || 80}`);
  }
}

export function locationOf({ headers: { location }, url }: Answer): URL {
  const found = typeof location === "string" ? URL.parse(location, url.href) : null;
  if (!found) throw new RegistryError(`${url.host} answered with no usable Location`);
  return found;
}

export async function* chunksOf({ body, url }: Answer, mostBytes: number): AsyncGenerator<Uint8Array> {
  let length = 0;
  try {
    for await (const chunk of body) {
      length += chunk.length;
      if (length > mostBytes) throw new RegistryError(`${url.host} sent more than ${mostBytes} bytes`);
      yield chunk;
    }
  } catch (error) {
    throw brokenBy(error, url);
  }
}

export async function bytesOf(answer: Answer, mostBytes: number): Promise<Buffer> {
  return Buffer.concat(await Array.fromAsync(chunksOf(answer, mostBytes)));
}

/** Reads an answer that is not the one wanted. `asked` ends the sentence "HOST answered 500 when asked …". */
export async function refusalOf(answer: Answer, asked: string): Promise<RegistryError> {
  const { statusCode: status, headers, url } = answer;
  const text = await bytesOf(answer, 64 * KIB).then(String, () => "");
  const code = fromJson(Errors, text)?.errors[0]?.code;
  const advice = status === 401 || status === 403 ? "; check the server's login to the registry" : "";
  const message = `${url.host} answered ${status}${code ? ` (${code})` : ""} when asked ${asked}${advice}`;
  const waitMs = 1000 * Number(/^\d+$/.exec(String(headers["retry-after"]))?.[0] ?? (status === 429 ? 1 : 0));
  const mayPass = (status === 408 || status === 429 || status >= 500) && waitMs <= LONGEST_RETRY_AFTER_MS;
  return new RegistryError(message, mayPass ? waitMs : undefined);
}

/** Only the code is told, since a message may hold a signed URL. */
function brokenBy(error: unknown, { host }: URL): RegistryError {
  if (error instanceof RegistryError) return error;
  const code = systemCodeOf(error) ?? "no valid answer";
  let advice = "";
  if (code.startsWith("ERR_SSL")) advice = "; if it has no TLS, add it to knative.plain_http";
  if (/CERT|VERIFY/.test(code)) advice = "; if its CA is a private one, name that in NODE_EXTRA_CA_CERTS";
  const message = `the connection to ${host} failed (${code})${advice}`;
  return new RegistryError(message, PASSING.test(code) ? 0 : undefined);
}
