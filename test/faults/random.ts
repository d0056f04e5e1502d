import { hash } from "node:crypto";

/** Choices that follow from `names` alone. Each user has its own, so that timing can't change what another draws. */
export function randomOf(...names) {
  let drawn = 0;
  const fraction = () => hash("sha256", [...names, drawn++].join("/"), "buffer").readUInt32BE() / 2 ** 32;
  const below = (limit) => Math.floor(fraction() * limit);
  return {
    below,
    chance: (probability) => fraction() < probability,
    pick: (items) => items[below(items.length)],
    shuffled: (items) =>
      items
        .map((item) => ({ item, rank: fraction() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}
