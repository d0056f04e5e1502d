import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect } from "vitest";
import { get, open } from "../support/http.ts";

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

export const text = (length) => "x".repeat(length);
export const list = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const named = (count, make, prefix = "n") =>
  Object.fromEntries(list(count, (i) => [prefix + i, make(i)]));
export const nestedLists = (depth) => "[".repeat(depth) + "]".repeat(depth);

/** A list or an object of about that size, with as many entries as fit. */
export const crowdedList = (bytes, entry) =>
  `[${`${entry},`.repeat(bytes / (entry.length + 1) - 100)}${entry}]`;
export const crowdedObject = (bytes) => `{${list(bytes / 10 - 100, (i) => `"${i.toString(36)}_":0`)}}`;

/** Rejects with the status and the body, unless it is a success. */
export async function ok(answer) {
  const response = await answer;
  if (response.status < 300) return response;
  throw new Error(`${response.status} ${response.text.slice(0, 2000)}`);
}

export function post(url, body, headers = {}) {
  const all = { "content-type": "application/json", connection: "keep-alive", ...headers };
  const sent = typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body);
  return ok(get(url, { method: "POST", headers: all, body: sent }));
}

/** Sends `start` and then spaces, up to that many bytes or until it is answered. Only with `isDeclared` is the length told. */
export async function padded(url, start, bytes, { method = "POST", headers, isDeclared } = {}) {
  const all = { "content-type": "application/json", connection: "keep-alive", ...headers };
  const { outgoing, head } = open(url, {
    method,
    headers: isDeclared ? { ...all, "content-length": bytes } : all,
  });
  const spaces = Buffer.alloc(MIB, " ");
  function* chunks() {
    yield start;
    for (let left = bytes - start.length; left > 0; left -= MIB) yield spaces.subarray(0, left);
  }
  Readable.from(chunks()).pipe(outgoing);
  const response = await head;
  const answer = String(await buffer(response));
  outgoing.destroy();
  return ok({ status: response.statusCode, text: answer });
}

export async function inTurn(count, act) {
  for (let i = 0; i < count; i++) await act(i);
}

/** Fifty at a time, so that their writes share a flush to the disk. */
export function inBatches(count, act) {
  return inTurn(count / 50, (batch) => together(50, (i) => act(50 * batch + i)));
}

/** As `times`, but it rejects only once all have ended. */
export async function together(count, act) {
  const failure = (await Promise.allSettled(list(count, act))).find((it) => it.status === "rejected");
  if (failure) throw failure.reason;
}

/**
 * Starts calls that wait at a gate, and opens it when each has come there or has ended. It rejects as the first
 * that failed did.
 */
export async function atOnce({ waiting, open: openGate }, count, call) {
  let ended = 0;
  // An earlier row's calls may have reached the gate after it was opened.
  openGate();
  const all = together(count, (i) => call(i).finally(() => ended++));
  all.catch(() => {});
  await expect
    .poll(() => waiting.length + ended)
    .toBeGreaterThanOrEqual(count)
    .finally(openGate);
  const opening = setInterval(openGate, 100);
  await all.finally(() => clearInterval(opening));
}
