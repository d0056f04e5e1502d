import { expect } from "vitest";
import { ask } from "./sites.ts";

/** Headers of the connection, the clock or the host's own. Every other one must be the same. */
const INCIDENTAL =
  /^(cf-cache-status|connection|content-length|date|keep-alive|transfer-encoding|x-loams-.*)$/;

function essenceOf({ status, headers, text }, { origin }) {
  const portable = (value) => value.replaceAll(origin, "ORIGIN");
  const kept = Object.entries(headers)
    .filter(([name]) => !INCIDENTAL.test(name))
    .map(([name, value]) => [name, name === "etag" ? value.replace(/".+"/, '"OPAQUE"') : value]);
  return {
    status,
    headers: JSON.parse(portable(JSON.stringify(Object.fromEntries(kept)))),
    text: portable(text),
  };
}

/** Asks every site, expects each to answer as the first does, and returns that answer. */
export async function alike(sites, path, options) {
  const [reference, ...others] = await Promise.all(
    sites.map(async (site) => essenceOf(await ask(site, path, options), site)),
  );
  for (const [i, answer] of others.entries()) {
    expect.soft(answer, `${path} on ${sites[i + 1].name}`).toEqual(reference);
  }
  return reference;
}
