import * as fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { endpointTrigger } from "../../gateway/typed/endpoint-trigger.ts";
import { Fields, inputOf } from "../../gateway/typed/http-input.ts";
import { weightOf } from "../../model/json.ts";

const properties = {
  n: { type: "integer" },
  x: { $ref: "#/$defs/x" },
  b: { type: "boolean" },
  s: { type: "string" },
  ns: { type: "array", items: { type: "number" } },
  priority: { type: "integer" },
  "x-lang": { type: "string" },
  "x-api-key": {},
  "x-loams-caller": {},
};
const fields = new Fields({ properties, $defs: { x: { anyOf: [{ type: "number" }, { type: "null" }] } } });

function input({ path = {}, query = "", headers = {}, body }, mapping) {
  const sources = { path: new Map(Object.entries(path)), query: new URLSearchParams(query), headers, body };
  return inputOf({ input: mapping }, fields, sources, new Set(["x-api-key", "authorization"]));
}

test("whatever fits the schema comes back the same from a query string", async () => {
  const number = fc.double({ noNaN: true, min: -1e15, max: 1e15 }).map((n) => n + 0);
  const values = fc.record(
    {
      n: fc.maxSafeInteger(),
      x: fc.option(number),
      b: fc.boolean(),
      s: fc.oneof(fc.string({ unit: "grapheme" }), fc.constantFrom("7", "true", "null")),
      ns: fc.array(number, { minLength: 1 }),
    },
    { requiredKeys: [] },
  );
  const property = fc.property(values, (value) => {
    const pairs = Object.entries(value).flatMap(([name, it]) =>
      [it].flat().map((one) => [name, String(one)]),
    );
    expect(input({ query: String(new URLSearchParams(pairs)) })).toEqual({ ...value });
  });
  await fc.assert(property, { seed: 7, numRuns: 500 });
});

test.each(["", " 1", "0x10", "1e999", "Infinity", "9007199254740993", "1,5"])(
  "%j stays text, for the schema to refuse",
  (n) => {
    expect(input({ path: { n } })).toEqual({ n });
  },
);

test("the path beats the body, which beats the query, and a body is never coerced", () => {
  expect(
    input({ path: { n: "1" }, body: { n: 2, b: "true" }, query: "n=3&b=false&other=1&other=2" }),
  ).toEqual({ n: 1, b: "true", other: ["1", "2"] });
});

test("only headers that the schema names with a dash are merged, and never a credential", () => {
  const headers = {
    "x-lang": "de",
    priority: "u=1",
    "x-other": "1",
    "x-api-key": "k",
    "x-loams-caller": "me",
    authorization: "a",
  };
  expect(input({ headers })).toEqual({ "x-lang": "de" });
  expect(
    input({ headers }, { a: "headers.X-Other", b: "headers.authorization", c: "headers.constructor" }),
  ).toEqual({ a: "1" });
});

test("a body weighs by its values, whatever its strings hold", () => {
  const weight = (value) => weightOf(Buffer.from(JSON.stringify(value)), "The body");
  expect(weight(['\\",[{', "\\", [1, 2]])).toBe(weight([0, 0, [1, 2]]));
  expect(weight(Array(1000).fill({}))).toBeGreaterThan(100_000);
});

test("a client that does not read its answer is cut off after a minute", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const at = { site: {}, prefix: "/http/p/e", endpoint: { kind: "http", auth: [] } };
  const routes = { endpointAt: () => at, isHosted: () => false };
  const outlet = { watch() {}, head() {}, write() {}, end: vi.fn(), abort: vi.fn() };
  const trigger = endpointTrigger({ routes, orgOf: () => ({ suspended: true }) });
  trigger({ method: "GET", target: at.prefix, headers: {} }, outlet);
  await vi.advanceTimersByTimeAsync(59_000);
  expect([outlet.end.mock.calls.length, outlet.abort.mock.calls.length]).toEqual([1, 0]);
  await vi.advanceTimersByTimeAsync(1000);
  expect(outlet.abort).toHaveBeenCalledOnce();
});

test("a mapping takes only what it names, and nothing from a prototype", () => {
  const mapping = { n: "query.page", s: "body.user.name", all: "body", none: "body.constructor" };
  const body = { user: { name: "Ada" } };
  expect(input({ query: "page=2&x=1", body }, mapping)).toEqual({ n: 2, s: "Ada", all: body });
  expect(JSON.stringify(input({ query: "__proto__=1" }))).toBe('{"__proto__":"1"}');
});
