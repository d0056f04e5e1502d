/** Turns a client's request into the one that a function sees. */
import { type Readable, Transform } from "node:stream";
import { LoamsError } from "../../model/errors.ts";
import { forwardable, type HeaderLines, pairsOf } from "../../model/headers.ts";
import { MIB } from "../../model/limits.ts";
import { CONNECTION_HEADER } from "../../model/workers/protocol.ts";
import { notePassed } from "./sweep.ts";
import type { Incoming } from "./visitor.ts";

const HOST = /^([a-z0-9_.-]{0,252}[a-z0-9_-]|\[[0-9a-f:.]+\])\.?(?::\d{1,5})?$/;

/** The scheme is in the URL that the function sees, and the rest are set anew. */
const REPLACED = ["host", "x-forwarded-for", "x-forwarded-prefix", "x-forwarded-proto"];
/** What only a proxy in front may say. */
const FROM_A_PROXY = ["forwarded", "x-forwarded-host", "x-forwarded-port", "x-real-ip"];
/** What Cloudflare says of a client. Workers trust these, so here too only a proxy may say them. */
const FROM_CLOUDFLARE =
  /^(?:cf-(?:ip|region|connecting-ip).*|cf-(?:postal-code|metro-code|timezone|ray|visitor)|true-client-ip)$/i;
const CONNECTING_IP = "cf-connecting-ip";

export interface Forwarding {
  trustsProxy: boolean;
  prefix: string;
  /** The URL's origin is shared with other orgs, so it carries no cookies. */
  isSharedOrigin: boolean;
  isWorker: boolean;
}

const DROPPED = [false, true].map((trustsProxy) =>
  [[], ["cookie"]].map((more) => new Set([...REPLACED, ...(trustsProxy ? [] : FROM_A_PROXY), ...more])),
);

export function hostnameOf({ headers, target }: Incoming): string {
  const hostname = HOST.exec(headers.host?.toLowerCase() ?? "localhost")?.[1];
  if (hostname === undefined) throw new LoamsError("VALIDATION_ERROR", "The Host header is not a host");
  if (!target.startsWith("/"))
    throw new LoamsError("VALIDATION_ERROR", 'The request target must start with "/"');
  return hostname;
}

export function schemeOf({ headers, tls }: Incoming, trustsProxy: boolean): "http" | "https" {
  const forwarded = trustsProxy ? headers["x-forwarded-proto"] : undefined;
  return (forwarded === undefined ? tls !== undefined : forwarded === "https") ? "https" : "http";
}

export function headersOf(
  request: Incoming,
  { trustsProxy, prefix, isSharedOrigin, isWorker }: Forwarding,
): HeaderLines {
  const lines = forwardable(request.rawHeaders, DROPPED[Number(trustsProxy)]?.[Number(isSharedOrigin)]);
  const peer = request.peer ?? "unknown";
  const earlier = trustsProxy ? request.headers["x-forwarded-for"] : undefined;
  lines.push("host", request.headers.host ?? "localhost");
  lines.push("x-forwarded-for", earlier ? `${earlier}, ${peer}` : peer);
  if (prefix !== "") lines.push("x-forwarded-prefix", prefix);
  return isWorker ? forWorker(lines, request, trustsProxy) : lines;
}

function forWorker(lines: HeaderLines, request: Incoming, trustsProxy: boolean): HeaderLines {
  const lastOf = (name: string): string | undefined =>
    request.headers[name]?.toString().split(",").at(-1)?.trim();
  const told = trustsProxy ? lastOf(CONNECTING_IP) || lastOf("x-forwarded-for") : undefined;
  // A listener on both kinds of address gives an IPv4 peer in IPv6's form, which Cloudflare never does.
  const client = told || (request.peer ?? "unknown").replace(/^::ffff:(?=\d+\.)/, "");
  const isDropped = (name: string): boolean =>
    trustsProxy ? name.toLowerCase() === CONNECTING_IP : FROM_CLOUDFLARE.test(name);
  const kept = pairsOf(lines).filter(([name]) => !isDropped(name));
  const { httpVersion, tls } = request;
  const connection = {
    httpProtocol: `HTTP/${httpVersion}`,
    tlsVersion: tls?.getProtocol() ?? "",
    tlsCipher: tls?.getCipher()?.name,
  };
  return [
    ...kept.flat(),
    ...[CONNECTING_IP, client, "x-forwarded-proto", schemeOf(request, trustsProxy)],
    ...[CONNECTION_HEADER, JSON.stringify(connection)],
  ];
}

export function tooLarge(mostBytes: number, started: boolean): LoamsError {
  return new LoamsError("PAYLOAD_TOO_LARGE", `The request body is over the limit of ${mostBytes / MIB} MiB`, {
    started,
  });
}

/** A stream of its own, which a runner may destroy while the client still has an answer coming. */
export function bodyOf(source: Readable, mayPass: (bytes: number) => boolean): Readable {
  const counted = new Transform({
    transform(chunk: Buffer, _encoding, done) {
      notePassed(chunk.length);
      if (mayPass(chunk.length)) done(null, chunk);
    },
  });
  return source.pipe(counted.on("error", () => {}));
}
