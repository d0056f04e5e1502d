/** The sandbox's DNS. It asks nobody: each allowed name gets an address that stands for it, and the door resolves it. */
import { AUTHORITATIVE_ANSWER, decode, encode, RECURSION_AVAILABLE } from "dns-packet";
import { hostMatches, parseHostRule } from "../../model/host-rules.ts";

/** In 198.18.0.0/16, which is set aside for tests of network devices, and so is never a real peer's. */
const MOST_NAMES = 65_000;
const NO_SUCH_NAME = 3;
const TTL_SECONDS = 60;

export class Names {
  readonly #patterns: string[];
  readonly #onRefusal: (name: string) => void;
  /** In the order of their last use. */
  readonly #addresses = new Map<string, string>();
  readonly #names = new Map<string, string>();

  constructor(allow: readonly string[], onRefusal: (name: string) => void) {
    this.#patterns = allow.flatMap((rule) => parseHostRule(rule)?.host ?? []);
    this.#onRefusal = onRefusal;
  }

  nameAt(address: string): string | undefined {
    return this.#names.get(address);
  }

  /** Throws if the packet is not DNS. */
  answer(packet: Buffer): Buffer {
    const { id, questions: [question] = [] } = decode(packet);
    if (!question) throw new Error("It asks nothing");
    const name = question.name.toLowerCase();
    const isAllowed = /^[a-z0-9_.-]+$/.test(name) && this.#patterns.some((it) => hostMatches(it, name));
    const isForAddress = question.type === "A";
    if (!isAllowed && isForAddress) this.#onRefusal(name);
    return encode({
      id,
      type: "response",
      flags: AUTHORITATIVE_ANSWER | RECURSION_AVAILABLE | (isAllowed ? 0 : NO_SUCH_NAME),
      questions: [question],
      answers:
        isAllowed && isForAddress
          ? [{ type: "A", name: question.name, ttl: TTL_SECONDS, data: this.#addressOf(name) }]
          : [],
    });
  }

  #addressOf(name: string): string {
    const address = this.#addresses.get(name) ?? this.#freeAddress();
    this.#addresses.delete(name);
    this.#addresses.set(name, address);
    this.#names.set(address, name);
    return address;
  }

  #freeAddress(): string {
    const count = this.#addresses.size + 1;
    const [oldest] = this.#addresses;
    if (count <= MOST_NAMES || !oldest) return `198.18.${count >> 8}.${count & 0xff}`;
    this.#addresses.delete(oldest[0]);
    return oldest[1];
  }
}
