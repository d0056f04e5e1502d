import type { z } from "zod";
import { ErrorBody } from "../model/api.ts";
import { LoamsError, messageOf, systemCodeOf } from "../model/errors.ts";
import { type Credentials, findCredentials } from "./credentials.ts";

interface Call {
  query?: Record<string, string | number | undefined>;
  /** Bytes are sent as an artifact, anything else as JSON. */
  body?: object;
  /** The answer comes only once every function is ready, which on a cluster may take many minutes. */
  isRollout?: boolean;
}

/** The control API, acting in one org if one is named. */
export class Client {
  readonly #credentials: Credentials;
  readonly #org: string | undefined;

  constructor({ org }: { org?: string } = {}, credentials = findCredentials()) {
    this.#credentials = credentials;
    this.#org = org;
  }

  async call<Schema extends z.ZodType>(
    schema: Schema,
    method: string,
    path: string[],
    call: Call = {},
  ): Promise<z.output<Schema>> {
    const response = await this.send(method, path, call);
    const result = schema.safeParse(await response.json().catch(() => undefined));
    if (!result.success) throw this.#notLoams(response);
    return result.data;
  }

  /** `path` is what follows `/v1`, by segment. Rejects unless the status is a success. */
  async send(method: string, path: string[], { query, body, isRollout }: Call = {}): Promise<Response> {
    const { url: base, token } = this.#credentials;
    const url = new URL(`${base}/v1/${path.map(encodeURIComponent).join("/")}`);
    for (const [name, value] of Object.entries({ org: this.#org, ...query })) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    const content = contentOf(body);
    const ask = isRollout ? (await import("./patient-fetch.ts")).patientFetch : fetch;
    const response = await ask(url, {
      method,
      headers: { authorization: `Bearer ${token}`, ...content.headers },
      body: content.body,
      duplex: "half",
    }).catch((error: Error) => {
      const cause = systemCodeOf(error.cause) ?? messageOf(error.cause);
      throw new LoamsError(
        "UNAVAILABLE",
        `No answer from ${base} (${cause}). Is \`loams serve\` running there?`,
      );
    });
    if (response.ok) return response;

    const refusal = ErrorBody.safeParse(await response.json().catch(() => undefined)).data?.error;
    if (!refusal || response.headers.has("x-loams-invocation-id")) throw this.#notLoams(response);
    const remedy = response.status === 401 ? "; check LOAMS_TOKEN, or run `loams login`" : "";
    throw new Error(refusal.message + remedy);
  }

  #notLoams({ status }: Response): LoamsError {
    const problem = `${this.#credentials.url} answered ${status}, but not as the control API does`;
    return new LoamsError("UPSTREAM_ERROR", `${problem}. Use the admin URL, which has port 8788 by default`);
  }
}

function contentOf(body: object | undefined): {
  headers: Record<string, string>;
  body: ReadableStream | string;
} {
  if (!(body instanceof Uint8Array))
    return { headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  // `fetch` would copy bytes that are not in a stream, and an artifact may have 256 MiB.
  const headers = { "content-type": "application/zip", "content-length": String(body.length) };
  return { headers, body: ReadableStream.from([body]) };
}
