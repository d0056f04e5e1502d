import { describe, expect, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { BUNDLE, unpackArtifact } from "../../model/artifact.ts";
import { parseAs } from "../../model/problems.ts";
import { Snapshot } from "../../model/snapshot.ts";
import { linearPattern, nativePattern } from "../../model/typed/patterns.ts";
import { TYPED_HEADER } from "../../model/typed/protocol.ts";
import { write } from "../support/cleanup.ts";
import { ROOT } from "../support/machine.ts";
import { posting, typedProject } from "../support/typed.ts";

const ID = { type: "object", properties: { id: { type: "string", pattern: "^T-\\d+$" } }, required: ["id"] };
const ZOD = `import { typed } from "loams-functions/sdk";
import * as z from "zod";
if (!process.env.KEY) throw new Error("There is no key");
const input = z.object({ n: z.number().refine((n) => n !== 13, "is unlucky"), tag: z.string().default("x") });
export default typed({ input, output: z.object({ at: z.date() }) }, () => ({ at: new Date() }));`;

const build = async (...given) => buildProject(loadProject(typedProject("p", ...given)));
const calling = (body) => ({ source: `export default async (ctx, input) => { ${body} };` });
const settingsOf = ({ snapshot }, name) =>
  snapshot.functions.find((fn) => fn.name === name).environments.development;

describe("calls", () => {
  test("are found by parsing, in shared code only as far as it is used", async () => {
    const shared = `export const toB = ({ functions }) => functions.call(\`b\`);
      export const toA = (ctx) => ctx.functions.call("a");`;
    const source = `import { toB } from "./shared.ts";
      // ctx.functions.call("comment")
      export default async (c) => [await toB(c), await c?.functions["call"]<string>("c"), 'ctx.functions.call("text")'];`;
    const built = await build({ a: { source }, b: {}, c: {} }, {}, { "src/shared.ts": shared });
    expect([settingsOf(built, "a").calls, settingsOf(built, "b").calls]).toEqual([["b", "c"], []]);
  });

  test.each([
    [
      "a computed name",
      { a: calling("ctx.functions.call(input.name)") },
      /src\/a\.ts:1:\d+: error: the function to call is computed/,
    ],
    ["a template", { a: calling("ctx.functions.call(`b${input}`)") }, "is computed"],
    [
      "an alias",
      { a: calling('const { call } = ctx.functions; call("b")'), b: {} },
      "can't tell what is called",
    ],
    [
      "a missing target",
      { a: calling('ctx.functions.call("reed")'), read: {} },
      'functions.a: calls reed: unknown function; did you mean "read"?',
    ],
    [
      "a fetch function",
      { a: calling('ctx.functions.call("b")'), b: { contract: "fetch" } },
      "b is not a typed function",
    ],
    ["itself", { a: calling('ctx.functions.call("a")') }, "in a cycle: a → a"],
    [
      "a cycle",
      {
        a: calling('ctx.functions.call("b")'),
        b: calling('ctx.functions.call("c")'),
        c: calling('ctx.functions.call("b")'),
      },
      "in a cycle: b → c → b",
    ],
  ])("fail the build with %s", async (_, functions, message) => {
    await expect(build(functions)).rejects.toThrow(message);
  });

  test.each([
    "export default ({ functions: { call } }) => call('b');",
    "export default async function run({ functions: f }) { return f.call('b'); }",
    "const run = (c) => { const f = c.functions; return f.call('b'); }; export default run;",
    "export default (c) => { const { functions: f } = c; return f.call('b'); };",
    "export default ({ functions }) => functions.call.bind(null)('b');",
    "import { typed } from 'loams-functions/sdk'; export default typed({}, (c) => [c.functions][0].call('b'));",
  ])("under another name fail the build: %s", async (source) => {
    await expect(build({ a: { source }, b: {} })).rejects.toThrow("can't tell what is called");
  });

  test("are not looked for in what only has the same name", async () => {
    const source =
      "const count = (c) => c.functions.length; export default (c, context) => count(context) + context.functions;";
    expect(settingsOf(await build({ a: { source } }), "a").calls).toEqual([]);
  });

  test("are checked again in a snapshot, whoever made that", async () => {
    const built = await build({ a: calling('ctx.functions.call("b")'), b: {} });
    settingsOf(built, "b").calls = ["a"];
    expect(() => parseAs(Snapshot, built.snapshot, "")).toThrow("in a cycle: a → b → a");
  });
});

describe("a schema's file", () => {
  const withText = (text) => {
    const folder = typedProject("p", { a: { input: ID } });
    write(folder, { "a.in.json": text });
    return buildProject(loadProject(folder));
  };

  test("builds to the same bytes with a BOM, CRLF and comments, in any folder, and names no path", async () => {
    const text = JSON.stringify(ID, null, 2);
    const [clean, saved] = await Promise.all([
      withText(text),
      withText(`\ufeff// ids\n${text.replace("]", ",]")}`.replaceAll("\n", "\r\n")),
    ]);
    expect(saved.snapshot).toEqual(clean.snapshot);
    const [bytes] = clean.artifacts.values();
    expect(Buffer.from(bytes).toString()).not.toMatch(new RegExp(`${ROOT}|\\.\\./\\.\\./`));
  });

  test("brings the engine for patterns only if it has one", async () => {
    const sizeOf = ({ artifacts }) =>
      unpackArtifact([...artifacts.values()][0]).files.get(BUNDLE.workerd).length;
    expect(sizeOf(await withText('{"type":"object"}'))).toBeLessThan(15_000);
  });

  test.each([
    ['{\n"type" "object"}', "a.in.json:2: is not JSON: colon expected"],
    [Buffer.from("\ufeff{}", "utf16le"), "save it as UTF-8"],
    ['{"type":"objet"}', "is no JSON Schema: type: must be one of"],
    ['{"$ref":"https://example.com/x.json"}', "a $ref must point into the same file"],
    ['{"pattern":"("}', "Invalid regular expression"],
    ['{"$schema":"http://json-schema.org/draft-04/schema#"}', "must be one of the drafts"],
    [`${'{"not":'.repeat(70)}{}${"}".repeat(70)}`, "nested more than 64 deep"],
    ["[".repeat(500_000), "nested more than 64 deep"],
  ])("that is wrong says how (%#)", async (text, message) => {
    await expect(withText(text)).rejects.toThrow(message);
  });

  test("takes decimal multiples, loosely escaped patterns and any names of properties", async () => {
    const properties = {
      price: { multipleOf: 0.01 },
      dozens: { multipleOf: 12 },
      phone: { pattern: "^\\d{3}\\-\\d$" },
      set: { uniqueItems: true },
      "a/b": { type: "string" },
    };
    const [bytes] = (await withText(JSON.stringify({ properties }))).artifacts.values();
    const code = Buffer.from(unpackArtifact(bytes).files.get(BUNDLE.node)).toString("base64");
    const { default: app } = await import(`data:text/javascript;base64,${code}`);
    const problemsWith = async (input) => {
      const body = JSON.stringify({ caller: {}, input });
      const request = new Request("http://a", { method: "POST", headers: { [TYPED_HEADER]: "1" }, body });
      return (await (await app.fetch(request, {})).json()).message;
    };
    for (const price of [0, 0.07, -19.99, 123456789.01])
      expect(await problemsWith({ price })).toBeUndefined();
    const set = [{ valueOf: 1 }, { valueOf: 2 }, [], {}];
    expect(await problemsWith({ dozens: 24, phone: "555-1", set })).toBeUndefined();
    const twice = [{ constructor: {} }, { constructor: {} }];
    expect(await problemsWith({ price: 0.075, dozens: 25, phone: "5551", set: twice, "a/b": 1 })).toMatch(
      /price: must be multiple of 0.01; dozens: .*; phone: .*; set: .*; a\/b: must be string/,
    );
  });

  test("has patterns that mean what JavaScript's do", () => {
    const texts = Array.from({ length: 0x3100 }, (_, code) => String.fromCharCode(code));
    texts.push("\ufeff", "\uff00", "😀");
    const sources = String.raw`^\s$ ^\S$ ^[^\s@]$ ^[^\S\n]$ ^.$ ^[.]$ ^[\w-.]$ ^[\s-.]$ ^[\_\-]$ ^\ud83d\ude00$`;
    for (const source of sources.split(" ")) {
      const [linear, native] = [linearPattern(source), nativePattern(source)];
      expect([source, texts.filter((it) => linear.test(it) !== native.test(it))]).toEqual([source, []]);
    }
    expect(linearPattern("(?<a>.)\\k<a>")).toBeUndefined();
  });

  test("warns of a misspelt keyword, and of a pattern that needs backtracking", async () => {
    const { log } = await withText(
      '{"$schema":"http://json-schema.org/draft-07/schema#","requried":[],"pattern":"(?=a)"}',
    );
    expect(log).toMatch('a.in.json: warning: unknown keyword: "requried"');
    expect(log).toMatch("needs backtracking");
  });
});

describe("zod schemas", () => {
  const fn = { source: ZOD, secrets: ["KEY"] };

  test("become JSON Schema, though the module wants a secret as it loads", async () => {
    const { input, output } = (await build({ a: fn })).snapshot.functions[0].typed;
    expect(input).toMatchObject({
      required: ["n"],
      properties: { n: { type: "number" }, tag: { default: "x" } },
    });
    expect(output.required).toEqual(["at"]);
  });

  test("check a schedule's input with their refinements", async () => {
    const schedules = { job: { function: "a", cron: "@daily", input: { n: 13 } } };
    await expect(build({ a: fn }, { schedules })).rejects.toThrow(
      "schedules.job.input: a refuses it: n: is unlucky",
    );
  });

  test("can't stand beside a file, and a module that throws says so", async () => {
    await expect(build({ a: { ...fn, input: ID } })).rejects.toThrow("the code has an input schema too");
    await expect(build({ a: { source: ZOD } })).rejects.toThrow(
      "could not be read from the module: Error: There is no key",
    );
  });
});

const route = (more) => ({
  endpoints: { e: { kind: "http", routes: [{ method: "GET", path: "/x", function: "a", ...more }] } },
});
const schedule = (more) => ({ schedules: { job: { function: "a", cron: "@daily", ...more } } });
const auth = (policy) => ({ endpoints: { e: posting(["a"], [policy]) } });

test.each([
  [{ a: { public: true } }, {}, "functions.a.public: a typed function is reached only through its endpoints"],
  [{ a: { subscriptions: [{ topic: "t" }] } }, {}, "takes no events"],
  [{ a: { contract: "fetch", permissions: ["x"] } }, {}, 'functions.a.permissions: needs contract = "typed"'],
  [
    { a: { collections: { ticket: "read" } } },
    { collections: { tickets: { schema: ID } } },
    'did you mean "tickets"?',
  ],
  [
    { a: {} },
    { collections: { c: { schema: ID, indexes: [["ids"]] } } },
    'collections.c.indexes[0]: ids: unknown field; did you mean "id"?',
  ],
  [
    { a: { secrets: ["DB"] } },
    { queries: { q: { database: "DB", sql: "select 1" } } },
    "no function may read it",
  ],
  [{ a: {} }, { endpoints: { e: { kind: "rest" } } }, 'must have the kind "http" or "mcp"'],
  [{ a: {} }, { endpoints: { e: { kind: "mcp", tools: ["b"] } } }, "endpoints.e.tools: b: unknown function"],
  [
    { a: { input: { type: "string" } } },
    { endpoints: { e: { kind: "mcp", tools: ["a"] } } },
    "does not take an object",
  ],
  [{ a: {} }, { endpoints: { e: posting(["a", "a"]) } }, "POST /a is listed twice"],
  [{ a: {} }, route({ path: "tickets/{id}" }), 'must be a path such as "/tickets/:id"'],
  [{ a: {} }, route({ input: { id: "path.id" } }), "input.id: /x has no such parameter"],
  [{ a: {} }, route({ method: "HEAD" }), 'method: must be "GET" or'],
  [
    { a: {} },
    auth({ type: "api_key", secrets: "K" }),
    'auth[0].secrets: unknown key; did you mean "secret"?',
  ],
  [{ a: {} }, auth({ type: "jwt", issuer: "i" }), "auth[0].jwks_url"],
  [{ a: {} }, schedule({ timezone: "Berlin" }), "must be an IANA time zone"],
  [{ a: { permissions: ["x:read"] } }, schedule({ permissions: ["y:*"] }), "lacks x:read, which a needs"],
  [
    { a: { input: ID } },
    schedule({ input: { id: "7" } }),
    "schedules.job.input: a refuses it: id: must match pattern",
  ],
  [{ a: { contract: "fetch" } }, schedule({}), "has no scheduled()"],
])("a mistake in the manifest is named (%#)", async (functions, rest, message) => {
  await expect(build(functions, rest)).rejects.toThrow(message);
});

test("methods and zones are read in any case", async () => {
  const { snapshot } = await build(
    { a: {} },
    { ...route({ method: "get" }), ...schedule({ timezone: "europe/berlin" }) },
  );
  expect(snapshot.endpoints.e.routes[0].method).toBe("GET");
});
