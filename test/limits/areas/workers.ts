/** A Wrangler config, and the rules of a Worker's assets. */
import { join } from "node:path";
import { expect } from "vitest";
import { write } from "../../support/cleanup.ts";
import { get, times } from "../../support/http.ts";
import { worker } from "../../support/workers.ts";
import { GIB, KIB, list, MIB, named, nestedLists, ok, text } from "../requests.ts";
import { grow } from "./manifests.ts";

const SOURCE = 'export default { fetch: () => new Response("code"), scheduled() {} };';
const NAVIGATION = { headers: { "sec-fetch-mode": "navigate" } };
const AT_MOST_100 = { under: 100, over: 10_000, refusal: "at most 100 entries" };
const AT_MOST_1000 = { under: 1000, over: 30_000, refusal: "at most 1000 entries" };

export function workers(rig) {
  const called = async (folder) => ok(get(`${(await rig.deploy(folder)).url}/`));
  const configured = (config) => called(worker("shop", SOURCE, config));

  rig.limit("a config's bytes", { under: MIB, over: 1.5 * GIB, refusal: "larger than 1 MiB" }, (bytes) => {
    const folder = worker("shop", SOURCE);
    grow(join(folder, "wrangler.json"), bytes, "//");
    return called(folder);
  });

  rig.limit("a config's levels", { under: 64, over: 400_000, refusal: "nested more than 64" }, (levels) => {
    const folder = worker("shop", SOURCE);
    const config = `{"name": "shop", "main": "src/index.js", "vars": {"A": ${nestedLists(levels - 2)}}}`;
    write(folder, { "wrangler.json": config });
    return called(folder);
  });

  rig.limit("bindings of one kind", AT_MOST_100, (count) =>
    configured({
      kv_namespaces: list(count, (i) => ({ binding: `K${i}` })),
      r2_buckets: list(count, (i) => ({ binding: `B${i}` })),
      services: list(count, (i) => ({ binding: `S${i}`, service: "shop" })),
    }),
  );
  rig.limit("rules", AT_MOST_100, (count) =>
    configured({ rules: list(count, (i) => ({ type: "Text", globs: [`*.t${i}`], fallthrough: true })) }),
  );
  rig.limit("crons", AT_MOST_100, (count) =>
    configured({ triggers: { crons: list(count, (i) => `${i % 60} ${Math.floor(i / 60) % 24} 1 6 *`) } }),
  );
  rig.limit("aliases", AT_MOST_1000, (count) => configured({ alias: named(count, () => "./src/index.js") }));
  rig.limit("defines", AT_MOST_1000, (count) => configured({ define: named(count, () => "1") }));
  rig.limit("migrations", AT_MOST_1000, (count) =>
    configured({ migrations: list(count, (i) => ({ tag: `v${i}` })) }),
  );
  rig.limit("a binding's props", { under: 8 * KIB, over: 1e6, refusal: "limit of 8 KiB" }, (bytes) =>
    configured({ services: [{ binding: "S", service: "shop", props: text(bytes - 2) }] }),
  );

  const withAssets = (files, assets) => {
    const all = Object.entries({ "index.html": "page", ...files }).map(([name, it]) => [
      `public/${name}`,
      it,
    ]);
    return worker("shop", SOURCE, { assets: { directory: "public", ...assets } }, Object.fromEntries(all));
  };
  /** Deploys a file of rules. The build must warn exactly if the path's answer shows that a rule was left out. */
  const ruled = async (name, lines, path, isApplied) => {
    const { url, stderr } = await rig.deploy(withAssets({ [name]: lines.join("\n") }));
    if (!isApplied(await get(url + path))) throw new Error(stderr);
    expect(stderr).not.toContain("ignored");
  };
  const redirecting = (lines, path) => ruled("_redirects", lines, path, ({ status }) => status === 302);
  const adding = (lines, name) => ruled("_headers", lines, "/", ({ headers }) => name in headers);

  rig.limit(
    "plain redirects",
    { under: 2000, over: 200_000, refusal: "may have 2000 plain sources" },
    (count) =>
      redirecting(
        list(count, (i) => `/${i} /to`),
        `/${count - 1}`,
      ),
  );
  rig.limit(
    "redirects with a pattern",
    { under: 100, over: 200_000, refusal: "may have 100 sources" },
    (count) =>
      redirecting(
        list(count, (i) => `/${i}/* /to`),
        `/${count - 1}/a`,
      ),
  );
  rig.limit(
    "a line of _redirects",
    { under: 1000, over: 5e6, refusal: "more than 1000 characters" },
    (length) => redirecting(["/a /".padEnd(length, "x")], "/a"),
  );
  rig.limit(
    "placeholders in a pattern",
    { under: 32, over: 150, refusal: "more than 32 placeholders" },
    (count) => redirecting([`${list(count, (i) => `/:p${i}`).join("")} /to`], "/a".repeat(count)),
  );
  rig.limit("rules in _headers", { under: 100, over: 200_000, refusal: "may have 100 rules" }, (count) =>
    adding([...list(count - 1, (i) => `/${i}\n a: b`), "/\n last: b"], "last"),
  );
  rig.limit("headers of a rule", { under: 100, over: 200_000, refusal: "may have 100 headers" }, (count) =>
    adding(["/", ...list(count, (i) => ` h${i}: b`)], `h${count - 1}`),
  );
  rig.limit(
    "a line of _headers",
    { under: 2000, over: 5e6, refusal: "more than 2000 characters" },
    (length) => adding(["/", "long: ".padEnd(length, "x")], "long"),
  );
  rig.limit("the rules as JSON", { under: 1e6, over: 7e6, refusal: "come to over 1 MiB" }, (bytes) => {
    const rule = (i) => [`/${i}`, ...list(bytes / 100_000, (j) => `h${j}: ${text(970)}`)].join("\n");
    return called(withAssets({ _headers: list(100, rule).join("\n") }));
  });
  rig.limit(
    "a file of rules, in empty lines",
    { under: 8 * MIB, over: 200 * MIB, refusal: "larger than 8 MiB" },
    (bytes) => called(withAssets({ _redirects: Buffer.alloc(bytes, "\n") })),
  );

  rig.limit(
    "patterns of run_worker_first",
    { under: 100, over: 50_000, refusal: "at most 100 patterns" },
    (count) => called(withAssets({}, { run_worker_first: list(count, (i) => `/${i}/*`) })),
  );
  rig.limit("characters of one", { under: 100, over: 1e6, refusal: /at most 100 characters/ }, (length) =>
    called(withAssets({}, { run_worker_first: [`/${text(length - 1)}`] })),
  );

  rig.limit(
    "a path that assets match",
    { under: 16 * KIB, over: 60_000, refusal: /^414/ },
    async (length) => {
      const { url } = await rig.deploy(withAssets({}, { not_found_handling: "single-page-application" }));
      expect((await ok(get(`${url}/${text(length - 1)}`, NAVIGATION))).text).toBe("page");
    },
  );
  rig.limit(
    "a path that they redirect to",
    { under: 16_000, over: 1.5e6, refusal: /^414/ },
    async (length) => {
      const { url } = await rig.deploy(withAssets({ _redirects: `/a/* /${":splat".repeat(100)}` }));
      const response = await get(`${url}/a/${text(length / 100)}`);
      if (response.status !== 302) throw new Error(String(response.status));
    },
  );
  rig.limit("the headers that they add", { under: 60_000, over: 1.5e6, refusal: /^414/ }, async (bytes) => {
    const files = { _headers: ["/*", ...list(100, (i) => `h${i}: :splat`)].join("\n") };
    const { url } = await rig.deploy(withAssets(files, { not_found_handling: "single-page-application" }));
    const { Agent, request } = await import("undici");
    const answer = await request(`${url}/${text(bytes / 100)}`, {
      ...NAVIGATION,
      dispatcher: new Agent({ maxHeaderSize: MIB, pipelining: 0 }),
    });
    await ok({ status: answer.statusCode, text: await answer.body.text() });
  });

  rig.limit(
    "slow matching of an org's rules",
    { under: 1, over: 2000, refusal: /^429/, cpuSeconds: 15 },
    async (calls) => {
      const pattern = (i) => `/${list(15, (j) => `:a${j}-${text(20)}${i}`).join("")}`;
      const files = { _headers: list(100, (i) => `${pattern(i)}:z\n a: b`).join("\n") };
      const { url } = await rig.deploy(withAssets(files, { not_found_handling: "single-page-application" }));
      const answers = await times(calls, () => get(`${url}/${text(1020)}`));
      for (const answer of answers) await ok(answer);
    },
  );
}
