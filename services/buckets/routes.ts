/** The protocol of workerd's R2 binding: a GET to read and a PUT to write, each with its request as JSON. */
import { Hono } from "hono";
import { MIB } from "../../model/limits.ts";
import type { Logger } from "../../model/log.ts";
import { parseJsonAs } from "../../model/problems.ts";
import { BUCKET_HEADERS, STORE_PATHS } from "../../model/stores.ts";
import { type Source, startOf } from "../../store/source.ts";
import { countedAs, type ServiceContext, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import { bucketErrorHeader } from "../stores/refusals.ts";
import { bodyOf, OWN_HEADERS, send } from "../stores/transfer.ts";
import type { Buckets } from "./buckets.ts";
import { type Head, headOf } from "./object.ts";
import { ReadRequest, WriteRequest } from "./requests.ts";
import { CODES, holds, refusal, spanOf } from "./rules.ts";
import type { Uploads } from "./uploads.ts";

/** The longest is a delete of as many keys as it may name. */
const MOST_JSON_BYTES = 2 * MIB;

/** These are answers, not refusals. */
const MISSING = { status: 404, headers: bucketErrorHeader(CODES.noSuchKey, "No such object") };
const UNMET = {
  status: 412,
  headers: bucketErrorHeader(CODES.conditionFailed, "The condition does not hold"),
};

export function bucketRoutes(buckets: Buckets, uploads: Uploads, logger: Logger): ServiceRoutes {
  const path = `${STORE_PATHS.buckets}/:name` as const;
  return new Hono<ServicesEnv>()
    .use(path, countedAs("buckets"))
    .get(path, async (c) => {
      const [caller, bucket] = [c.var.caller, c.req.param("name")];
      // workerd sends UTF-8, which Node reads as Latin-1.
      const json = Buffer.from(String(c.env.incoming.headers[BUCKET_HEADERS.request]), "latin1").toString();
      const request = supported(parseJsonAs(ReadRequest, json, "The request"));
      if (request.method === "list") return answer(await buckets.list(caller, bucket, request));
      if (request.method === "head") {
        const head = await buckets.head(caller, bucket, request.object);
        return head ? answer(whole(head)) : answer({}, MISSING);
      }
      await using entry = await buckets.open(caller, bucket, request.object);
      if (!entry) return answer({}, MISSING);
      const head = headOf(entry);
      if (request.onlyIf && !holds(request.onlyIf, head)) return answer(whole(head), UNMET);
      const span = spanOf(request, head.size);
      const lead = Buffer.from(
        JSON.stringify({ ...head, range: { offset: span.start, length: span.length } }),
      );
      return await send(
        c,
        { headers: { [BUCKET_HEADERS.jsonBytes]: String(lead.length) }, lead, entry, span },
        logger,
      );
    })
    .put(path, async (c) => {
      const [caller, bucket] = [c.var.caller, c.req.param("name")];
      const { json, rest } = await split(c);
      const request = supported(parseJsonAs(WriteRequest, json, "The request"));
      switch (request.method) {
        case "put": {
          const head = await buckets.put(caller, bucket, request, rest);
          return head ? answer(head) : answer({}, UNMET);
        }
        case "createMultipartUpload":
          return answer(await uploads.create(caller, bucket, request));
        case "uploadPart":
          return answer(await uploads.putPart(caller, bucket, request, rest));
        case "completeMultipartUpload":
          return answer(await uploads.complete(caller, bucket, request));
        case "abortMultipartUpload":
          await uploads.abort(caller, bucket, request);
          return answer({});
        case "delete":
          await buckets.delete(caller, bucket, request.objects ?? [request.object]);
          return answer({});
      }
    });
}

function whole(head: Head): object {
  return { ...head, range: { offset: 0, length: head.size } };
}

function supported<Request extends object>(request: Request): Request {
  if ("ssec" in request)
    throw refusal("badArgument", "ssecKey is not supported; encrypt the value before you put it");
  return request;
}

function answer(value: object, { status, headers } = { status: 200, headers: {} }): Response {
  const json = Buffer.from(JSON.stringify(value));
  return new Response(json, {
    status,
    headers: { ...OWN_HEADERS, ...headers, [BUCKET_HEADERS.jsonBytes]: String(json.length) },
  });
}

/** The JSON that a PUT starts with, and the bytes after it. */
async function split(c: ServiceContext): Promise<{ json: string; rest: Source }> {
  const jsonBytes = Number(c.env.incoming.headers[BUCKET_HEADERS.jsonBytes]);
  if (!(Number.isInteger(jsonBytes) && jsonBytes >= 0 && jsonBytes <= MOST_JSON_BYTES))
    throw refusal(
      "badArgument",
      `The keys and options of a request may come to ${MOST_JSON_BYTES / MIB} MiB`,
    );
  c.var.hold.reserve(jsonBytes);
  const { start, rest } = await startOf(bodyOf(c), jsonBytes);
  return { json: start.toString(), rest };
}
