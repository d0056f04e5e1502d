/** A response as workerd sends it to be cached: HTTP/1.1's text, with a body that is never in chunks. */
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";

const LINE_END = "\r\n";
const HEAD_END = "\r\n\r\n";

export interface Message {
  status: number;
  reason: string;
  headers: Headers;
  body: Buffer;
}

/** Latin-1 maps each byte of the head to itself, and back on the way out. */
export function parseMessage(bytes: Buffer): Message {
  const headBytes = bytes.subarray(0, LIMITS.headerBytes).indexOf(HEAD_END);
  const [first = "", ...lines] = bytes.toString("latin1", 0, Math.max(headBytes, 0)).split(LINE_END);
  const [, status, reason = ""] = /^HTTP\/1\.1 ([2-5]\d\d) (.*)/.exec(first) ?? [];
  if (!status) throw malformed();
  const headers = new Headers();
  for (const line of lines) {
    const [, name, value = ""] = /^([\w!#$%&'*+.^`|~-]+):([\t -~\x80-\xff]*)$/.exec(line) ?? [];
    if (!name) throw malformed();
    headers.append(name, value);
  }
  const body = bytes.subarray(headBytes + HEAD_END.length);
  if (Number(headers.get("content-length") ?? body.length) !== body.length) throw malformed();
  return { status: Number(status), reason, headers, body };
}

export function messageBytes({ status, reason, headers, body }: Message): Buffer {
  const lines = [`HTTP/1.1 ${status} ${reason}`, ...[...headers].map(([name, value]) => `${name}:${value}`)];
  return Buffer.concat([Buffer.from(lines.join(LINE_END) + HEAD_END, "latin1"), body]);
}

function malformed(): LoamsError {
  return new LoamsError("VALIDATION_ERROR", "The body is not a whole HTTP response");
}
