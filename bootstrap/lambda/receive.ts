/** Lets the handler act between Lambda and the runtime client, where nothing of an answer has begun. */
import type { IncomingHttpHeaders } from "node:http";

/** The handler and the runtime client's stand-in are separate bundles, so they meet in a global. */
const MARK = Symbol.for("loams.receive");

/** An event as Lambda hands it over. */
export interface Delivery {
  bodyJson: string;
  headers: IncomingHttpHeaders;
}

export type Next = () => Promise<Delivery>;

/** `receive` gives the event that the runtime client is to serve. It must not reject. */
export function receiveWith(receive: (next: Next) => Promise<Delivery>): void {
  Reflect.set(globalThis, MARK, receive);
}

export function received(next: Next): Promise<Delivery> {
  return Reflect.get(globalThis, MARK)?.(next) ?? next();
}
