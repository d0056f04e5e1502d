import { scratch } from "./cleanup.ts";

/** The folder of a Workers project, with no `loams.toml` unless `files` has one. */
export function worker(name, source, config = {}, files = {}) {
  const document = { name, main: "src/index.js", compatibility_date: "2026-09-01", ...config };
  return scratch({ "wrangler.json": JSON.stringify(document), "src/index.js": source, ...files });
}

/** A Worker that answers with the JSON of an expression, which may use `request`, `env`, `ctx` and `await`. */
export function telling(expression, prelude = "") {
  return `${prelude}\nexport default { async fetch(request, env, ctx) { return Response.json(${expression}); } };`;
}
