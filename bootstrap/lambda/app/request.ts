import {
  CALLER_HEADER,
  forwardable,
  type HeaderLines,
  pairsOf,
  TRIGGER_HEADER,
} from "../../../model/headers.ts";
import type { LambdaRequest } from "../../../model/lambda-protocol.ts";
import type { Answer } from "../answer.ts";

const REPLACED = new Set(["content-length", "x-forwarded-proto"]);

export interface AppRequest {
  method: string;
  target: string;
  headers: HeaderLines;
  body: Buffer;
}

/** One of the two ways to call an app. */
export type CallApp = (request: AppRequest, answer: Answer) => Promise<void>;

/** The URL is cut and not parsed, which would rewrite the target. */
export function appRequestOf({ method, url, headers, base64 }: LambdaRequest): AppRequest {
  const [, scheme = "http", target = "/"] = /^(\w+):\/\/[^/]*(.+)$/s.exec(url) ?? [];
  const body = Buffer.from(base64 ?? "", "base64");
  const cause = pairsOf(headers).filter(([name]) => name === TRIGGER_HEADER || name === CALLER_HEADER);
  const lines = [...forwardable(headers, REPLACED), ...cause.flat(), "x-forwarded-proto", scheme];
  if (base64 !== null || /^(?:POST|PUT|PATCH)$/.test(method))
    lines.push("content-length", String(body.length));
  return { method, target, headers: lines, body };
}
