import { beforeAll, expect } from "vitest";
import { get, upstream } from "../../support/http.ts";
import { project } from "../../support/loams.ts";
import {
  crowdedList,
  crowdedObject,
  GIB,
  inBatches,
  inTurn,
  KIB,
  list,
  MIB,
  named,
  nestedLists,
  ok,
  padded,
  text,
  together,
} from "../requests.ts";

export function control(rig) {
  const newOrg = async (name) => (await rig.api("POST", "/v1/orgs", { name })).json.name;
  const fail = (name, build_log = "", org = "default") =>
    rig.api("POST", `/v1/projects/${name}/failed-builds?org=${org}`, { build_log });

  for (const isDeclared of [true, false])
    rig.limit(
      `a request's body, ${isDeclared ? "with its length" : "in chunks"}`,
      { under: 8 * MIB, over: 20 * GIB, refusal: /^413.*limit of 8 MiB/ },
      (bytes) =>
        padded(`${rig.server.adminUrl}/v1/artifacts/missing`, '{"digests": []}', bytes, {
          isDeclared,
          headers: { authorization: `Bearer ${rig.server.operator}` },
        }),
    );

  rig.limit(
    "its JSON values",
    { under: 499_000, over: 4e6, refusal: /^413.*500000 JSON values/, costly: true },
    async (count) => {
      await rig.server.deploy(project("topical", { app: { subscriptions: [{ topic: "t" }] } }));
      await rig.api("POST", "/v1/projects/topical/topics/t", { data: Array(count).fill(0) });
    },
  );

  rig.limit(
    "a build log that a client sends",
    { under: 65_536, over: 8e6, refusal: /^400.*65536/ },
    (length) => fail("logged", text(length)),
  );

  rig.limit(
    "tokens in an org",
    { under: 1000, over: 3000, refusal: /^403.*1000 tokens/, costly: true, cpuSeconds: 30 },
    async (count) => {
      const org = await newOrg(`tokens${count}`);
      await inBatches(count, () => rig.api("POST", `/v1/tokens?org=${org}`, { role: "viewer" }));
    },
  );

  rig.limit(
    "projects in an org",
    { under: 1000, over: 3000, refusal: /^403.*1000 projects/, costly: true, cpuSeconds: 30 },
    async (count) => {
      const org = await newOrg(`projects${count}`);
      await inBatches(count, (i) => fail(`${org}-${i}`, "", org));
    },
  );

  rig.cut("a token's sessions", { under: 100, over: 500, costly: true }, async (count) => {
    const { api } = rig.server.as((await rig.api("POST", "/v1/tokens", { role: "viewer" })).json.token);
    const sessions = [];
    await inTurn(count, async () => sessions.push((await ok(api("POST", "/v1/session"))).json.secret));
    const answers = await Promise.all(sessions.map((it) => rig.server.as(it).api("GET", "/v1/whoami")));
    return answers.filter(({ status }) => status === 200).length;
  });

  rig.limit(
    "changes that wait on one project",
    { under: 64, over: 1000, refusal: /^429/, costly: true, cpuSeconds: 20 },
    async (count) => {
      await rig.server.deploy(project("busy"));
      await together(count, () => rig.api("POST", "/v1/projects/busy/release"));
    },
  );

  rig.cut(
    "a value where deployments are compared",
    { under: 500, over: 30_000, costly: true },
    async (length) => {
      const deploy = async (A) => (await rig.server.deploy(project("compared", { app: { vars: { A } } }))).id;
      // It is shown as JSON, in quotes.
      const [from, id] = [await deploy("a"), await deploy(text(length - 2))];
      const { json } = await rig.api("GET", `/v1/projects/compared/deployments/${id}/changes?from=${from}`);
      return json.changes[0].fields[0].after.length;
    },
  );
}

/** Within 8 MiB, and with as many values or mistakes as fit. */
export function crowdedBodies(rig) {
  const REFUSED = { refusal: /^4(?:00|13) / };
  const deploying = (snapshot) =>
    rig.api("POST", "/v1/projects/shop/deployments", `{"snapshot": ${snapshot}}`);
  const wrongKeys = (count) => JSON.stringify(named(count, () => 0, "_"));

  rig.refuses("millions of empty objects", REFUSED, () =>
    deploying(`{"functions": ${crowdedList(8 * MIB, "{}")}}`),
  );
  rig.refuses("millions of levels", REFUSED, () => deploying(nestedLists(4e6)));
  rig.refuses("unknown keys by the hundred thousand", REFUSED, () => deploying(wrongKeys(190_000)));
  rig.refuses("as many unknown keys as fit", { ...REFUSED, costly: true }, () =>
    deploying(crowdedObject(8 * MIB)),
  );
  rig.refuses("vars that are all wrong", { ...REFUSED, costly: true }, () =>
    deploying(`{"functions": [{"environments": {"development": {"vars": ${crowdedObject(8 * MIB)}}}}]}`),
  );
  rig.refuses("the most routes, all empty", { ...REFUSED, costly: true }, () =>
    deploying(
      JSON.stringify({ endpoints: named(100, () => ({ kind: "http", routes: list(500, () => ({})) })) }),
    ),
  );
  rig.refuses("the most functions, with lists that are all wrong", { ...REFUSED, costly: true }, () => {
    const wrong = list(100, () => 0);
    const settings = {
      network: { allow: list(256, () => 0) },
      durable: list(1000, () => 0),
      kv: wrong,
      state: wrong,
    };
    return deploying(
      JSON.stringify({
        functions: list(1000, () => ({ environments: { development: settings, production: settings } })),
      }),
    );
  });
  rig.refuses("the same within the limit on values", { ...REFUSED, costly: true }, () => {
    const settings = { durable: list(240, () => 0) };
    return deploying(
      JSON.stringify({
        functions: list(1000, () => ({ environments: { development: settings, production: settings } })),
      }),
    );
  });
  rig.refuses("a file of a build that is all folders", { ...REFUSED, costly: true }, () =>
    rig.api("PATCH", "/v1/projects/shop/workspace", {
      files: [{ path: "a/".repeat(4e6), content: "", replaces: null }],
    }),
  );
  rig.refuses("a component's metadata", { ...REFUSED, costly: true }, () =>
    rig.api("POST", "/v1/components", `{"kind": "binding", "metadata": ${crowdedObject(8 * MIB)}}`),
  );
  rig.refuses(
    "two hundred of the largest bodies at once",
    { refusal: /^4(?:00|29) /, costly: true, cpuSeconds: 60 },
    () => {
      const body = Buffer.from(JSON.stringify({ build_log: text(8 * MIB - 100) }));
      return together(200, () => rig.api("POST", "/v1/projects/shop/failed-builds", body));
    },
  );
}

export function secrets(rig) {
  const set = (name, key, change) => rig.api("POST", `/v1/projects/${name}/secrets/${key}`, change);
  const reading = async (name, count, value) => {
    await inTurn(Math.min(count, 100), (i) => set(name, `S${i}`, { value }));
    const source = "export default { fetch: (_, env) => Response.json(Object.values(env).join('').length) };";
    const { url } = await rig.deploy(
      project(name, { app: { source, secrets: list(count, (i) => `S${i}`) } }),
    );
    expect((await ok(get(url))).json).toBe(count * value.length);
  };

  rig.limit("a value", { under: 64 * KIB, over: 8e6, refusal: /^4\d\d.*64 KiB/ }, (bytes) =>
    reading("large", 1, text(bytes)),
  );
  rig.limit("secrets of an environment", { under: 200, over: 2000, refusal: /^403.*200 secrets/ }, (count) =>
    inTurn(count, (i) => set(`many${count}`, `S${i}`, { value: "a secret value" })),
  );
  rig.limit(
    "names that a function declares",
    { under: 100, over: 50_000, refusal: "at most 100 entries" },
    (count) => reading("declared", count, "a secret value"),
  );
  rig.limit("their values", { under: 1e6, over: 6.4e6, refusal: "come to over 1 MiB" }, (bytes) =>
    reading("heavy", bytes / 64_000 - ((bytes / 64_000) % 1), text(64_000)),
  );

  // An org's own daprd is only told of, so any listener can stand for it.
  let daprd;
  beforeAll(async () => {
    daprd = await upstream((_request, response) =>
      response.setHeader("content-type", "application/json").end('{"value": "a secret value"}'),
    );
    await rig.allow({ egress: [daprd] });
    await rig.api("POST", "/v1/daprd", { url: `http://${daprd}`, api_token: text(16) });
  });
  const add = (fields) =>
    rig.api("POST", "/v1/components", {
      kind: "secret-store",
      name: "vault",
      type: "local.file",
      keys: ["a"],
      ...fields,
    });

  rig.limit(
    "keys of a component's metadata",
    { under: 64, over: 100_000, refusal: /^400.*at most 64/ },
    (count) => add({ metadata: named(count, () => "v") }),
  );
  rig.limit("its bytes", { under: 24 * KIB, over: 8e6, refusal: /^400.*limit of 24 KiB/ }, (bytes) =>
    add({ metadata: { a: text(bytes - '{"a":""}'.length) } }),
  );
  rig.limit("keys that a secret store allows", { under: 100, over: 100_000, refusal: /^400.*100/ }, (count) =>
    add({ keys: list(count, (i) => `k${i}`) }),
  );
  rig.limit("characters of one", { under: 256, over: 8e6, refusal: /^400.*256/ }, (length) =>
    add({ keys: [text(length)] }),
  );
  rig.refuses("a key in a store, far over", { refusal: /^400.*512/ }, () =>
    set("linked", "A", { store: "vault", key: text(8e6) }),
  );
  rig.limit("components of an org", { under: 100, over: 1000, refusal: /^409.*100 secret stores/ }, (count) =>
    inTurn(count - 1, (i) => add({ name: `n${i}` })),
  );
}
