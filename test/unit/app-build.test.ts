import { chmodSync, cpSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { decode, encode } from "dns-packet";
import * as fc from "fast-check";
import { pack } from "tar-stream";
import { describe, expect, test } from "vitest";
import { Names } from "../../bootstrap/bridge/names.ts";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { packTree } from "../../builder/tree.ts";
import { TREE_FILE } from "../../model/app.ts";
import { unpackArtifact } from "../../model/artifact.ts";
import { readTree } from "../../model/tree.ts";
import { scratch } from "../support/cleanup.ts";

const manifest = (keys) => `project = "shop"\n[functions.web]\ncontract = "http-port"\n${keys}\n`;
const APP = { "loams.toml": manifest('entry = "server.js"'), "server.js": "" };
const npm = (fields) => JSON.stringify(fields);

/** Each file's text and each link's target, by path. */
async function contentsOf(tree) {
  const contents = {};
  for await (const entry of readTree(tree)) {
    if (entry.type === "link") contents[entry.path] = `-> ${entry.target}`;
    if (entry.type === "file")
      contents[entry.path + (entry.isExecutable ? "*" : "")] = String(await buffer(entry.content));
  }
  return contents;
}

async function built(folder) {
  const { artifacts, log } = await buildProject(loadProject(folder));
  const { files, index, digest } = unpackArtifact([...artifacts.values()][0]);
  const contents = await contentsOf(files.get(TREE_FILE));
  return { digest, log, start: index.app.start, contents, paths: Object.keys(contents) };
}

describe("an app's build", () => {
  test("has its files as they are, and the same bytes wherever and whenever it is made", async () => {
    const folder = scratch({ ...APP, "views/é ü.html": "<p>", "run.sh": "" });
    chmodSync(join(folder, "run.sh"), 0o700);
    symlinkSync(join(folder, "views"), join(folder, "pages"));
    const first = await built(folder);
    expect(first.contents).toEqual({
      pages: "-> views",
      "run.sh*": "",
      "server.js": "",
      "views/é ü.html": "<p>",
    });

    const copy = scratch({ ...APP, "views/é ü.html": "<p>" });
    cpSync(join(folder, "run.sh"), join(copy, "run.sh"));
    symlinkSync("views", join(copy, "pages"));
    utimesSync(join(copy, "server.js"), 1, 1);
    expect((await built(copy)).digest).toBe(first.digest);
  });

  test("leaves out credentials, a server's data and what .loamsignore lists, however that was saved", async () => {
    const secrets = {
      ".env": "",
      "a/.ENV.local": "",
      ".npmrc": "",
      ".git/config": "",
      "data/admin-token": "",
      "data/loams.sqlite": "",
    };
    const ignores = {
      ".loamsignore": "\uFEFFtest/\r\n# comment\r\n!.env.public\r\n",
      "test/a.js": "",
      ".env.public": "",
    };
    const { paths, log } = await built(scratch({ ...APP, ...secrets, ...ignores }));
    expect(paths).toEqual([".env.public", "server.js"]);
    expect(log).toMatch(
      /^warning: \.env may hold secrets.*\nwarning: a\/\.ENV\.local may.*\nwarning: data is a server's/,
    );
  });

  test("leaves out the packages that only development needs, and names one that is missing", async () => {
    const { paths, log } = await built(
      scratch({
        ...APP,
        "server.js": 'require("misfiled");',
        "package.json": `\uFEFF${npm({ dependencies: { web: "1", absent: "1" }, devDependencies: { lint: "1", misfiled: "1" } })}`,
        "node_modules/web/package.json": npm({
          dependencies: { shared: "1" },
          peerDependencies: { lint: "1" },
          peerDependenciesMeta: { lint: {} },
        }),
        "node_modules/lint/package.json": npm({ dependencies: { shared: "1", rules: "1" } }),
        ...Object.fromEntries(
          ["shared", "rules", "misfiled", ".generated"].map((it) => [`node_modules/${it}/index.js`, ""]),
        ),
      }),
    );
    expect(paths.flatMap((it) => it.split("/")[1] ?? [])).toEqual([
      ".generated",
      "misfiled",
      "shared",
      "web",
    ]);
    expect(log).toContain("needs absent, which is not installed");
  });

  test("in a monorepo brings hoisted and linked packages in their places, and nothing else", async () => {
    const top = scratch({
      "apps/api/loams.toml": APP["loams.toml"],
      "apps/api/server.js": 'import "@shop/lib";',
      "apps/other/secret.txt": "",
      "packages/lib/package.json": npm({ dependencies: { hoisted: "1", "..": "1" } }),
      "packages/lib/.env": "",
      "node_modules/@shop/.keep": "",
      "node_modules/hoisted/index.js": "",
      "node_modules/unused/index.js": "",
    });
    symlinkSync("../../packages/lib", join(top, "node_modules/@shop/lib"));
    const { paths, contents, start } = await built(join(top, "apps/api"));
    expect(paths).toEqual([
      "apps/api/server.js",
      "node_modules/@shop/lib",
      "node_modules/hoisted/index.js",
      "packages/lib/package.json",
    ]);
    expect([contents["node_modules/@shop/lib"], start.cwd, start.entry]).toEqual([
      "-> ../../packages/lib",
      "apps/api",
      "server.js",
    ]);
  });

  test.each([
    ["export const here = __dirname;", /^src\/lib\/a\.ts: warning: asks for its own folder/],
    [
      "@Injectable()\nexport class A {}",
      /src\/lib\/a\.ts: error: its decorators need emitDecoratorMetadata; compile/,
    ],
  ])("says when TypeScript such as %j would not run as tsc compiles it", async (source, message) => {
    const folder = scratch({
      "loams.toml": manifest('entry = "src/main.ts"'),
      "tsconfig.json":
        '{ "compilerOptions": { "experimentalDecorators": true, "emitDecoratorMetadata": true } }',
      "src/main.ts": 'import "./lib/a";',
      "src/lib/a.ts": source,
    });
    expect(await built(folder).then((it) => it.log, String)).toMatch(message);
  });

  test("does not follow a link out of the app", async () => {
    const folder = scratch(APP);
    symlinkSync(scratch({ key: "secret" }), join(folder, "keys"));
    const { paths, log } = await built(folder);
    expect([paths, log]).toEqual([
      ["keys", "server.js"],
      expect.stringContaining("keys is a link out of the app"),
    ]);
  });

  test.each([
    [manifest(""), "functions.web.entry: is required, unless there is a command or an image"],
    [manifest('entry = "server.js"\ncommand = ["a"]'), "functions.web.command: can't stand beside entry"],
    [manifest('command = "python3 app.py"'), "functions.web.command: must be a list of words"],
    [
      manifest('image = "registry.example/app:latest"'),
      "functions.web.image: must name an image by its digest",
    ],
    [manifest('command = ["a"]\ndir = "gone"'), 'functions.web.dir: there is no folder "gone"'],
    [
      'project = "shop"\n[functions.web]\ncommand = ["a"]',
      'functions.web.command: needs contract = "http-port"',
    ],
  ])("is refused for %j", (text, message) => {
    expect(() => loadProject(scratch({ ...APP, "loams.toml": text }))).toThrow(message);
  });
});

describe("a tree", () => {
  async function byHand(headers) {
    const tar = pack();
    for (const header of [{ name: "app/", type: "directory" }, ...headers]) tar.entry(header, "");
    tar.finalize();
    return gzipSync(await buffer(tar));
  }

  test("gives back any files that were packed", async () => {
    const name = fc
      .string({ unit: "grapheme", minLength: 1, maxLength: 40 })
      .filter((it) => !/^\.\.?$|[/\0]/.test(it));
    const files = fc.dictionary(
      fc.tuple(name, name).map((it) => it.join("/")),
      fc.string({ maxLength: 600 }),
      { maxKeys: 5, noNullPrototype: true },
    );
    await fc.assert(
      fc.asyncProperty(files, async (given) => {
        const items = Object.entries(given).map(([path, text]) => [
          path,
          { type: "file", from: Buffer.from(text) },
        ]);
        expect(await contentsOf(await packTree(new Map(items)))).toEqual(given);
      }),
      { numRuns: 50 },
    );
  });

  test("made by hand yields nothing outside its root, beneath a link, or twice", async () => {
    const name = fc
      .array(fc.constantFrom("a", "b", "..", ".", ""), { minLength: 1, maxLength: 3 })
      .map((it) => `app/${it.join("/")}`);
    const header = fc.record({
      name: fc.oneof(
        { weight: 9, arbitrary: name },
        { weight: 1, arbitrary: fc.constantFrom("/etc/a", "b") },
      ),
      type: fc.constantFrom("file", "directory", "symlink", "link", "fifo"),
      linkname: fc.constant("/etc"),
    });
    await fc.assert(
      fc.asyncProperty(fc.array(header, { maxLength: 4 }), async (headers) => {
        const [folders, all] = [new Set(["."]), new Set()];
        try {
          for await (const { path, type } of readTree(await byHand(headers))) {
            expect(path).toMatch(/^[ab](\/[ab])*$/);
            expect([folders.has(join(path, "..")), all.has(path)]).toEqual([true, false]);
            all.add(path);
            if (type === "folder") folders.add(path);
          }
        } catch (error) {
          if (error.code !== "VALIDATION_ERROR") throw error;
        }
      }),
    );
    const through = [{ name: "app/a", type: "symlink", linkname: "/etc" }, { name: "app/a/b" }];
    await expect(contentsOf(await byHand(through))).rejects.toThrow('"a/b" is out of place');
  });

  test("that is cut short, or is mostly padding, is refused", async () => {
    const tree = await packTree(new Map([["a", { type: "file", from: Buffer.alloc(100_000) }]]));
    await expect(contentsOf(tree.subarray(0, -20))).rejects.toThrow("unexpected end of file");
    await expect(contentsOf(gzipSync(Buffer.alloc(8 << 20)))).rejects.toThrow("it holds more than its files");
  });
});

describe("a sandbox's DNS", () => {
  const ask = (names, name, type = "A") =>
    decode(names.answer(encode({ id: 7, questions: [{ name, type }] })));

  test("gives each allowed name an address that leads back to it, and knows no other name", async () => {
    const names = new Names(["db.test:5432", "*.cdn.test"], () => {});
    const label = fc.stringMatching(/^[a-zA-Z0-9]{1,10}$/);
    await fc.assert(
      fc.property(label, (it) => {
        expect(names.nameAt(ask(names, `${it}.cdn.test`).answers[0].data)).toBe(
          `${it.toLowerCase()}.cdn.test`,
        );
        expect(ask(names, `${it}.db.test`)).toMatchObject({ id: 7, rcode: "NXDOMAIN", answers: [] });
      }),
    );
    expect(ask(names, "DB.test").answers).toMatchObject([{ data: ask(names, "db.test").answers[0].data }]);
    expect(ask(names, "db.test", "AAAA")).toMatchObject({ rcode: "NOERROR", answers: [] });
  });
});
