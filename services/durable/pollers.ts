/** Resonate's own clients and workers, each with a stream of server-sent events. A message that finds none is lost. */
import { randomInt } from "node:crypto";
import type { Writable } from "node:stream";
import { LoamsError } from "../../model/errors.ts";
import { FairShare } from "../../model/fair-share.ts";
import { LIMITS } from "../../model/limits.ts";
import { addressOf, type Message } from "../../model/resonate.ts";
import { type Placement, placementKey } from "../../model/revision.ts";

/** Within the minute after which proxies cut a silent stream. */
const CHECK_EVERY_MS = 25_000;

interface Poller {
  placement: Placement;
  group: string;
  pid: string;
  stream: Writable;
  /** Rejects once its credential is no longer good. */
  check(): Promise<unknown>;
}

export class Pollers {
  readonly #groups = new Map<string, Set<Poller>>();
  readonly #room = new FairShare(LIMITS.pollers);
  readonly #unread = new FairShare(LIMITS.unreadMessageBytes);

  add(poller: Poller): void {
    const { placement, group, stream } = poller;
    if (stream.destroyed) return;
    if (!this.#room.take(placement.org))
      throw new LoamsError("RATE_LIMITED", "The org has all the workers that this node can hold for it");
    const key = `${placementKey(placement)}/${group}`;
    const members = this.#groups.get(key) ?? new Set();
    this.#groups.set(key, members.add(poller));
    const check = (): Promise<unknown> =>
      poller.check().then(
        () => this.#write(poller, ":\n\n"),
        () => stream.destroy(),
      );
    const checker = setInterval(check, CHECK_EVERY_MS).unref();
    stream.once("close", () => {
      clearInterval(checker);
      this.#room.give(placement.org);
      members.delete(poller);
      if (members.size === 0) this.#groups.delete(key);
    });
  }

  send(placement: Placement, to: string, message: Message): void {
    const address = addressOf(to);
    const members = [...(this.#groups.get(`${placementKey(placement)}/${address?.group}`) ?? [])];
    if (members.length === 0) return;
    const named = members.findLast(({ pid }) => pid === address?.pid);
    const poller = named ?? (address?.only ? undefined : members[randomInt(members.length)]);
    if (poller) this.#write(poller, `data: ${JSON.stringify({ ...message, head: {} })}\n\n`);
  }

  /** Cuts off those of an org whose credentials no longer hold. */
  review(org: string): void {
    for (const members of this.#groups.values())
      for (const { placement, stream, check } of members)
        if (placement.org === org) check().catch(() => stream.destroy());
  }

  /** One that does not read is cut off. It polls again, and is sent again what still matters. */
  #write({ placement: { org }, stream }: Poller, text: string): void {
    if (stream.destroyed) return;
    if (this.#unread.take(org, text.length)) stream.write(text, () => this.#unread.give(org, text.length));
    else stream.destroy();
  }
}
