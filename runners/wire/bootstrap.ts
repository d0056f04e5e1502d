/** How a call is put to the bootstrap of a `fetch` function, and how that says that the handler failed. */
import { type HeaderLines, headerValue } from "../../model/headers.ts";
import { CALL_HEADER, FAILED_HEADER, SCHEME_HEADER } from "../../model/instance-protocol.ts";
import { type InvocationRequest, RunnerError } from "../runner.ts";

/** What workerd's listener refuses in a target. A URL parser would have encoded each of them too. */
const UNSAFE_IN_PATH = /["<>`\x7f-\xff]/g;
const ANY_UNSAFE = new RegExp(UNSAFE_IN_PATH.source);
const UNSAFE_IN_QUERY = /["<>\x7f-\xff]/g;

export function forBootstrap(request: InvocationRequest, invocationId: string): InvocationRequest {
  const { method, scheme, target, body, isUpgrade, frames, isGrpc } = request;
  const headers = [...request.headers, CALL_HEADER, `{"invocationId":${JSON.stringify(invocationId)}}`];
  if (scheme !== "http") headers.push(SCHEME_HEADER, scheme);
  const safeTarget = ANY_UNSAFE.test(target) ? withSafeBytes(target) : target;
  return { method, scheme, target: safeTarget, headers, body, isUpgrade, frames, isGrpc };
}

/** The failure that a response's head stands for, if it is the bootstrap's word that the function gave none. */
export function failureOfHandler(
  status: number,
  headers: HeaderLines,
  invocationId: string,
): RunnerError | undefined {
  if (status !== 500 || !saysFailed(headers, invocationId)) return undefined;
  return new RunnerError("Artifact", "The function failed; `loams logs` says why", { started: true });
}

/** workerd answers by itself, with a bare "Internal Server Error", when a handler can never finish. */
function saysFailed(headers: HeaderLines, invocationId: string): boolean {
  if (headerValue(headers, FAILED_HEADER) === invocationId) return true;
  return (
    headerValue(headers, "content-length") === "21" && headerValue(headers, "content-type") === undefined
  );
}

function withSafeBytes(target: string): string {
  const encode = (byte: string): string => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`;
  const query = target.indexOf("?");
  if (query < 0) return target.replace(UNSAFE_IN_PATH, encode);
  return (
    target.slice(0, query).replace(UNSAFE_IN_PATH, encode) +
    target.slice(query).replace(UNSAFE_IN_QUERY, encode)
  );
}
