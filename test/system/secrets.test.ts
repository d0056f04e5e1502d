import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { appProject } from "../support/apps.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import { get, open, upstream } from "../support/http.ts";
import { answering, FREE_PORTS, project, run, serve, start } from "../support/loams.ts";
import { BIN, lacks } from "../support/machine.ts";
import { READER, setSecret } from "../support/secrets.ts";

const AWKWARD = 'it\'s "quoted" $HOME `id` \\n é\nsecond-line-of-it\r\n\tthird-line-of-it\n';
const reader = (secrets, keys) => ({ source: READER, secrets, ...keys });
const ECHO_ENV = {
  "env.cjs": `require("node:http").createServer(async ({ url }, res) => {
    const { DAPR_HTTP_PORT, DAPR_API_TOKEN = "" } = process.env;
    if (url === "/") return res.end(JSON.stringify(process.env));
    const answer = await fetch("http://127.0.0.1:" + DAPR_HTTP_PORT + url, { headers: { "dapr-api-token": DAPR_API_TOKEN } });
    res.writeHead(answer.status).end(await answer.text());
  }).listen(process.env.PORT);`,
};

const spans = [];
let server;
let temporary;

beforeAll(async () => {
  temporary = scratch();
  const collector = await upstream(async (request, response) => {
    spans.push(await text(request));
    response.end();
  });
  const env = { TMPDIR: temporary, LOAMS_OTLP_ENDPOINT: `http://${collector}` };
  server = await serve({ args: ["--allow-unsandboxed"], env });
});

function filesHolding(value, ...folders) {
  return folders
    .flatMap((folder) => readdirSync(folder, { recursive: true, withFileTypes: true }))
    .filter((it) => it.isFile())
    .map((it) => join(it.parentPath, it.name))
    .filter((path) => existsSync(path) && readFileSync(path).includes(value));
}

function commandLinesUnder(pid) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
  return [readFileSync(`/proc/${pid}/cmdline`, "utf8"), ...children.flatMap(commandLinesUnder)];
}

const setByCli = (input, ...words) =>
  run(["secret", "set", ...words, "--json"], { env: server.credentials, input });

describe.each(["supervisor", "process"])("on the %s runner", (runner) => {
  const name = `on-${runner}`;
  let app;

  beforeAll(async () => {
    await setSecret(server, name, "KEY", AWKWARD);
    await setSecret(server, name, "LD_PRELOAD", "a-name-that-loaders-heed");
    await setSecret(server, name, "OTHER", "not-declared");
    ({ app } = await server.deploy(project(name, { app: reader(["KEY", "LD_PRELOAD"], { runner }) })));
  });

  test("a function has the secrets that it declares, from when it loads, and no others", async () => {
    expect((await get(`${app}/env/KEY`)).json).toBe(AWKWARD);
    expect((await get(`${app}/get/KEY`)).json).toBe(AWKWARD);
    const loaded = (await get(`${app}/loaded/all`)).json;
    expect(loaded).toMatchObject({ KEY: AWKWARD, LD_PRELOAD: "a-name-that-loaders-heed" });
    expect(Object.keys(loaded).join()).not.toContain("LOAMS_SECRET");
    expect((await get(`${app}/env/OTHER`)).json).toBe(null);
    expect((await get(`${app}/get/OTHER`)).json).toEqual({ code: "FORBIDDEN" });
  });

  test("no log, error, metric, span, file or command line holds a value", async () => {
    const failure = await get(`${app}/log/KEY`);
    await expect.poll(async () => JSON.stringify(await server.logs(name))).toContain("thrown");
    const messages = (await server.logs(name)).map((it) => it.message);
    expect(messages).toContain("plain [redacted]");
    expect(messages.find((it) => it.startsWith("xxx"))).toMatch(/^x+… \(cut\)$/);
    const metrics = (await server.api("GET", "/metrics")).text;
    expect(metrics).toContain(`loams_dapr_secret_cache_hits_total{org="default",namespace="${name}"}`);
    await expect.poll(() => spans.join()).toContain(failure.id);
    const all = [
      ...messages,
      ...spans,
      failure.text,
      metrics,
      server.output.stderr,
      ...commandLinesUnder(server.pid),
    ];
    expect(all.filter((it) => /line-of-it|quoted/.test(it))).toEqual([]);
    expect(filesHolding("line-of-it", server.data, temporary)).toEqual([]);
  });

  test("a new value is there for the next call, while a call in flight ends with the old", async () => {
    await setSecret(server, name, "KEY", "the-first-value");
    const { outgoing, head } = open(`${app}/hold/KEY`, { method: "POST" });
    outgoing.write(">");
    const held = await head;
    await setSecret(server, name, "KEY", "the-second-value");
    expect((await get(`${app}/env/KEY`)).json).toBe("the-second-value");
    expect((await get(`${app}/get/KEY`)).json).toBe("the-second-value");
    outgoing.end();
    expect(await text(held)).toBe(">the-first-value");
    await expect
      .poll(() => server.logs(name))
      .toContainEqual(expect.objectContaining({ message: "late [redacted]" }));
  });

  test("an app finds them among its variables, and by Dapr's API", async () => {
    await setSecret(server, `app-${runner}`, "KEY", AWKWARD);
    const functions = { web: { entry: "env.cjs", secrets: ["KEY"], runner } };
    const { web } = await server.deploy(appProject(`app-${runner}`, functions, ECHO_ENV));
    const variables = (await get(`${web}/`)).json;
    expect(variables.KEY).toBe(AWKWARD);
    expect(Object.keys(variables).join()).not.toContain("LOAMS_SECRET");
    expect((await get(`${web}/v1.0/secrets/loams/KEY`)).json).toEqual({ KEY: AWKWARD });
    expect((await get(`${web}/v1.0/secrets/loams/bulk`)).json).toEqual({ KEY: { KEY: AWKWARD } });
    expect((await get(`${web}/v1.0/secrets/aws/KEY`)).json.errorCode).toBe("ERR_SECRET_STORE_NOT_FOUND");
  });
});

test.skipIf(lacks("runsc"))("under gVisor they arrive too, and are in none of its files", async () => {
  const TMPDIR = scratch();
  const confined = await serve({ args: ["--sandbox", "runsc"], env: { TMPDIR } });
  await setSecret(confined, "gvisor", "KEY", AWKWARD);
  const { app } = await confined.deploy(project("gvisor", { app: reader(["KEY"]) }));
  expect((await get(`${app}/env/KEY`)).json).toBe(AWKWARD);
  await setSecret(confined, "gvisor-app", "KEY", AWKWARD);
  const { web } = await confined.deploy(
    appProject("gvisor-app", { web: { entry: "env.cjs", secrets: ["KEY"] } }, ECHO_ENV),
  );
  expect((await get(`${web}/`)).json.KEY).toBe(AWKWARD);
  expect(filesHolding("ociVersion", TMPDIR)).not.toEqual([]);
  expect(filesHolding("line-of-it", TMPDIR)).toEqual([]);
  await confined.stop();
});

test("a deploy and a release name all that they lack, and change nothing", async () => {
  const folder = project("lacking", { one: reader(["A_KEY"]), two: reader(["A_KEY", "B_KEY"]) });
  const deploy = await server.attempt("deploy", folder);
  expect(deploy.status).toBe(1);
  for (const name of ["A_KEY", "B_KEY"]) {
    expect(deploy.stderr).toContain(`loams secret set ${name} --project lacking --env development`);
    await setSecret(server, "lacking", name, "for-development");
  }
  await server.deploy(folder);
  await setSecret(server, "lacking", "A_KEY", "for-production", "production");
  const release = await server.api("POST", "/v1/projects/lacking/release");
  expect(release.json.error.message).toMatch(/in production:\n {2}The secret B_KEY is not set[^\n]*$/);
  expect((await get(`${server.url}/fn/lacking/one/env/A_KEY`)).status).toBe(404);
});

test("a value is hidden in a load error and in the stored log of the build", async () => {
  await setSecret(server, "unloadable", "KEY", "thrown-while-loading");
  const source = `throw new Error("bad " + process.env.KEY); export default {};`;
  const { stderr } = await server.attempt(
    "deploy",
    project("unloadable", { app: { source, secrets: ["KEY"] } }),
  );
  expect(stderr).toContain("bad [redacted]");
  await setSecret(server, "unloadable", "LEFT", "left-in-the-source", "production");
  const broken = { source: `const key = "left-in-the-source" oops;` };
  expect((await server.attempt("deploy", project("unloadable", { app: broken }))).status).toBe(1);
  expect(filesHolding("oops", server.data)).not.toEqual([]);
  for (const value of ["thrown-while-loading", "left-in-the-source"])
    expect(filesHolding(value, server.data)).toEqual([]);
});

describe("the commands", () => {
  let app;

  beforeAll(async () => {
    expect((await setByCli("before-any-deploy\n", "KEY", "--project", "typed")).status).toBe(0);
    ({ app } = await server.deploy(project("typed", { app: reader(["KEY"]) })));
  });

  test.each([
    ["a byte order mark and CRLF", Buffer.from("\ufeff two words \r\n"), " two words "],
    ["UTF-16", Buffer.from("\ufeffpässword\r\n", "utf16le"), "pässword"],
    ["several lines", "line one\nline two\n\n", "line one\nline two\n"],
  ])("set takes %s", async (_what, input, value) => {
    await setByCli(input, "KEY", "--project", "typed");
    expect((await get(`${app}/env/KEY`)).json).toBe(value);
  });

  test.each([
    ["\n", "is empty"],
    ["a\0b", "NUL"],
    [Buffer.from([0x61, 0xff, 0x62]), "not UTF-8"],
    ["x".repeat(65_537), "limit of 64 KiB"],
  ])("set refuses bad input %#", async (input, cause) => {
    const { status, stderr } = await setByCli(input, "KEY", "--project", "typed");
    expect([status, stderr]).toEqual([1, expect.stringContaining(cause)]);
  });

  test("on a terminal set shows nothing, and takes a paste of several lines whole", async () => {
    const command = `'${process.execPath}' '${BIN}' secret set KEY --project typed`;
    const terminal = spawn("script", ["-qec", command, "/dev/null"], {
      env: { PATH: process.env.PATH, ...server.credentials },
    });
    atEnd(() => terminal.kill());
    let shown = "";
    terminal.stdout.on("data", (chunk) => {
      shown += chunk;
    });
    await expect.poll(() => shown).toContain("press Enter");
    terminal.stdin.write("pasted one\rpasted two\r");
    expect(await once(terminal, "close")).toEqual([0, null]);
    expect(shown).not.toContain("pasted");
    expect((await get(`${app}/env/KEY`)).json).toBe("pasted one\npasted two");
  });

  test("a viewer lists but can't set, and another org can do neither", async () => {
    const tokenOf = async (org, role) =>
      server.as((await server.cli("token", "create", "--org", org, "--role", role)).token);
    await server.api("POST", "/v1/orgs", { name: "rival" });
    const [viewer, rival] = await Promise.all([tokenOf("default", "viewer"), tokenOf("rival", "admin")]);
    expect(await viewer.cli("secret", "list", "--project", "typed")).toEqual([
      { name: "KEY", environment: "development", store: "loams", key: "KEY", updated_at: expect.any(String) },
    ]);
    const path = "/v1/projects/typed/secrets";
    const answers = await Promise.all([
      viewer.api("POST", `${path}/KEY`, { value: "a-viewers" }),
      rival.api("GET", path),
      rival.api("POST", `${path}/KEY`, { value: "a-rivals" }),
      rival.api("DELETE", `${path}/KEY?force=true`),
      rival.api("POST", "/v1/secrets-key/rotation", {}),
    ]);
    expect(answers.map((it) => it.status)).toEqual([403, 404, 409, 404, 403]);
  });

  test("deleting what a served function declares takes --force, and stops it until that is set again", async () => {
    const words = ["secret", "delete", "KEY", "--project", "typed"];
    expect((await server.attempt(...words)).stderr).toContain("KEY is declared by app");
    await server.cli(...words, "--force");
    expect((await get(`${app}/env/KEY`)).status).toBe(503);
    await expect.poll(async () => JSON.stringify(await server.logs("typed"))).toContain("KEY is not set");
    await setSecret(server, "typed", "KEY", "back-again");
    expect((await get(`${app}/env/KEY`)).json).toBe("back-again");
  });

  test("a project that is made again has none of the secrets that it had", async () => {
    await server.api("DELETE", "/v1/projects/typed");
    const { stderr } = await server.attempt("deploy", project("typed", { app: reader(["KEY"]) }));
    expect(stderr).toContain("KEY is not set");
  });
});

test("a backup restored without its key says so, serves the rest, and is whole once it has the key", async () => {
  const first = await serve();
  const keyFile = join(first.data, "secrets.key");
  await setSecret(first, "kept", "KEY", "sealed-before-rotating");
  await first.deploy(project("kept", { app: reader(["KEY"]), plain: answering("no secrets") }));
  const before = readFileSync(keyFile, "utf8");
  expect(await first.cli("secret", "rotate-key")).toEqual({ file: keyFile, unreadable: [] });
  expect(readFileSync(keyFile, "utf8")).not.toContain(before.trim());
  expect(statSync(keyFile).mode & 0o777).toBe(0o600);
  const [backup, data] = [join(scratch(), "backup"), scratch()];
  await first.cli("backup", "--out", backup);
  await Promise.all([first.stop(), run(["restore", backup, "--data", data])]);

  const keyless = await serve({ data });
  await keyless.says(/The key for secrets, \S+secrets.key, is missing/);
  expect((await get(`${keyless.url}/fn-dev/kept/plain/`)).text).toBe("no secrets");
  expect((await get(`${keyless.url}/fn-dev/kept/app/env/KEY`)).status).toBe(503);
  expect(JSON.stringify(await keyless.logs("kept"))).toContain("key for secrets is missing");
  const refusal = await keyless.api("POST", "/v1/projects/kept/secrets/KEY", { value: "overwritten" });
  expect(refusal.json.error.message).toContain("key for secrets is missing");
  await keyless.stop();

  const whole = await serve({ data, env: { LOAMS_SECRETS_KEY: keyFile } });
  expect((await get(`${whole.url}/fn-dev/kept/app/env/KEY`)).json).toBe("sealed-before-rotating");
});

test("loams dev says what is missing, follows .env and then .dev.vars, and stores neither", async () => {
  const folder = project("local", { app: reader(["KEY"]) });
  const dev = start(["dev", folder, ...FREE_PORTS]);
  await dev.says(".dev.vars has no value for KEY");
  writeFileSync(join(folder, ".env"), "KEY=from-dot-env\n");
  await dev.says(/Try it/);
  const [, url] = /curl (\S+)/.exec(dev.output.stdout);
  expect((await get(`${url}env/KEY`)).json).toBe("from-dot-env");
  writeFileSync(join(folder, ".dev.vars"), Buffer.from('\ufeffKEY="from-dev-vars"\r\n', "utf16le"));
  await expect.poll(async () => (await get(`${url}env/KEY`)).json).toBe("from-dev-vars");
  await get(`${url}log/KEY`);
  await dev.says("plain [redacted]");
  const { stdout, stderr } = await dev.stop();
  expect(stdout + stderr).not.toContain("from-d");
  expect(filesHolding("from-d", join(folder, ".loams"))).toEqual([]);
});
