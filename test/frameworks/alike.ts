import { expect } from "vitest";
import { ask } from "./sites.ts";

/** Headers of the connection, the clock or the host's own. Every other one must be the same. */
const INCIDENTAL =
  /^(cf-cache-status|connection|content-length|date|keep-alive|transfer-encoding|x-loams-.*)$/;

/** Loams serves ranges and compressed copies of an asset, and says so. Wrangler does not. */
const ADDED_TO_ASSETS = { "accept-ranges": "bytes", vary: "Accept-Encoding" };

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

/** Asks every site, expects each to answer as the first, wrangler's, does, and returns that answer. */
export async function alike(sites, path, options) {
  const answers = await Promise.all(sites.map((site) => ask(site, path, options)));
  const isAsset = "cf-cache-status" in answers[0].headers;
  const [reference, ...others] = answers.map((answer, i) => essenceOf(answer, sites[i]));
  for (const [i, answer] of others.entries()) {
    for (const [name, value] of isAsset ? Object.entries(ADDED_TO_ASSETS) : []) {
      if (answer.headers[name] === value && !(name in reference.headers)) delete answer.headers[name];
    }
    expect.soft(answer, `${path} on ${sites[i + 1].name}`).toEqual(reference);
  }
  return reference;
}
