/** Header lines as they came: name, value, name, value, with their case, order and repeats. */
export type HeaderLines = string[];

const PLATFORM_PREFIX = "x-loams-";

/** Of a call by a function or an event. No client can send these, so a function may trust them. */
export const TRIGGER_HEADER = "x-loams-trigger";
export const CALLER_HEADER = "x-loams-caller";

/** These describe one connection. `expect` is answered by the server that reads it. */
const HOP_BY_HOP = new Set([
  "connection",
  "expect",
  "http2-settings",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
]);

const NO_NAMES: ReadonlySet<string> = new Set();

/** The lines that may cross a proxy: none of one connection, none of the platform, none in `dropped`. */
export function forwardable(lines: readonly string[], dropped = NO_NAMES): HeaderLines {
  const options = connectionOptions(lines);
  const kept: HeaderLines = [];
  for (let i = 0; i < lines.length; i += 2) {
    const name = lines[i] ?? "";
    const lower = name.toLowerCase();
    if (HOP_BY_HOP.has(lower) || lower.startsWith(PLATFORM_PREFIX) || dropped.has(lower)) continue;
    if (!options.has(lower)) kept.push(name, lines[i + 1] ?? "");
  }
  return kept;
}

/** The headers that `Connection` names as its own. It can't take away those that frame or route a message. */
function connectionOptions(lines: readonly string[]): ReadonlySet<string> {
  const value = headerValue(lines, "connection");
  if (value === undefined || value === "keep-alive") return NO_NAMES;
  const names = value.split(",").map((name) => name.trim().toLowerCase());
  return new Set(names.filter((name) => name !== "host" && name !== "content-length"));
}

/** The first value of the header whose lower-case name is given. */
export function headerValue(lines: readonly string[], name: string): string | undefined {
  const at = indexOfHeader(lines, name);
  return at < 0 ? undefined : lines[at + 1];
}

function indexOfHeader(lines: readonly string[], name: string): number {
  for (let i = 0; i < lines.length; i += 2) {
    if (lines[i]?.length === name.length && lines[i]?.toLowerCase() === name) return i;
  }
  return -1;
}

export function pairsOf(lines: readonly string[]): [name: string, value: string][] {
  return lines.flatMap((name, i): [string, string][] => (i % 2 ? [] : [[name, lines[i + 1] ?? ""]]));
}

/** Header lines from undici's raw bytes. Latin-1 maps each byte to itself, and back on the way out. */
export function linesOf(raw: unknown): HeaderLines {
  return Array.isArray(raw) ? raw.map((part: Buffer | string) => part.toString("latin1")) : [];
}

/** Whether the head of an HTTP/1.1 request announces a body. */
export function hasBody(headers: {
  "content-length"?: string | undefined;
  "transfer-encoding"?: string | undefined;
}): boolean {
  return headers["transfer-encoding"] !== undefined || (headers["content-length"] ?? "0") !== "0";
}

/** The part of `http.ServerResponse` that a head is written to. */
interface HeadWriter {
  writeHead(status: number, lines: HeaderLines): unknown;
  write(text: string, encoding: "latin1"): unknown;
  statusMessage: string;
}

/**
 * Writes a head with every byte as it came. Node would re-encode a `Content-Disposition` that
 * follows `Content-Length`, and all of a head that is sent by `flushHeaders`.
 * Returns the body's length; if that is unknown, as for a stream, the head is sent at once.
 */
export function writeHead(
  to: HeadWriter,
  status: number,
  reason: string,
  lines: HeaderLines,
): number | undefined {
  const length = headerValue(lines, "content-length");
  const isAtRisk = length !== undefined && headerValue(lines, "content-disposition") !== undefined;
  if (isAtRisk) lines.push(...lines.splice(indexOfHeader(lines, "content-length"), 2));
  to.statusMessage = /^[\x20-\x7e]*$/.test(reason) ? reason : "";
  to.writeHead(status, lines);
  if (length !== undefined) return Number(length);
  to.write("", "latin1");
  return undefined;
}
