/** Each router is held to a model that splits the URL and compares the parts. */
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { hostnameOf } from "../../gateway/http/request.ts";
import { Routes } from "../../gateway/routes.ts";
import { HttpBinding } from "../../gateway/typed/http-binding.ts";
import { endpointsOf, siteOf } from "../../model/site.ts";
import { byteDamage, damaged, oddName } from "./damage.ts";
import { forAll, outcomeOf } from "./property.ts";

const PATHS = ["/", "/tickets", "/tickets/:id", "/tickets/new", "/:constructor/:__proto__/notes"];

const SITE = siteOf(
  { org: "acme", project: "my_shop", environment: "production" },
  {
    functions: ["api", "api_v2", "hidden"].map((name) => ({
      name,
      version: "v1",
      contract: "fetch",
      public: name !== "hidden",
      hosts: name === "api" ? ["shop.example"] : [],
      environments: { production: { runner: "supervisor" } },
    })),
    endpoints: {
      desk: {
        kind: "http",
        auth: [],
        routes: PATHS.map((path) => ({ method: "GET", path, function: "api" })),
      },
    },
  },
  ["shop.example"],
);
const BY_HOST = new Map([
  ["shop.example", "api"],
  ["api--my-shop.localhost", "api"],
  ["api-v2--my-shop.localhost", "api_v2"],
]);

/** As Node gives a request's head: a character for each byte. */
function nearly(...texts) {
  const spoiled = fc
    .tuple(fc.constantFrom(...texts), byteDamage)
    .map(([text, damage]) => damaged(Buffer.from(text), damage).toString("latin1"));
  const inserted = fc
    .tuple(fc.constantFrom(...texts), fc.nat(40), fc.oneof(oddName, fc.constantFrom(..."/?#%.-:@")))
    .map(([text, at, odd]) => text.slice(0, at) + odd + text.slice(at));
  return fc.oneof(fc.constantFrom(...texts), spoiled, inserted);
}

function expectedRoute(hostname, target) {
  if (BY_HOST.has(hostname)) return { name: BY_HOST.get(hostname), target };
  if (hostname.endsWith(".localhost") && hostname.includes("--")) return undefined;
  const [, kind, project, name] = target.split("?")[0].split("/");
  if (kind !== "fn" || project !== "my_shop" || !["api", "api_v2"].includes(name)) return undefined;
  const rest = target.slice(`/fn/my_shop/${name}`.length);
  return { name, target: rest.startsWith("/") ? rest : `/${rest}` };
}

function expectedInput(segments) {
  const [first, second, third] = segments;
  if (segments.length === 0 || ["tickets", "tickets,new"].includes(segments.map(encodeURIComponent).join()))
    return [];
  if (segments.includes("")) return undefined;
  if (segments.length === 2 && first === "tickets") return [["id", second]];
  if (segments.length !== 3 || third !== "notes") return undefined;
  return [
    ["constructor", first],
    ["__proto__", second],
  ];
}

export function routes() {
  const table = new Routes("localhost", false, () => {});
  table.set([SITE]);
  const [at] = endpointsOf(SITE);
  const binding = new HttpBinding(at, at.endpoint);
  const inputAt = async (path, query = "") => {
    let given;
    const run = async (_fn, _caller, input) => {
      given = input;
      return { output: "" };
    };
    await binding.answer({ request: { method: "GET", headers: {} }, path, query, authenticate() {}, run });
    return Object.entries(given);
  };

  const host = nearly("localhost:8787", "[::1]", "hidden--my-shop.localhost", ...BY_HOST.keys());
  const target = nearly(
    ...["/fn/my_shop/api", "/fn/my_shop/api_v2/a?b", "/fn/my_shop/api?/", "/fn/my_shop/hidden/"],
    ...["/fn-dev/my_shop/api/", "/http/my_shop/desk/tickets", "/http/my_shop/desk?a"],
  );

  test("a host and a target lead to the function that they spell, or are refused", () =>
    forAll(400, [fc.oneof(fc.constant("localhost"), host), target], async (host, target) => {
      const { value: hostname } = await outcomeOf(() => hostnameOf({ headers: { host }, target }));
      if (hostname === undefined) return;
      const { value: route } = await outcomeOf(() => table.resolve(hostname, target));
      const found = route && { name: route.fn.revision.function, target: route.target };
      expect(found).toEqual(expectedRoute(hostname, target));
      const isDesk = target.split("?")[0].split("/").slice(0, 4).join("/") === at.prefix;
      expect(table.endpointAt(target)?.name).toBe(isDesk ? "desk" : undefined);
    }));

  const segment = fc.oneof(
    fc.constantFrom("tickets", "new", "notes", ""),
    oddName,
    fc.string({ unit: "binary" }),
  );

  test("an endpoint's parameters are the segments as they were before encoding, whatever the query says", () =>
    forAll(200, [fc.array(segment, { maxLength: 3 })], async (segments) => {
      const path = `${segments.map((it) => `/${encodeURIComponent(it)}`).join("")}/`;
      const expected = expectedInput(segments);
      const query = expected?.map(([name]) => `${name}=forged`).join("&");
      expect((await outcomeOf(() => inputAt(path, query))).value).toEqual(expected);
    }));

  test("a damaged path or query of an endpoint gives texts as its input, or is refused", () =>
    forAll(
      200,
      [nearly("/tickets/%C3%A9", "/a/b/notes"), nearly("a=1&a=%FF&__proto__=2")],
      async (path, query) => {
        const { value = [], refusal } = await outcomeOf(() => inputAt(path, query));
        expect([undefined, "NOT_FOUND", "VALIDATION_ERROR"]).toContain(refusal?.code);
        expect(value.flat(2).filter((it) => typeof it !== "string")).toEqual([]);
      },
    ));
}
