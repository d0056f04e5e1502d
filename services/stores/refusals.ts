/** workerd's bindings read a refusal from the head of a response, each in its own way, and only once they have sent all. */
import { ServerResponse } from "node:http";
import { Hono, type MiddlewareHandler } from "hono";
import { type ErrorCode, LoamsError, STATUS_BY_CODE } from "../../model/errors.ts";
import { REFUSED_HEADER } from "../../model/services-protocol.ts";
import { asciiJson, BUCKET_HEADERS, STORE_PATHS } from "../../model/stores.ts";
import type { ServiceContext, ServiceRoutes, ServicesEnv } from "../context.ts";
import { StoreError } from "./errors.ts";
import { OWN_HEADERS } from "./transfer.ts";

const DRAIN_MS = 60_000;

/** R2's nearest to each of the refusals that all services share. */
const BUCKET_CODES: Partial<Record<ErrorCode, number>> = {
  UNAUTHENTICATED: 10_002,
  FORBIDDEN: 10_003,
  VALIDATION_ERROR: 10_029,
  RATE_LIMITED: 10_058,
  UNAVAILABLE: 10_043,
};
const BUCKET_INTERNAL_ERROR = 10_001;

/** `message` is what workerd's error ends in, and so what a client on Node must put in its own. */
type Form = (c: ServiceContext, error: LoamsError) => { status: number; message: string; headers?: object };

export function bucketErrorHeader(v4code: number, message: string): Record<string, string> {
  return { [BUCKET_HEADERS.error]: asciiJson(JSON.stringify({ version: 1, v4code, message })) };
}

const kvForm: Form = ({ env: { outgoing } }, error) => {
  const status = error instanceof StoreError ? error.number : STATUS_BY_CODE[error.code];
  const reason = asciiJson(error.message);
  if (outgoing instanceof ServerResponse) outgoing.statusMessage = reason;
  return { status, message: `${status} ${reason}` };
};

const bucketForm: Form = (_c, error) => {
  const { code, message } = error;
  const number = error instanceof StoreError ? error.number : (BUCKET_CODES[code] ?? BUCKET_INTERNAL_ERROR);
  return {
    status: STATUS_BY_CODE[code],
    message: `${message} (${number})`,
    headers: bucketErrorHeader(number, message),
  };
};

/** To come before the check of the credential, whose refusals it restates too. */
export function storeRefusals(): ServiceRoutes {
  return new Hono<ServicesEnv>()
    .use(`${STORE_PATHS.kv}/*`, restated(kvForm))
    .use(`${STORE_PATHS.buckets}/*`, restated(bucketForm));
}

function restated(form: Form): MiddlewareHandler<ServicesEnv> {
  return async (c, next) => {
    await next();
    if (!c.error) return;
    const error =
      c.error instanceof LoamsError
        ? c.error
        : new LoamsError("INTERNAL_ERROR", "The server failed; its log says why", { started: true });
    const { status, message, headers } = form(c, error);
    const body = Buffer.from(JSON.stringify({ message, retryable: !error.started }));
    const { incoming } = c.env;
    // The answer goes at once, but is not ended, which would cut the connection under a body still being sent.
    async function* whileDraining(): AsyncGenerator<Uint8Array> {
      yield body;
      // Not `resume`, which does nothing while a reader that has given up still listens.
      await incoming.forEach(() => {}, { signal: AbortSignal.timeout(DRAIN_MS) }).catch(() => {});
    }
    const isOwed = !incoming.complete && error.code !== "UNAUTHENTICATED";
    c.res = undefined;
    c.res = new Response(isOwed ? ReadableStream.from(whileDraining()) : body, {
      status,
      headers: {
        ...OWN_HEADERS,
        ...headers,
        [REFUSED_HEADER]: error.code,
        "content-length": String(body.length),
      },
    });
  };
}
