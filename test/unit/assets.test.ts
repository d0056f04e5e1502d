/** A Worker's assets, in what a comparison with Miniflare does not show. */
import { isUtf8 } from "node:buffer";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { packArtifact, unpackArtifact } from "../../model/artifact.ts";
import { parseAs } from "../../model/problems.ts";
import { AssetsConfig } from "../../model/workers/assets.ts";
import { Pattern, starMatcher } from "../../model/workers/assets-patterns.ts";
import { decodePath, RULES_FILE } from "../../model/workers/assets-rules.ts";
import { ThreadShares } from "../../runners/static/workers/thread-shares.ts";
import { assetsIn, servedAssets } from "../support/assets.ts";
import { scratch, write } from "../support/cleanup.ts";

const SCRIPT = "console.log(1);\n".repeat(100);

async function site(files, config, options) {
  const { bytes, log } = await assetsIn(scratch(files), config, options);
  return { ask: await servedAssets(bytes), log };
}

const linesOf = (count, make) => Array.from({ length: count }, (_, i) => make(i)).join("\n");
const placesIn = (log) => log.map((line) => line.split(": warning: ")[0]);

describe("the config", () => {
  test.each([
    [{ run_worker_first: ["api/*"] }, 'run_worker_first[0]: must start with "/"'],
    [{ run_worker_first: ["!/a"] }, 'needs a pattern that does not start with "!"'],
    [{ run_worker_first: "yes" }, "must be true, false or a list"],
    [{ base_path: "https://example.com/docs" }, "base_path: must be a path"],
    [{ html_handlin: "none" }, 'did you mean "html_handling"'],
  ])("%j is refused", (config, message) => {
    expect(() => parseAs(AssetsConfig, config, "assets")).toThrow(message);
  });

  test.each(["/a b", "a b/", "/a%20b", "/c/../a b"])("has the same base for %s", async (base_path) => {
    const { ask } = await site({ "index.html": "home" }, { base_path });
    expect((await ask("/a%20b/")).text).toBe("home");
    expect((await ask("/a%20b")).headers.location).toBe("/a%20b/");
    expect(await ask("/a%20bc")).toMatchObject({ status: 404, isTaken: false });
  });

  test("serves its index page at the bare base when slashes are dropped", async () => {
    const { ask } = await site(
      { "index.html": "home" },
      { base_path: "/docs", html_handling: "drop-trailing-slash" },
    );
    expect([(await ask("/docs")).text, (await ask("/docs/")).headers.location]).toEqual(["home", "/docs"]);
  });

  test("may name an empty folder, and needs a Worker to run one first", async () => {
    expect(await (await site({})).ask("/")).toMatchObject({ status: 404, isTaken: false });
    await expect(assetsIn(scratch(), { run_worker_first: true }, { hasWorker: false })).rejects.toThrow(
      "no Worker",
    );
  });
});

describe("what may be private", () => {
  const PRIVATE = [".dev.vars", ".env.local", ".git/config", "_worker.js/index.js", "a/node_modules/x.js"];
  const FILES = Object.fromEntries(
    [...PRIVATE, ".loams/admin-token", ".nojekyll"].map((path) => [path, "x"]),
  );
  const published = async (ask) => {
    const answers = await Promise.all(Object.keys(FILES).map(async (path) => [path, await ask(`/${path}`)]));
    return answers.filter(([, { status }]) => status === 200).map(([path]) => path);
  };

  test.each(["", "!**"])("is left out with a warning, when the ignore file has %j", async (text) => {
    const { ask, log } = await site({ ...FILES, ".assetsignore": text });
    expect(await published(ask)).toEqual([".nojekyll"]);
    expect(placesIn(log)).toEqual(
      expect.arrayContaining(
        [".dev.vars", ".env.local", ".git", "_worker.js", "a/node_modules"].map((it) => `public/${it}`),
      ),
    );
  });

  test("is left out or published in silence once the ignore file names it", async () => {
    const { ask, log } = await site({
      ...FILES,
      ".assetsignore": "\ufeff.dev.vars\r\n.env*\r\n.git/\r\n_worker.js\r\n!node_modules/",
    });
    expect([await published(ask), log]).toEqual([["a/node_modules/x.js", ".nojekyll"], []]);
  });

  test("is not published through a link", async () => {
    const folder = scratch(FILES);
    symlinkSync(".git/config", join(folder, "config.txt"));
    await expect(assetsIn(folder)).rejects.toThrow(
      '"public/config.txt" is a link to what is never published',
    );
  });
});

describe("a build", () => {
  test("warns of each line that it ignores, and keeps the others", async () => {
    const redirects = [
      "/a",
      "a /b",
      "/a http://b",
      "/a /b 404",
      "/a /b 301 x",
      "/*/* /b",
      "/:a/:a /b",
      "/a https://b 200",
    ];
    const headers = [
      "  no colon",
      "  a b: c",
      "  X-Empty:",
      "  Content-Length: 1",
      "  X-Loams-Runner: x",
      "  X-Bell: \x07",
    ];
    const { ask, log } = await site({
      _redirects: [
        "\ufeff/kept /b",
        "# a comment",
        ...redirects,
        "/kept /c",
        "/* /index.html 200",
        `/${"a".repeat(1000)} /b`,
      ].join("\r\n"),
      _headers: [
        "\ufeffX-Early: 1",
        "/kept",
        "  X-Kept: 1",
        ...headers,
        "https://a:80/*",
        "  X-Lost: 1",
        "/bare",
      ].join("\r\n"),
    });
    expect(placesIn(log)).toEqual([
      ...[3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13].map((line) => `public/_redirects:${line}`),
      ...[1, 4, 5, 6, 7, 8, 9, 10, 12].map((line) => `public/_headers:${line}`),
    ]);
    expect(log).toContain(
      "public/_redirects:6: warning: this line is ignored: its status must be 200 or 301 or 302 or 303 or 307 or 308",
    );
    expect((await ask("/kept")).headers).toEqual({ "content-length": "0", location: "/b", "x-kept": "1" });
  });

  test("keeps rules up to their limits", async () => {
    const { ask, log } = await site({
      _redirects: `${linesOf(101, (i) => `/p${i}/* /b`)}\n${linesOf(2001, (i) => `/${i} /b`)}`,
      _headers: linesOf(101, (i) => `/${i}\n  X-A: 1`),
    });
    expect(placesIn(log)).toEqual(["public/_redirects:101", "public/_redirects:2102", "public/_headers:201"]);
    const answers = await Promise.all(["/p99/a", "/p100/a", "/1999", "/2000"].map((path) => ask(path)));
    expect(answers.map((it) => it.status)).toEqual([302, 404, 302, 404]);
  });

  test("of an unchanged folder is the last one, and any change makes a new one", async () => {
    const folder = scratch({ "a.txt": "1" });
    const build = async (config) => (await assetsIn(folder, config)).bytes;
    await expect.poll(async () => new Set([await build(), await build()]).size).toBe(1);
    expect(await build({ html_handling: "none" })).not.toEqual(await build());
    write(folder, { "a.txt": "2" });
    expect((await (await servedAssets(await build()))("/a.txt")).text).toBe("2");
  });
});

describe("an answer", () => {
  const headers = { "accept-encoding": "br" };

  test("is compressed for a client, but not for a Worker, in dev or where the rules name an encoding", async () => {
    const files = {
      "a.js": SCRIPT,
      "b.js": SCRIPT,
      _headers: "/a.js\n  Vary: Origin\n/b.js\n  Content-Encoding: own",
    };
    const { ask } = await site(files);
    expect((await ask("/a.js", { headers })).lines).toEqual(
      expect.arrayContaining([
        ["content-encoding", "br"],
        ["vary", "Accept-Encoding"],
        ["vary", "Origin"],
      ]),
    );
    expect((await ask("/a.js", { headers, trigger: "internal" })).text).toBe(SCRIPT);
    expect((await ask("/b.js", { headers })).text).toBe(SCRIPT);
    expect((await (await site(files, {}, { isLocal: true })).ask("/a.js", { headers })).text).toBe(SCRIPT);
  });

  test("is 304 for a known tag, and a part for a range", async () => {
    const { ask } = await site({ file: "whole", _headers: "/*\n  X-A: 1" });
    const { headers } = await ask("/file");
    expect(Object.keys(headers)).not.toContain("content-type");
    const again = await ask("/file", { headers: { "if-none-match": `W/${headers.etag}` } });
    expect(again).toMatchObject({ status: 304, text: "", headers: { "x-a": "1" } });
    expect(await ask("/file", { headers: { range: "bytes=1-2" } })).toMatchObject({
      status: 206,
      text: "ho",
    });
  });

  test("to any spelling of a guarded path is never the file, nor a way to another host", async () => {
    const { ask } = await site(
      { "Keys/a": "guarded", "index.html": "home", _redirects: "/go/* /:splat" },
      { run_worker_first: ["/Keys/*"], not_found_handling: "single-page-application" },
    );
    const piece = fc.constantFrom(
      "/",
      "/go/",
      "\\",
      "%2F",
      "%5C",
      "Keys",
      "%4Beys",
      "%E2%84%AAeys",
      "/a",
      ".",
      "..",
      "%2e",
      "%0d%0a",
    );
    const path = fc.array(piece, { maxLength: 5 }).map((pieces) => `/${pieces.join("")}`);
    const examples = ["/%E2%84%AAeys/a", "//Keys/a", "/Keys%2Fa", "/go//Keys", "/go/\\Keys"].map((it) => [
      it,
    ]);
    await fc.assert(
      fc.asyncProperty(path, async (target) => {
        const { isTaken, text, headers } = await ask(target);
        expect(isTaken && text).not.toBe("guarded");
        expect(headers.location ?? "/").toMatch(/^\/(?![/\\])[!-~]*$/);
      }),
      { examples },
    );
  });

  test("is 414 for a path that is too long, or that rules would multiply", async () => {
    const many = ":splat".repeat(150);
    const { ask } = await site({ _redirects: `/r/* /${many}`, _headers: `/h/*\n  X-A: ${many}` });
    for (const path of ["/r/", "/h/", "/".repeat(16_000)])
      expect((await ask(path + "a".repeat(1000))).status).toBe(414);
  });
});

describe("a pattern", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "/"), maxLength: 10 });
  const pieces = fc.array(fc.constantFrom("a", "b", "ab", "aab", "/", "*", ":"), { maxLength: 6 });

  test("matches and captures as a greedy regular expression would", async () => {
    const property = fc.property(pieces, fc.array(text, { minLength: 50, maxLength: 50 }), (given, texts) => {
      const single = given.filter((it, i) => it !== "*" || given.indexOf("*") === i);
      // A letter after a placeholder would be part of its name.
      const dashed = (it) => it.replaceAll("a", "-").replaceAll("b", ".");
      const pattern = new Pattern(single.map((it, i) => (it === ":" ? `:p${i}` : dashed(it))).join(""), "/");
      const source = single.map(
        (it, i) => ({ "*": "(?<splat>.*)", ":": `(?<p${i}>[^/]+)` })[it] ?? RegExp.escape(dashed(it)),
      );
      const [expression, stars] = [
        new RegExp(`^${source.join("")}$`),
        new RegExp(`^${given.join("").replaceAll("*", ".*")}$`),
      ];
      const ours = texts.map((it) => {
        const captures = new Map();
        return [
          pattern.matches(dashed(it).split("/"), captures) && Object.fromEntries(captures),
          starMatcher(given.join(""))(it),
        ];
      });
      const matches = texts.map((it) => expression.exec(dashed(it)));
      expect(ours).toEqual(
        matches.map((match, i) => [match !== null && { ...match.groups }, stars.test(texts[i])]),
      );
    });
    await fc.assert(property);
  });

  test("that would keep a backtracking matcher busy for years is answered", async () => {
    const source = `/${linesOf(30, (i) => `:p${i}-`).replaceAll("\n", "")}x:last`;
    const { ask } = await site(
      { _redirects: `${source} /b` },
      { run_worker_first: [`/${"*-".repeat(40)}x*`] },
    );
    for (const length of [1000, 16_000])
      expect(await ask(`/${"-".repeat(length)}`)).toMatchObject({ status: 404, isTaken: false });
  });
});

test("a name is decoded if it is percent-encoded UTF-8, whatever the other names are", () => {
  const edges = "% a %2f %41 %7F %80 %8f %90 %9F %a0 %bf %c1 %C2 %df %e0 %e1 %ed %ef %f0 %f3 %f4 %f5".split(
    " ",
  );
  const tails = edges.slice(4, 11);
  const longer = (names, pieces) => names.flatMap((name) => ["", ...pieces].map((piece) => name + piece));
  const names = longer(longer(longer(edges.slice(3), edges), tails), ["%7f", "%80"]);
  const decoded = (name) =>
    isUtf8(Buffer.from(unescape(name), "latin1")) && !/%(%|$)/.test(name) ? decodeURIComponent(name) : name;
  expect(names.filter((name) => decodePath(`/%/${name}`) !== `/%/${decoded(name)}`.normalize())).toEqual([]);
});

describe("slow rules", () => {
  test("are refused once they have had their org's share of the thread, until time has made up for it", () => {
    const time = { now: 0, cpu: 0 };
    const shares = new ThreadShares({ now: () => time.now, cpuMs: () => time.cpu });
    const spend = (org, ms, cpuMs = ms) =>
      shares.spend(org, () => Object.assign(time, { now: time.now + ms, cpu: time.cpu + cpuMs }));
    for (let i = 0; i < 2000; i++) spend("busy", 0.4);
    for (let i = 0; i < 10; i++) spend("set-aside", 100, 0.1);
    for (let i = 0; i < 5; i++) spend("slow", 50);
    expect(() => spend("slow", 50)).toThrow("taking too long");
    spend("other", 50);
    time.now += 200;
    spend("slow", 50);
  });

  test("that a visitor's long paths have used up are refused for those alone", async () => {
    const { ask } = await site({ a: "A" }, { run_worker_first: true });
    await ask("/a");
    let ms = performance.now();
    const clocks = [
      vi.spyOn(performance, "now").mockImplementation(() => (ms += 20)),
      vi.spyOn(process, "threadCpuUsage").mockImplementation(() => ({ user: ms * 1000, system: 0 })),
    ];
    const answers = [];
    for (let i = 0; i < 10; i++) answers.push(await ask("/a".repeat(200)));
    const short = await ask("/a");
    for (const clock of clocks) clock.mockRestore();
    expect([answers[0].status, answers[9].status, short.text]).toEqual([404, 429, "A"]);
  });
});

test.each([
  { headers: [{ pattern: "/*", changes: [{ name: "x-a", value: "1\r\nx-b: 2" }] }] },
  { headers: [{ pattern: "/*", changes: [{ name: "transfer-encoding", value: "chunked" }] }] },
  { redirects: [{ source: "/*/*", destination: "/", status: 302 }] },
  { redirects: [{ source: "/", destination: "/\r\n", status: 302 }] },
  { redirects: Array(101).fill({ source: "/*", destination: "/", status: 302 }) },
  { base: "/\ud800" },
])("the server refuses hand-made rules (%#)", async (changed) => {
  const { index, files } = unpackArtifact((await assetsIn(scratch())).bytes);
  const rules = { ...JSON.parse(Buffer.from(files.get(RULES_FILE))), ...changed };
  const bytes = packArtifact(index, new Map(files).set(RULES_FILE, Buffer.from(JSON.stringify(rules))));
  await expect(servedAssets(bytes)).rejects.toThrow(RULES_FILE);
});
