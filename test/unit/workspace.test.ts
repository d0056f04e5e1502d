import * as fc from "fast-check";
import { stringify } from "smol-toml";
import { describe, expect, onTestFinished, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { merge } from "../../cli/workspace/merge.ts";
import { gatherSources } from "../../cli/workspace/sources.ts";
import { EMPTY, filesOf, revisionOf, textsOf, withChanges } from "../../control/workspace/files.ts";
import { planOf } from "../../control/workspace/plan.ts";
import { settled } from "../../control/workspace/settle.ts";
import { sha256 } from "../../model/digest.ts";
import { LIMITS } from "../../model/limits.ts";
import { plainText, WorkspacePatch, WorkspacePath } from "../../model/workspace.ts";
import { buildIntake } from "../../server/builds.ts";
import { openStore } from "../../store/store.ts";
import { scratch } from "../support/cleanup.ts";
import { lacks } from "../support/machine.ts";
import { POSTGRES, postgresServer } from "../support/postgres.ts";

const SEEDED = { seed: 14, numRuns: 300 };
const STAMP = { at: "now", by: "someone" };

function edited(workspace, contents) {
  const digests = new Map(filesOf(workspace).map(({ path, digest }) => [path, digest]));
  const changes = Object.entries(contents).map(([path, content]) => ({
    path,
    content,
    replaces: digests.get(path) ?? null,
  }));
  return withChanges(workspace, changes, STAMP);
}

describe("a merge", () => {
  const text = fc
    .array(fc.constantFrom("a\n", "b\n", "c\n", "\n", "d"), { maxLength: 8 })
    .map((it) => it.join(""));
  const file = fc.option(text);
  const texts = fc.record({ local: file, base: file, remote: file }).filter((it) => it.base !== it.remote);

  test("gives an untouched file the console's text, and never deletes a changed one", async () => {
    const property = fc.property(texts, ({ local, base, remote }) => {
      expect(merge({ local: base, base, remote }).text).toBe(remote);
      expect(merge({ local: base, base, remote, pulled: remote }).text).toBe(remote);
      if (local !== base) expect(merge({ local, base, remote: null }).text).toBe(local);
    });
    await fc.assert(property, SEEDED);
  });

  test("changes nothing when it is made again", async () => {
    const property = fc.property(texts, (given) => {
      const { outcome, text } = merge(given);
      const again = merge({ ...given, local: text, pulled: given.remote });
      expect(again).toEqual({ outcome: outcome === "conflict" ? "unresolved" : "unchanged", text });
    });
    await fc.assert(property, SEEDED);
  });

  test("keeps each side's new lines and the file's style, and is made anew if it was thrown away", async () => {
    const changes = fc.array(fc.constantFrom("keep", "keep", "keep", "drop", "change", "add"), {
      minLength: 8,
      maxLength: 8,
    });
    const textBy = (side, all) =>
      all
        .map(
          (it, i) => ({ keep: `${i}\n`, drop: "", change: `${side}${i}\n`, add: `${i}\n${side}${i}\n` })[it],
        )
        .join("");
    const base = textBy("", Array(8).fill("keep"));
    const property = fc.property(changes, changes, fc.boolean(), (mine, theirs, isWindows) => {
      const styled = (it) => (isWindows ? `\uFEFF${it.replaceAll("\n", "\r\n")}` : it);
      const [local, remote] = [styled(textBy("mine", mine)), textBy("theirs", theirs)];
      const merged = merge({ local, base, remote });
      expect(merged.text).toBe(styled(plainText(merged.text)));
      for (const line of `${local}${remote}`.match(/(?:mine|theirs)\d/g) ?? [])
        expect(merged.text).toContain(line);
      const isApart = mine.every(
        (it, i) =>
          it === "keep" || theirs.slice(Math.max(i - 1, 0), i + 2).every((other) => other === "keep"),
      );
      if (isApart) expect(merged.outcome).not.toBe("conflict");
      if (isApart) expect(merge({ local, base, remote, pulled: remote })).toEqual(merged);
    });
    await fc.assert(property, SEEDED);
  });
});

describe("a workspace", () => {
  test("takes a change only from someone who has seen all that it replaces", async () => {
    const path = fc.constantFrom("a.ts", "b.ts", "c/d.ts");
    const content = fc.constantFrom("", "x", "y");
    const step = fc.record({
      kind: fc.constantFrom("edit", "edit", "deploy"),
      age: fc.nat(2),
      files: fc.uniqueArray(fc.record({ path, content: fc.option(content) }), { selector: (it) => it.path }),
    });
    const property = fc.property(fc.array(step), (steps) => {
      const history = [EMPTY];
      let [base, shown] = [new Map(), new Map()];
      for (const { kind, age, files } of steps) {
        const [present, seen = EMPTY] = [history[0], history[age]];
        const had = textsOf(seen);
        const written = files.filter((it) => it.content !== null);
        const changes = files.map((it) => ({
          ...it,
          replaces: had.has(it.path) ? sha256(had.get(it.path)) : null,
        }));
        const origin = { sources: { files: written, inputs: {} }, workspace_revision: revisionOf(seen) };
        const act = () =>
          kind === "edit" ? withChanges(present, changes, STAMP) : settled(present, {}, origin, "deploy");
        const differ = (a, b, paths = [...a.keys(), ...b.keys()]) =>
          paths.filter((it) => a.get(it) !== b.get(it));
        const hasMissed =
          differ(had, shown).length + differ(textsOf({ ...seen, edits: [] }), base).length > 0;
        const isStale =
          kind === "edit"
            ? differ(
                had,
                shown,
                files.map((it) => it.path),
              ).length > 0
            : hasMissed && differ(base, shown).length > 0;
        if (isStale) {
          expect(act).toThrow(expect.objectContaining({ code: "CONFLICT" }));
          continue;
        }
        history.unshift(act());
        const left =
          kind === "edit" ? [...shown].filter(([it]) => !files.some(({ path }) => path === it)) : [];
        shown = new Map([...left, ...written.map((it) => [it.path, it.content])]);
        if (kind === "deploy") base = shown;
        expect(textsOf(history[0])).toEqual(shown);
        expect(new Set(history[0].edits.map((it) => it.path))).toEqual(new Set(differ(base, shown)));
      }
    });
    await fc.assert(property, SEEDED);
  });

  test("takes no Wrangler config that would run a command on the machine of whoever pulls it", () => {
    const takes = (content) =>
      WorkspacePatch.safeParse({ files: [{ path: "notes.txt", content, replaces: null }] }).success;
    const commanding = [
      '\uFEFF// A config\n{ "build": { "command": "make" }, }',
      '{ "env": { "production": { "build": { "c\\u006fmmand": "make" } } } }',
    ];
    const harmless = [
      '{ "build": { "cwd": "a" } }',
      'export default { "build": { "command": "make" } };',
      null,
    ];
    expect([commanding.filter(takes), harmless.filter(takes)]).toEqual([[], harmless]);
  });

  test("holds only sources, which fit any colleague's folder, and only so many", () => {
    const refused = [
      ...[
        "../a.ts",
        "/a.ts",
        "a\\b.ts",
        "C:/a.ts",
        ".env",
        "src/.hidden/a.ts",
        "\u200C.git/a.ts",
        "run.sh",
        "Makefile",
      ],
      ...["Node_Modules/a/index.js", "package.json", "sub/PACKAGE.json", "wrangler.jsonc", "other.toml"],
    ];
    expect(refused.filter((path) => WorkspacePath.safeParse(path).success)).toEqual([]);
    const workspace = edited(
      { ...EMPTY, base: [{ path: "src/é.ts", content: "" }] },
      { "src/é.ts": null, "b.ts": "" },
    );
    for (const path of ["src/É.ts", "src/e\u0301.ts", "SRC/a.ts", "b.ts/c.ts"])
      expect(() => edited(workspace, { [path]: "" })).toThrow("clashes");
    expect(textsOf(edited(EMPTY, { "a.ts": "\uFEFFa\r\nb" })).get("a.ts")).toBe("a\nb");
    expect(() => edited(workspace, { "c.ts": "é".repeat(LIMITS.sourceBytes / 2 + 1) })).toThrow("4 MiB");
    const many = Array.from({ length: LIMITS.sourceFiles }, (_, i) => [`${i}.ts`, ""]);
    expect(() => edited(workspace, Object.fromEntries(many))).toThrow("at most 1000");
  });

  for (const isPostgres of [false, true]) {
    test.skipIf(isPostgres && lacks(POSTGRES))(
      `is its org's alone, and goes with its project, on ${isPostgres ? "PostgreSQL" : "SQLite"}`,
      async () => {
        const settings = {
          data: scratch(),
          database: isPostgres ? await (await postgresServer()).fresh() : undefined,
        };
        const store = await openStore(settings, console);
        onTestFinished(store.close);
        const owner = { org: "acme", project: "shop" };
        await store.orgs.create("acme");
        await store.projects.claim("acme", "shop");
        await store.orgs.create("rival");
        const workspace = edited(EMPTY, { "a.ts": "\0" });
        for (const it of [EMPTY, workspace]) await store.workspaces.put(owner, it);
        for (const it of [EMPTY, undefined]) await store.workspaces.put({ ...owner, org: "rival" }, it);
        expect(await store.workspaces.find(owner)).toEqual(workspace);
        expect(await store.workspaces.find({ ...owner, org: "rival" })).toBeUndefined();

        const intake = buildIntake(store, () => {});
        await expect(intake.run(owner, { files: [] }, AbortSignal.abort())).rejects.toThrow("has gone");
        const orphaned = buildIntake(store, () => void store.projects.delete("shop"));
        await expect(orphaned.run(owner, { files: [] }, new AbortController().signal)).rejects.toThrow(
          "deleted",
        );
        expect(await store.workspaces.find(owner)).toBeUndefined();
      },
    );
  }
});

describe("a build of a workspace", async () => {
  const typed = (name) => ({ contract: "typed", entry: `${name}.ts` });
  const functions = {
    a: { ...typed("a"), collections: { notes: "write" } },
    b: typed("b"),
    app: { entry: "app.ts" },
  };
  const tick = { function: "b", cron: "0 0 * * *", input: { n: 1 } };
  const manifest = {
    project: "shop",
    functions,
    collections: { notes: { schema: "./note.json" } },
    schedules: { tick },
  };
  const toml = (changes) => ({ "loams.toml": stringify({ ...manifest, ...changes }) });
  const project = loadProject(
    scratch({
      ...toml(),
      "a.ts": "export default () => 1;",
      "note.json": '{ "type": "object" }',
      ".private.json": "2",
      "b.ts": 'import n from "./.private.json"; export default () => n;',
      "app.ts": "export default { fetch: () => new Response() };",
    }),
  );
  const build = await buildProject(project);
  const { snapshot } = build;
  const { sources } = gatherSources(project, build, Date.now());
  const deployed = settled(undefined, snapshot, { sources }, "deploy");
  const rebuilt = (workspace, gone = []) => {
    const { log, order } = planOf("shop", workspace, new Set(gone), "deploy");
    return order
      ? Object.keys(functions).filter((name) => !order.kept.some((it) => it.name === name))
      : log[0];
  };
  const overriding = (name) =>
    toml({ environments: { production: { functions: { [name]: { vars: { A: "" } } } } } });

  test.each([
    ["a file that nothing imports", { "other.ts": "" }, []],
    ["the order of tables", toml({ functions: Object.fromEntries(Object.entries(functions).reverse()) }), []],
    ["a schedule's time", toml({ schedules: { tick: { ...tick, cron: "1 1 * * *" } } }), []],
    ["a schedule's input", toml({ schedules: { tick: { ...tick, input: {} } } }), ["b"]],
    ["a source", { "b.ts": "" }, ["b"]],
    ["a collection's schema", { "note.json": "{}" }, ["a"]],
    ["a table", toml({ functions: { ...functions, a: typed("a") } }), ["a"]],
    ["an override", overriding("b"), ["b"]],
    ["tsconfig.json", { "tsconfig.json": "{}" }, ["a", "b"]],
    ["an override of a fetch function", overriding("app"), expect.stringContaining("it has changed")],
    ["the manifest's being there", { "loams.toml": null }, "There is no loams.toml"],
  ])("after a change to %s", (_what, contents, expected) => {
    expect(rebuilt(edited(deployed, contents))).toEqual(expected);
  });

  test("needs each kept artifact, and no hidden file is sent for it", () => {
    const [a, , app] = snapshot.functions.map((fn) => fn.version);
    expect([rebuilt(deployed, [a]), rebuilt(deployed, [app])]).toEqual([
      ["a"],
      expect.stringContaining("is gone"),
    ]);
    expect(sources.files.map(({ path }) => path)).toEqual(["loams.toml", "a.ts", "b.ts", "note.json"]);
  });

  test("trusts no build during which the files were written", () => {
    expect(gatherSources(project, build, 0).sources.inputs).toEqual({});
  });

  test("does not undo a deploy from the folder that has left the files as they were", () => {
    const { kept } = planOf("shop", deployed, new Set(), "deploy").order;
    const origin = { revision: revisionOf(deployed), kept, inputs: {} };
    expect(settled(deployed, snapshot, origin, "deploy")).toEqual(deployed);
    const newer = snapshot.functions.map((fn) => (fn.typed ? fn : { ...fn, version: sha256("newer") }));
    const overtaken = settled(deployed, { ...snapshot, functions: newer }, { sources }, "deploy");
    expect(() => settled(overtaken, snapshot, origin, "deploy")).toThrow('"app" was built anew');
  });
});
