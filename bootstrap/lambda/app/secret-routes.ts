/** Dapr's secrets API, answered in the environment, since the server does not read what is kept in the account. */
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { type Ask, ServiceError } from "../../env/ask.ts";
import type { OwnAnswer, OwnRoutes } from "../../remote/upstream.ts";
import { SECRETS_ROUTE } from "../secrets/secrets.ts";

const GRPC_METHOD = /^\/dapr\.proto\.runtime\.v1\.Dapr\/Get(Bulk)?Secret$/;
const GRPC_HEAD = { "content-type": "application/grpc" };
/** A message follows a flag for compression, and its length. */
const PREFIX_BYTES = 5;
const MOST_REQUEST_BYTES = 64 * 1024;
const GRPC_STATUS: Record<string, number> = { VALIDATION_ERROR: 3, NOT_FOUND: 5, FORBIDDEN: 7 };
const GRPC_UNAVAILABLE = 14;

type Fields = { [key: string]: string | Fields };

export function secretRoutes(ask: Ask): OwnRoutes {
  return (method, path, body) => {
    if (method === "GET" && SECRETS_ROUTE.test(path)) return overHttp(ask, path);
    const [isGrpc, bulk] = GRPC_METHOD.exec(path) ?? [];
    return isGrpc ? overGrpc(ask, body, bulk !== undefined).catch(grpcRefusal) : undefined;
  };
}

async function overHttp(ask: Ask, path: string): Promise<OwnAnswer> {
  const response = await ask(path);
  return {
    status: response.status,
    headers: { "content-type": "application/json" },
    body: await response.text(),
  };
}

async function overGrpc(ask: Ask, body: AsyncIterable<Buffer>, isBulk: boolean): Promise<OwnAnswer> {
  const { 1: store = "", 2: key = "" } = await textsIn(body);
  const path = [store, isBulk ? "bulk" : key].map(encodeURIComponent).join("/");
  const message = mapOf(JSON.parse(await (await ask(`/v1.0/secrets/${path}`)).text()));
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return {
    status: 200,
    headers: GRPC_HEAD,
    body: Buffer.concat([prefix, message]),
    trailers: { "grpc-status": "0" },
  };
}

/** By field number. All fields of both requests have a length. */
async function textsIn(body: AsyncIterable<Buffer>): Promise<Record<number, string>> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of body)
    if (bytes.length <= MOST_REQUEST_BYTES) bytes = Buffer.concat([bytes, chunk]);
  const texts: Record<number, string> = {};
  try {
    if (bytes[0] !== 0 || bytes.length > MOST_REQUEST_BYTES) throw new RangeError();
    for (const reader = new BinaryReader(bytes.subarray(PREFIX_BYTES)); reader.pos < reader.len; )
      texts[reader.tag()[0]] = Buffer.from(reader.bytes()).toString();
  } catch {
    throw new ServiceError("VALIDATION_ERROR", "Send one message of at most 64 KiB, uncompressed");
  }
  return texts;
}

/** A message whose first field is a map. That is what both responses are, and the values of the one for all secrets. */
function mapOf(fields: Fields): Uint8Array {
  const writer = new BinaryWriter();
  for (const [key, value] of Object.entries(fields)) {
    writer.tag(1, WireType.LengthDelimited).fork();
    writer.tag(1, WireType.LengthDelimited).string(key);
    writer
      .tag(2, WireType.LengthDelimited)
      .bytes(typeof value === "string" ? Buffer.from(value) : mapOf(value));
    writer.join();
  }
  return writer.finish();
}

function grpcRefusal(error: unknown): OwnAnswer {
  const { code, message } =
    error instanceof ServiceError ? error : { code: "", message: "The services gave no secret" };
  const status = String(GRPC_STATUS[code] ?? GRPC_UNAVAILABLE);
  const trailers = { "grpc-status": status, "grpc-message": encodeURIComponent(message.toWellFormed()) };
  return { status: 200, headers: GRPC_HEAD, body: "", trailers };
}
