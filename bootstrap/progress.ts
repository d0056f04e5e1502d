/**
 * Tells the node which call has been using the thread.
 *
 * The node reads how much CPU the instance used, but can't see whose it was. One thread runs one
 * call at a time, so the time between two points at which any call was seen belongs to the call
 * that is seen second, unless that call has only just been woken.
 */
import { AsyncLocalStorage } from "node:async_hooks";
import { NOTICE_MARK, type Notice } from "../model/instance-protocol.ts";

/** Less than this is not worth a write. It adds up until it is. */
const LEAST_REPORTED_MS = 2;

export interface Call {
  readonly id: string;
  readonly context: { waitUntil(work: unknown): void };
  unreportedMs: number;
}

export const currentCall = new AsyncLocalStorage<Call>();

// Taken before user code loads, which may replace them.
const print = console.log.bind(console);
const now = performance.now.bind(performance);
const { stringify } = JSON;

let lastSeenAt = 0;
let key = "";

let deliver = (notice: Notice): void => print(key + NOTICE_MARK + stringify(notice));

export function notify(notice: Notice): void {
  deliver(notice);
}

/** For an engine whose output no node reads. */
export function divertNotices(to: (notice: Notice) => void): void {
  deliver = to;
}

/** For a function that shares its process. */
export function signNotices(withKey: string): void {
  key = withKey;
}

/** Tells the node what it needs to know only to tell one function of a process from another. */
export function notifyIfShared(notice: Notice): void {
  if (key !== "") notify(notice);
}

/** A call starts to run: what came before was waiting, or someone else's. */
export function woken(): void {
  lastSeenAt = now();
  // A call that never gives the thread back can't say afterwards that it had it.
  const call = key === "" ? undefined : currentCall.getStore();
  if (call) notify(["ran", call.id, 0]);
}

/** A call has been running, and may be about to wait. */
export function ran(call = currentCall.getStore()): void {
  const since = lastSeenAt;
  lastSeenAt = now();
  if (!call) return;
  call.unreportedMs += lastSeenAt - since;
  if (call.unreportedMs < LEAST_REPORTED_MS) return;
  notify(["ran", call.id, call.unreportedMs]);
  call.unreportedMs = 0;
}
