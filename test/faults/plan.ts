/**
 * What a seed stands for. In each round some conditions come to hold, and then one strike falls. Rounds are dealt in
 * decks, and every deck has every kind of both.
 */
import { randomOf } from "./random.ts";

const fullDisk = (random) => ({ ofInodes: random.chance(0.3) });
const plain = () => ({});

/** By kind, the way to draw its particulars. The first deck is the short run, and leaves out what takes long. */
const CONDITIONS = {
  "dead consumer": plain,
  "frozen consumer": plain,
  "full data disk": fullDisk,
  "full system disk": fullDisk,
  "hanging upstream": (random, isFirst) => ({
    ending: !isFirst && random.chance(0.15) ? "never" : random.pick(["answer", "reset"]),
  }),
  "slow clients": plain,
  "clients that hang up": plain,
};

const endOfServer = (random) => ({ deployMsBefore: random.chance(0.4) ? random.below(900) : undefined });

const STRIKES = {
  "kill instances": (random, isFirst) => ({
    share: isFirst ? 1 : random.pick([0.2, 0.5, 1]),
    isWhole: isFirst || random.chance(0.3),
  }),
  "kill server": (random) => ({ ...endOfServer(random), withWatcher: random.chance(0.5) }),
  "stop server": endOfServer,
  deploy: plain,
  release: plain,
  rollback: plain,
  "set secret": plain,
};

export const KINDS = [...Object.keys(CONDITIONS), ...Object.keys(STRIKES)];
export const ROUNDS_PER_DECK = Object.keys(STRIKES).length;

export function roundOf(seed, number) {
  const deck = Math.floor(number / ROUNDS_PER_DECK);
  const dealt = (table) => randomOf(seed, "deck", deck, ...Object.keys(table)).shuffled(Object.keys(table));
  const random = randomOf(seed, "round", number);
  const drawn = (table, kind) => ({ kind, ...table[kind](random, deck === 0) });

  const kinds = new Set([dealt(CONDITIONS)[number % ROUNDS_PER_DECK]]);
  while (random.chance(0.4)) kinds.add(random.pick(Object.keys(CONDITIONS)));
  if ([...kinds].filter(isOfConsumer).length > 1) kinds.delete([...kinds].findLast(isOfConsumer));
  const strike = drawn(STRIKES, dealt(STRIKES)[number % ROUNDS_PER_DECK]);
  return {
    number,
    conditions: [...kinds].map((kind) => drawn(CONDITIONS, kind)),
    strike,
    /** A kill falls in any part of the meter's second, and after at least one batch under these conditions. */
    pauseMs: random.below(1000) + (strike.kind === "kill server" ? 1500 : 0),
    /** The strike waits until the disks have room again. */
    isLate: (endsServer(strike) && leavesRecordsNowhere(kinds)) || (deck > 0 && random.chance(0.15)),
    /** Which of a cluster's members it befalls, modulo their count. */
    member: random.below(12),
  };
}

export function endsServer({ kind }) {
  return kind === "kill server" || kind === "stop server";
}

function isOfConsumer(kind) {
  return kind.endsWith("consumer");
}

/** Then they are only in the server's memory, and nothing could keep them past its end. */
function leavesRecordsNowhere(kinds) {
  return kinds.has("full data disk") && ([...kinds].some(isOfConsumer) || kinds.has("full system disk"));
}

export function describeRound({ number, conditions, strike, isLate }) {
  const words = ({ kind, ...particulars }) => {
    const given = Object.entries(particulars).filter(([, value]) => value !== undefined && value !== false);
    return given.length === 0 ? kind : `${kind} (${given.map((it) => it.join(" ")).join(", ")})`;
  };
  return `${number}: ${conditions.map(words).join(" + ")}; ${isLate ? "later " : ""}${words(strike)}`;
}
