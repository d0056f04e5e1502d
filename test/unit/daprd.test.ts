import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { COMPONENT_LIMITS, Metadata } from "../../model/components.ts";
import { loadConfig } from "../../server/config.ts";
import { urlUnder } from "../../services/bindings/http-request.ts";
import { DaprdClient } from "../../services/daprd/client.ts";
import { componentTypes } from "../../services/daprd/component-types.ts";
import { feedsOf, surplusOf } from "../../services/daprd/feeds.ts";
import { ResourceFolder } from "../../services/daprd/folder.ts";
import { componentYaml, ownMetadata } from "../../services/daprd/resources.ts";
import { sharedDaprdOf } from "../../services/daprd/settings.ts";
import { ComponentSetup } from "../../services/daprd/setup.ts";
import { destinationIn } from "../../services/daprd/vetting.ts";
import { openStore } from "../../store/store.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import { upstream } from "../support/http.ts";

const logger = { info() {}, warn() {}, error() {} };
const pieces = (...from) => fc.array(fc.constantFrom(...from), { maxLength: 10 }).map((it) => it.join(""));

describe("the shared daprd takes", async () => {
  const store = await openStore(scratch(), logger, join(scratch(), "key"));
  atEnd(() => store.close());
  await store.orgs.create("acme");
  const addresses = {
    "vault.example.com": ["93.184.216.34"],
    "inside.example.com": ["93.184.216.34", "10.0.0.5"],
  };
  const add = (kind, type, metadata, { policy = ["*"], types = componentTypes(), name = "it" } = {}) =>
    new ComponentSetup({
      store,
      types,
      hasShared: true,
      onStoresChanged() {},
      roster: { update: async () => {}, admits: () => true, feedsIn: () => [] },
      egress: {
        policyOf: () => policy,
        resolverOf: () => async (host) => addresses[host].map((address) => ({ address })),
      },
    }).add("acme", { kind, name, type, metadata, keys: kind === "secret-store" ? ["k"] : undefined });
  const VAULT = { vaultAddr: "https://vault.example.com", vaultToken: "hunter2" };
  const AWS = { region: "eu-west-1", accessKey: "a", secretKey: "hunter2" };

  test.each([
    [
      "a type that reads the host",
      "local.file",
      { secretsFile: "secrets.json" },
      /unknown type.*\n.*ask the operator/,
    ],
    [
      "a file for a token",
      "hashicorp.vault",
      { ...VAULT, vaultTokenMountPath: "token" },
      /vaultTokenMountPath: unknown/,
    ],
    ["a key in other letters", "hashicorp.vault", { ...VAULT, VAULTADDR: "x" }, /did you mean "vaultAddr"/],
    ["a template", "hashicorp.vault", { ...VAULT, vaultToken: "hunter2{appID}" }, /templates/],
    ["the default address", "hashicorp.vault", { vaultToken: "hunter2" }, /vaultAddr: is required/],
    [
      "a private address",
      "hashicorp.vault",
      { ...VAULT, vaultAddr: "http://10.0.0.5" },
      /is a private address/,
    ],
    [
      "a name for one",
      "hashicorp.vault",
      { ...VAULT, vaultAddr: "http://inside.example.com" },
      /is a private address/,
    ],
    [
      "one in a list",
      "hashicorp.vault",
      { ...VAULT, vaultAddr: `${VAULT.vaultAddr},http://[::1]` },
      /is a private address/,
    ],
    [
      "the host's identity",
      "aws.secretmanager",
      { region: "eu-west-1" },
      /accessKey: is required\n.*secretKey/,
    ],
    ["it by a blank key", "aws.secretmanager", { ...AWS, accessKey: " " }, /accessKey: must not be empty/],
    ["a host in a region", "aws.secretmanager", { ...AWS, region: "x.example.com/" }, /region: must match/],
  ])("no secret store with %s", async (_, type, metadata, message) => {
    const error = await add("secret-store", type, metadata).catch((it) => it);
    expect(error.message).toMatch(message);
    expect(error.message).not.toContain("hunter2");
  });

  test.each(["@every 1ms", "@every 0s", "TZ=UTC"])("no schedule like %s", async (schedule) => {
    await expect(add("binding", "cron", { schedule })).rejects.toThrow(/schedule: must match/);
  });

  test("only what the org's egress policy allows", async () => {
    const options = { policy: ["inside.example.com:8200"] };
    await expect(add("secret-store", "hashicorp.vault", VAULT, options)).rejects.toThrow(/is not allowed/);
    await expect(add("secret-store", "aws.secretmanager", AWS, options)).rejects.toThrow(
      /\*.amazonaws.com:443/,
    );
    const inside = { ...VAULT, vaultAddr: "https://inside.example.com:8200" };
    expect(await add("secret-store", "secretstores.hashicorp.vault", inside, options)).toMatchObject({
      runs_in: "shared",
    });
  });

  test("the types that the operator adds, and not those taken away", async () => {
    const toml = `[daprd_types]\n"bindings.cron" = false\n"pubsub.redis" = { required = ["redisHost"], addresses = ["redisHost"] }`;
    const file = join(scratch({ "server.toml": toml }), "server.toml");
    const types = componentTypes(loadConfig({ flags: { data: "data" }, env: {}, file }).daprd_types);
    expect(await add("broker", "redis", { redisHost: "vault.example.com:6379" }, { types })).toMatchObject({
      type: "pubsub.redis",
    });
    await expect(add("binding", "cron", { schedule: "@daily" }, { types })).rejects.toThrow(/unknown type/);
  });

  test("no name that is built in, or that is a broker's", async () => {
    await expect(add("secret-store", "hashicorp.vault", VAULT, { name: "aws" })).rejects.toThrow(
      /is built in/,
    );
    await add("broker", "jetstream", { natsURL: "nats://vault.example.com" }, { name: "bus" });
    await expect(add("binding", "cron", { schedule: "@daily" }, { name: "bus" })).rejects.toThrow(
      /already a broker/,
    );
  });
});

test.each([
  ["amqps://me:p%40ss@MQ.example.com/vhost", { host: "mq.example.com", port: 5671 }],
  ["cache.example.com:6379", { host: "cache.example.com", port: 6379 }],
  ["unix://socket:1", undefined],
  ["amqps://mq.example.com?cacertfile=ca", undefined],
  ["http://a.example.com\\@b.example.com", undefined],
  ["http://010.0.0.5", undefined],
  ["tcp://mq.example.com", undefined],
])("the address %s leads to %j", (address, destination) => {
  expect(destinationIn(address)).toEqual(destination);
});

test("in an org's own daprd each environment's broker is a consumer of its own, unless the org names one", () => {
  const metadataOf = (environment, given = {}) =>
    ownMetadata({ org: "acme", kind: "broker", name: "bus", environment }, given);
  expect(metadataOf("development").consumerID).not.toBe(metadataOf("production").consumerID);
  expect(metadataOf("production", { consumerId: "ours" })).toEqual({ consumerId: "ours" });
});

test("a value stays one quoted line of a Component, whatever it holds", async () => {
  const awkward = pieces("\n---\n", "no", '"', "\\", "#", " ", "\u2028", "\u0085", "é", "😀", "\0", ": ");
  await fc.assert(
    fc.property(awkward, (value) => {
      const yaml = componentYaml("n", "t", { key: value }, "loams");
      expect(parse(yaml).spec.metadata).toEqual([{ name: "key", value }]);
      expect(yaml.split(/[\n\u0085\u2028]/)).toHaveLength(
        componentYaml("n", "t", { key: "" }, "loams").split("\n").length,
      );
    }),
  );
});

test("the largest metadata makes a Component that daprd can read to its end", () => {
  for (const character of ["x", "\n", "\u007f", "\u0085", "\u2028"]) {
    const of = (length) =>
      Object.fromEntries(
        Array.from({ length: COMPONENT_LIMITS.metadataKeys }, (_, i) => [`k${i}`, character.repeat(length)]),
      );
    let length = 0;
    while (Metadata.safeParse(of(length + 1)).success) length++;
    expect(Buffer.byteLength(componentYaml("n", "t", of(length), "loams"))).toBeLessThan(60_000);
  }
});

test("a binding's data reaches daprd as JSON or as a string, and bytes are refused, not damaged", async () => {
  const host = await upstream((request, response) => request.pipe(response));
  const shared = { url: `http://${host}`, apiToken: "token" };
  const client = new DaprdClient({ shared, types: componentTypes() });
  atEnd(() => client.close());
  const component = { org: "acme", id: "1", name: "files", runs_in: "shared" };
  const sent = async (data) => {
    const answer = await client.invokeBinding(component, {
      operation: "create",
      data: Buffer.from(data),
      metadata: {},
    });
    return JSON.parse(answer.data).data;
  };
  expect(await Promise.all(["[1]", "é", "null", ""].map(sent))).toEqual([[1], "é", null, null]);
  await expect(sent([0x89, 0x50])).rejects.toThrow(/send bytes in base64/);
});

test("no path leaves an HTTP binding's URL", async () => {
  const paths = pieces(
    "/",
    "\\",
    "..",
    ".",
    "%2e",
    "%2F",
    "%252e",
    "a",
    ";",
    "?",
    "#",
    "@",
    "\t",
    " ",
    "//b.example.com",
  );
  const outcomes = new Set();
  await fc.assert(
    fc.property(paths, (path) => {
      let url;
      try {
        url = urlUnder("https://a.example.com/v2", path);
      } catch (error) {
        outcomes.add(error.code);
        return;
      }
      outcomes.add("passed");
      const asServersRead = decodeURIComponent(decodeURIComponent(url.pathname)).replace(/;[^/\\]*/g, "");
      expect(url.origin).toBe("https://a.example.com");
      expect(url.pathname).toMatch(/^\/v2(?:\/|$)/);
      expect(asServersRead.split(/[/\\]/)).not.toContain("..");
    }),
    { numRuns: 2000 },
  );
  expect(outcomes).toEqual(new Set(["passed", "VALIDATION_ERROR"]));
});

test("a feed's Component is written only once daprd lists its Subscription, and never under a name used before", async () => {
  const [path, listed] = [scratch({ "operators.yaml": "" }), new Set()];
  const feed = {
    name: `t-${"0".repeat(16)}-feed`,
    component: () => "component",
    subscription: (name) => name,
  };
  let resources = [feed];
  const folder = new ResourceFolder({
    path,
    logger,
    wanted: () => ({ resources, configuration: "" }),
    subscribed: async () => listed,
  });
  atEnd(() => folder.close());
  const awaited = async () => {
    await folder.update();
    const files = readdirSync(path).filter((it) => it.startsWith("t-"));
    expect(files).toEqual([expect.stringMatching(/subscription/)]);
    return readFileSync(join(path, files[0]), "utf8");
  };

  const name = await awaited();
  listed.add(name);
  await expect.poll(() => existsSync(join(path, `${name}.yaml`))).toBe(true);
  resources = [];
  await folder.update();
  expect(readdirSync(path)).toEqual(["config", "operators.yaml"]);
  resources = [feed];
  expect(await awaited()).not.toBe(name);
});

test("a folder for daprd that can't be written stops the start", () => {
  const path = join(scratch({ file: "" }), "file/daprd");
  expect(() => new ResourceFolder({ path })).toThrow(
    `daprd_resources: ${path} or its config/ can't be written (ENOTDIR)`,
  );
});

test("past an org's limit of feeds, development's are the ones left out", () => {
  const subscriptions = Array.from({ length: COMPONENT_LIMITS.feedsPerOrg }, (_, i) => ({
    pubsub: "bus",
    topic: `t${i}`,
  }));
  const functions = ["development", "production"].map((environment) => ({
    revision: { org: "acme", environment },
    subscriptions,
  }));
  const feeds = feedsOf(functions, { find: (slot) => ({ ...slot, kind: "broker", runs_in: "shared" }) });
  expect(surplusOf(feeds)).toEqual(feeds.slice(0, COMPONENT_LIMITS.feedsPerOrg));
});

test("the shared daprd needs all its settings, and a folder apart from the data", () => {
  const settings = { data: "/data", daprd_url: "http://daprd", daprd_api_token: "a", daprd_app_token: "b" };
  expect(sharedDaprdOf({ data: "/data" })).toBeUndefined();
  expect(() => sharedDaprdOf(settings)).toThrow("daprd_resources: is required");
  expect(() => sharedDaprdOf({ ...settings, daprd_resources: "/data/daprd" })).toThrow(
    "outside the data folder",
  );
  expect(sharedDaprdOf({ ...settings, daprd_resources: "/data-daprd" })).toMatchObject({ appId: "loams" });
});
