import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseAs, table } from "../../model/problems.ts";
import { parseChallenges } from "../../runners/knative/images/authorization.ts";
import { credentialsFor } from "../../runners/knative/images/credentials.ts";
import {
  isAnotherOrgs,
  nameOf,
  parsePrefix,
  parseReference,
  repositoryOf,
} from "../../runners/knative/images/reference.ts";
import { DEFAULT_PLAIN_HTTP, IMAGE_FIELDS } from "../../runners/knative/images/settings.ts";
import { Transport } from "../../runners/knative/images/transport.ts";
import { scratch } from "../support/cleanup.ts";
import { NEVER } from "../support/images.ts";

const DIGEST = `sha256:${"a".repeat(64)}`;

describe("names of images", () => {
  test.each([
    ["node", "docker.io", "library/node", "latest"],
    ["node:24-slim", "docker.io", "library/node", "24-slim"],
    ["my.app:1", "docker.io", "library/my.app", "1"],
    ["acme/app", "docker.io", "acme/app", "latest"],
    ["index.docker.io/node:24", "docker.io", "library/node", "24"],
    ["localhost/app", "localhost", "app", "latest"],
    ["Registry.Example:5000/a/b__c:v1.2", "registry.example:5000", "a/b__c", "v1.2"],
    [`[::1]:5000/app:old@${DIGEST}`, "[::1]:5000", "app", DIGEST],
  ])("%s is read as Docker reads it", (text, host, path, version) => {
    expect(parseReference(text)).toEqual({ host, path, version });
  });

  test.each([
    "",
    "Node",
    "https://r.example/app",
    "r.example//app",
    "r.example/a/../app",
    "r.example/app/",
    "r.example./app",
    "r.example:99999/app",
    "user:password@r.example/app",
    "app@sha256:abc",
  ])("%o is no name", (text) => expect(parseReference(text)).toBeUndefined());

  test("whatever is read means the same when written out, and stays a path of its host", async () => {
    const unit = fc.constantFrom("a", "B", "0", ".", "..", "/", ":", "-", "_", "@", "?", "r.example/", ":80");
    await fc.assert(
      fc.property(fc.string({ unit, maxLength: 8 }), (text) => {
        const found = parseReference(text);
        if (!found) return;
        expect(parseReference(`${nameOf(found)}:${found.version}`)).toEqual(found);
        expect(new URL(`https://${nameOf(found)}`).pathname).toBe(`/${found.path}`);
      }),
      { numRuns: 3000 },
    );
  });

  test("each project has a repository of its own, of one length, that only its org may name", async () => {
    const name = fc.stringMatching(/^[ab](-?[ab]){0,2}$/);
    const owner = fc.record({ org: name, project: name });
    const prefix = fc.constantFrom("r.example", "r.example:5000/a/loams", "acme").map(parsePrefix);
    await fc.assert(
      fc.property(prefix, owner, owner, (start, one, other) => {
        const [mine, theirs] = [one, other].map((it) => nameOf(repositoryOf(start, it)));
        expect(mine).toHaveLength(theirs.length);
        expect(mine === theirs).toBe(one.org === other.org && one.project === other.project);
        expect(isAnotherOrgs(parseReference(theirs), start, one.org)).toBe(one.org !== other.org);
      }),
    );
  });

  test.each([
    ["r.example/loams", "r.example:443/loams", true],
    ["r.example:443/loams", "r.example/loams", true],
    ["r.example:5000/loams", "r.example:05000/loams", true],
    ["docker.io/acme", "acme", true],
    ["acme", "registry-1.docker.io:443/acme", true],
    ["r.example/loams", "r.example/loams2", false],
    ["r.example/loams", "s.example/loams", false],
  ])("with %s as the repository, another org's image beneath %s is known as that: %s", (own, named, is) => {
    const theirs = repositoryOf({ host: "", path: "" }, { org: "globex", project: "shop" }).path;
    expect(isAnotherOrgs(parseReference(`${named}/${theirs}`), parsePrefix(own), "acme")).toBe(is);
  });

  test.each([
    ["docker.io", [], "https://registry-1.docker.io"],
    ["r.example:5000", [], "https://r.example:5000"],
    ["localhost.example", [], "https://localhost.example"],
    ["localhost:5000", [], "http://localhost:5000"],
    ["[::1]:5000", [], "http://[::1]:5000"],
    ["r.example:5000", ["r.example"], "http://r.example:5000"],
    ["r.example", ["r.example:80"], "http://r.example"],
    ["r.example:5001", ["r.example:5000"], "https://r.example:5001"],
  ])("%s, with %o added to plain_http, is at %s", (host, plain, origin) => {
    expect(new Transport([...DEFAULT_PLAIN_HTTP, ...plain]).originOf(host)).toBe(origin);
  });
});

test("every wrong setting is named at once", () => {
  const settings = {
    repository: "https://r.example/loams",
    base_images: { python3: "Python 3" },
    platforms: ["arm64"],
    plain_http: ["http://r.example"],
  };
  expect(() => parseAs(table(IMAGE_FIELDS), settings, "server.toml")).toThrow(
    /repository: .*no scheme.*\n.*base_images\.python3: .*\n.*platforms\[0\]: .*\n.*plain_http\[0\]: /,
  );
});

describe("a challenge", () => {
  test("is read among others, in any case, quoted or not", () => {
    const header = 'Basic realm="a, Bearer b",BEARER Realm="https://r.example/t?a=b" , service=r.example';
    expect(Object.fromEntries(parseChallenges(header).get("bearer"))).toEqual({
      realm: "https://r.example/t?a=b",
      service: "r.example",
    });
  });

  test("gives back any quoted value", async () => {
    const quoted = (text) => `"${text.replace(/["\\]/g, "\\$&")}"`;
    await fc.assert(
      fc.property(fc.string(), fc.string(), (realm, scope) => {
        const found = parseChallenges(`Bearer realm=${quoted(realm)},scope=${quoted(scope)}`);
        expect([...found].map(([scheme, values]) => [scheme, Object.fromEntries(values)])).toEqual([
          ["bearer", { realm, scope }],
        ]);
      }),
    );
  });
});

describe("credentials", () => {
  const login = (username) => ({ auth: Buffer.from(`${username}:pa:ß`).toString("base64") });
  const as = (username) => ({ type: "password", username, password: "pa:ß" });
  const auths = (entries) => JSON.stringify({ auths: entries });

  function homeWith(files, helpers = {}) {
    const scripts = Object.entries(helpers).map(([name, body]) => [
      `docker-credential-${name}`,
      `#!/bin/sh\n[ "$1" = get ] && cat >"$HOME/asked"\n${body}\n`,
    ]);
    const HOME = scratch({ ...files, ...Object.fromEntries(scripts) });
    for (const [name] of scripts) chmodSync(join(HOME, name), 0o755);
    return { HOME, PATH: `${HOME}:/usr/bin:/bin` };
  }
  const find = (image, env) => credentialsFor(parseReference(image), env, NEVER);
  const inDocker = (config, helpers) => homeWith({ ".docker/config.json": JSON.stringify(config) }, helpers);

  test.each([
    ["r.example/app", { "r.example": login("a") }, as("a")],
    ["r.example/app", { "https://R.example/v2/": login("a") }, as("a")],
    ["node", { "https://index.docker.io/v1/": login("a") }, as("a")],
    ["node", { "docker.io": login("a") }, as("a")],
    ["r.example/team/app", { "r.example": login("a"), "r.example/team": login("b") }, as("b")],
    ["r.example/teamster", { "r.example": login("a"), "r.example/team": login("b") }, as("a")],
    ["r.example/app", { "r.example": { username: "a", password: "pa:ß" } }, as("a")],
    ["r.example/app", { "r.example": { auth: Buffer.from("a:pa:ß\n").toString("base64") } }, as("a")],
    ["r.example/a", { "r.example": { ...login("a"), identitytoken: "t" } }, { type: "identity", token: "t" }],
    ["r.example/app", { "r.example": { registrytoken: "t" } }, { type: "registry", token: "t" }],
    ["r.example.org/app", { "r.example": login("a") }, undefined],
    ["r.example:5000/app", { "r.example": login("a") }, undefined],
    ["r.example/app", { "r.example": {} }, undefined],
  ])("for %s, from %j", async (image, entries, expected) => {
    expect(await find(image, inDocker({ auths: entries }))).toEqual(expected);
  });

  test("come from the first file that has some", async () => {
    const env = homeWith({
      "named.json": auths({ "a.example": login("named") }),
      "docker/config.json": `\uFEFF${auths({ "a.example": login("late"), "b.example": login("docker") })}\r\n`,
      ".docker/config.json": auths({ "b.example": login("unused") }),
      "run/containers/auth.json": auths({ "c.example": login("podman") }),
      ".config/containers/auth.json": auths({ "c.example": login("late"), "d.example": login("kept") }),
    });
    env.REGISTRY_AUTH_FILE = join(env.HOME, "named.json");
    env.DOCKER_CONFIG = join(env.HOME, "docker");
    env.XDG_RUNTIME_DIR = join(env.HOME, "run");
    const found = await Promise.all([..."abcde"].map((it) => find(`${it}.example/app`, env)));
    expect(found).toEqual([as("named"), as("docker"), as("podman"), as("kept"), undefined]);
  });

  test("come from a host's own helper, or else the store's", async () => {
    const env = inDocker(
      { credsStore: "store", credHelpers: { "a.example": "own", "b.example": "empty" } },
      {
        own: `echo '{"Username":"a","Secret":"pa:ß"}'`,
        store: `echo '{"Username":"<token>","Secret":"t"}'`,
        empty: "echo credentials not found in native keychain; exit 1",
      },
    );
    const asked = () => readFileSync(join(env.HOME, "asked"), "utf8");
    expect([await find("a.example/app", env), asked()]).toEqual([as("a"), "a.example"]);
    expect(await find("node", env)).toEqual({ type: "identity", token: "t" });
    expect(asked()).toBe("https://index.docker.io/v1/");
    expect(await find("b.example/app", env)).toBeUndefined();
  });

  test.each([
    ['{"auths": {"r.example": hunter2', /config\.json\) are not JSON/],
    ['{"credsStore": "absent"}', /docker-credential-absent, .* is not on the server's PATH/],
    ['{"credsStore": "noisy"}', /docker-credential-noisy, .* failed for r\.example/],
  ])("%s fails with its cause, and no secret or path", async (config, cause) => {
    const env = homeWith(
      { ".docker/config.json": config },
      { noisy: "echo hunter2 | tee /dev/stderr; exit 1" },
    );
    const { message } = await find("r.example/app", env).catch((error) => error);
    expect(message).toMatch(cause);
    expect(message).not.toMatch(/hunter2|\/lt-/);
  });
});
