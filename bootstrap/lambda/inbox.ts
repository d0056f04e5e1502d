import type { LambdaEvent } from "../../model/lambda-protocol.ts";
import type { Access } from "../remote/access.ts";
import type { Delivery, Next } from "./receive.ts";

/** After this long, a kept connection may have run out while the environment was frozen. */
const THAW_AFTER_MS = 1000;

/** The event in hand. Code that needs one as it loads has the first fetched early. */
export class Inbox {
  #event = Promise.withResolvers<LambdaEvent>();
  #next: Next | undefined;
  #delivery: Promise<Delivery> | undefined;
  #thawed: Promise<unknown> | undefined;
  #usedAt = 0;

  /** Lambda may be asked for an event. Returns the way to get it, which asks only once. */
  expect(next: Next): Next {
    this.#next = () => (this.#delivery ??= next());
    return this.#next;
  }

  open(event: LambdaEvent): void {
    this.#next = undefined;
    this.#delivery = undefined;
    this.#event.resolve(event);
  }

  close(): void {
    this.#event = Promise.withResolvers();
  }

  /** Between calls it waits for the next, as all that is frozen does. */
  event(): Promise<LambdaEvent> {
    void this.#next?.().then(({ bodyJson }) => this.#event.resolve(JSON.parse(bodyJson)));
    this.#next = undefined;
    return this.#event.promise;
  }

  async access(): Promise<Access | undefined> {
    const { services } = await this.event();
    // An event may come in before the timers that close such connections have had their turn.
    if (Date.now() - this.#usedAt > THAW_AFTER_MS)
      this.#thawed = new Promise((resolve) => setTimeout(resolve));
    this.#usedAt = Date.now();
    await this.#thawed;
    return services;
  }
}
