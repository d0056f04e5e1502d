import { cpSync, existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { stringify } from "smol-toml";
import { beforeAll, describe, expect, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { LIMITS } from "../../model/limits.ts";
import { scratch } from "../support/cleanup.ts";
import { get, upstream } from "../support/http.ts";
import { answering, FREE_PORTS, run, runWarm, serve, start } from "../support/loams.ts";
import { ROOT } from "../support/machine.ts";
import { setSecret } from "../support/secrets.ts";

const typed = (name, rest) => ({ contract: "typed", entry: `src/${name}.ts`, ...rest });
const giving = (value) => `export default async () => ${JSON.stringify(value)};\n`;
const LINES = "// one\n// two\n// three\n// four\n// five\n";
const read = (folder, path) => readFileSync(join(folder, path), "utf8");
const write = (folder, path, text) => writeFileSync(join(folder, path), text);
const newOnes = (versions) => versions.filter((it) => it.is_new).map((it) => it.function);

function folderOf(project, files = {}, functions = { hello: typed("hello") }) {
  const manifest = stringify({ project, functions });
  return scratch({ "loams.toml": manifest, "src/hello.ts": LINES + giving("folder"), ...files });
}

let server;
let acme;

/** Does what the console does. */
function consoleOn(project, client = acme) {
  const api = (method, rest, body) => client.api(method, `/v1/projects/${project}${rest}`, body);
  const workspace = async () => (await api("GET", "/workspace")).json;
  const patch = (files) => api("PATCH", "/workspace", { files });
  /** Each change is a text, null, or a function of the present text. */
  const edit = async (changes) => {
    const { files = [] } = await workspace();
    const { status, json } = await patch(
      Object.entries(changes).map(([path, change]) => {
        const { content, digest = null } = files.find((it) => it.path === path) ?? {};
        return { path, content: typeof change === "function" ? change(content) : change, replaces: digest };
      }),
    );
    expect(status, json.error?.message).toBe(200);
    return json;
  };
  const build = async (what) =>
    (await api("POST", `/workspace/${what}`, { revision: (await workspace()).revision })).json;
  const edited = async () => (await workspace()).files.filter((it) => it.edited).map((it) => it.path);
  const test = async (name) => (await api("POST", `/functions/${name}/tests`, {})).json.output;
  const deployments = async () => (await api("GET", "/deployments")).json;
  const [save, deploy] = [() => build("versions"), () => build("deployments")];
  return { api, workspace, patch, edit, edited, save, deploy, test, deployments };
}

const loams = (...words) => runWarm(words, { env: acme.credentials });
const tokenOf = async (org, role) =>
  server.as((await server.api("POST", `/v1/tokens?org=${org}`, { role })).json.token);

beforeAll(async () => {
  server = await serve();
  for (const name of ["acme", "rival"]) await server.api("POST", "/v1/orgs", { name });
  acme = await tokenOf("acme", "developer");
});

describe("the console", () => {
  test("makes a project, saves, tests, binds and deploys it, and a new folder can pull it all", async () => {
    const it = consoleOn("fresh");
    expect((await it.api("GET", "/workspace")).status).toBe(404);
    const manifest = stringify({ project: "fresh", functions: { hello: typed("hello") } });
    const { files } = await it.edit({ "loams.toml": manifest, "src/hello.ts": "export default (" });
    expect(files[1]).toMatchObject({ path: "src/hello.ts", base: null, edited: { by: expect.any(String) } });
    expect(await it.save()).toEqual({ log: expect.stringContaining("src/hello.ts:1:"), versions: null });
    expect(await it.deployments()).toEqual([]);

    await it.edit({ "src/hello.ts": giving("console") });
    expect(await it.save()).toMatchObject({ log: "", versions: [{ function: "hello", number: 1 }] });
    expect(await it.test("hello")).toBe("console");
    const routes = [{ method: "GET", path: "/", function: "hello" }];
    const bound = stringify({ endpoints: { api: { kind: "http", routes, auth: [{ type: "public" }] } } });
    await it.edit({ "loams.toml": (text) => `${text}\n${bound}` });
    const { activation } = await it.deploy();
    expect((await get(activation.endpoints[0].url)).json).toBe("console");

    const folder = join(scratch(), "new");
    expect((await loams("pull", folder)).stderr).toContain("--project");
    expect((await acme.cli("pull", folder, "--project", "fresh")).files).toEqual([
      { path: "loams.toml", outcome: "created" },
      { path: "src/hello.ts", outcome: "created" },
    ]);
    expect(read(folder, ".loams/.gitignore")).toBe("*\n");
    expect(newOnes(await acme.cli("save", folder))).toEqual([]);
    await acme.deploy(folder);
    expect(await it.edited()).toEqual([]);
    const another = scratch();
    expect((await acme.cli("pull", another, "--project", "fresh")).files).toHaveLength(2);
    expect((await loams("pull", another, "--project", "other")).stderr).toContain('the folder of "fresh"');
  });

  test("never lets a stale save overwrite a newer one, and lets people in different files be", async () => {
    const it = consoleOn("races");
    await acme.deploy(folderOf("races"));
    const before = await it.workspace();
    const { path, digest: replaces, content } = before.files[1];
    const rivals = await Promise.all(
      [1, 2, 3, 4].map((n) => it.patch([{ path, content: giving(n), replaces }])),
    );
    expect(rivals.map(({ status }) => status).sort()).toEqual([200, 409, 409, 409]);
    const creating = (name) => ({ path: name, content: "", replaces: null });
    await Promise.all(["a.ts", "b.ts", "c.ts"].map((name) => it.patch([creating(name)])));
    expect(await it.edited()).toEqual(["a.ts", "b.ts", "c.ts", path]);

    const refused = await it.patch([creating("d.ts"), creating("a.ts"), { path, content: null, replaces }]);
    expect(refused.json.error).toMatchObject({
      code: "CONFLICT",
      message: expect.stringMatching(/^a.ts, src\/hello.ts /),
    });
    for (const what of ["versions", "deployments"])
      expect((await it.api("POST", `/workspace/${what}`, { revision: before.revision })).status).toBe(409);
    expect(await it.edit({ "a.ts": null, "b.ts": null, "c.ts": null, [path]: content })).toEqual(before);

    const { revision } = await it.edit({ [path]: giving("overtaken") });
    const deploying = it.api("POST", "/workspace/deployments", { revision });
    using database = new DatabaseSync(join(server.data, "loams.sqlite"), { readOnly: true });
    const builds = database.prepare("select id from builds where project = 'races'");
    await expect.poll(() => builds.all(), { interval: 5 }).toHaveLength(1);
    await it.edit({ [path]: giving("newer") });
    expect((await deploying).status).toBe(409);
    expect(await it.deployments()).toHaveLength(1);
  });

  test("rebuilds only what an edit has changed, and keeps all else of a mixed project", async () => {
    const it = consoleOn("support");
    const folder = scratch({
      "src/app.ts": answering("app").source,
      "src/packaged.ts": 'import n from "vendored"; export default async () => n;',
      "node_modules/vendored/index.js": "export default 3;",
      "public/index.html": "site",
      "worker/wrangler.toml": stringify({
        name: "worker",
        main: "main.js",
        compatibility_date: "2025-01-01",
        assets: { directory: "../public" },
        triggers: { crons: ["0 0 1 1 *"] },
      }),
      "worker/main.js": "export default { fetch: () => new Response(), scheduled() {} };",
      ".dev.vars": "KEY=private",
    });
    cpSync(join(ROOT, "examples/support"), folder, {
      recursive: true,
      filter: (it) => !/support\/(?:\.loams|node_modules)/.test(it),
    });
    const functions = {
      app: { entry: "src/app.ts" },
      site: { contract: "static", dir: "public" },
      worker: { wrangler: "worker" },
      packaged: typed("packaged"),
    };
    write(folder, "loams.toml", `${read(folder, "loams.toml")}\n${stringify({ functions })}`);
    const first = await acme.cli("deploy", folder);
    const paths = (await it.workspace()).files.map(({ path }) => path);
    expect(paths).toEqual(expect.arrayContaining(["loams.toml", "schemas/ticket.json", "src/tickets.ts"]));
    expect(paths.join()).not.toMatch(/app\.ts|node_modules|public|worker|dev\.vars|package\.json/);

    await it.edit({ "src/notes.ts": giving("edited") });
    expect(newOnes((await it.save()).versions)).toEqual(["notes"]);
    const { log, activation } = await it.deploy();
    expect(log).toBe("");
    const others = ({ functions }) => functions.filter(({ name }) => name !== "notes");
    expect(others(activation)).toEqual(others(first));
    expect(activation.functions).not.toEqual(first.functions);
    expect((await get(activation.functions.find(({ name }) => name === "site").urls[0])).text).toBe("site");
    expect((await it.api("GET", "/schedules")).text).toContain("worker-cron-1");

    const { content: manifest } = (await it.workspace()).files[0];
    await it.edit({ "loams.toml": manifest.replace('"close_stale"', '"open_ticket"') });
    expect((await it.save()).log).toContain("schedules.nightly.input: open_ticket refuses it");
    await it.edit({ "loams.toml": manifest, "src/packaged.ts": (text) => `${text}\n` });
    expect((await it.save()).log).toContain("the server installs no packages");
  });

  test("deploys no function that it can't build and has no good build of, but still saves", async () => {
    const it = consoleOn("mixed");
    const files = {
      "src/shared.ts": 'export default "shared";',
      "src/hello.ts": 'import text from "./shared.ts"; export default async () => text;',
      "src/app.ts": 'import text from "./shared.ts"; export default { fetch: () => new Response(text) };',
    };
    const folder = folderOf("mixed", files, { hello: typed("hello"), app: { entry: "src/app.ts" } });
    const failure = async () => {
      const { log, activation } = await it.deploy();
      expect([activation, (await it.deployments())[0]]).toMatchObject([
        null,
        { status: "failed", build_log: log },
      ]);
      return log;
    };
    await acme.deploy(folder);
    await it.edit({ "loams.toml": (text) => `${text}\n[functions.more]\nentry = "src/app.ts"` });
    expect(await failure()).toMatch(/^more: error: it is new; .*`loams pull` and deploy from the folder/);
    await it.edit({ "loams.toml": read(folder, "loams.toml") });
    await acme.cli("save", folder);
    expect((await it.deploy()).activation.functions).toHaveLength(2);

    await it.edit({ "src/shared.ts": 'export default "edited";' });
    expect(await failure()).toContain("app: error: it has changed");
    expect((await it.save()).log).toContain("app: warning: it has changed");
    expect(await it.test("hello")).toBe("edited");
    await it.edit({ "loams.toml": (text) => text.replace('"mixed"', '"other"') });
    expect(await failure()).toContain('project: is "other"');
    await setSecret(await tokenOf("acme", "admin"), "mixed", "KEY", "very-private");
    await it.edit({ "loams.toml": 'project = "mixed"\nvery-private = 1' });
    expect(await failure()).toMatch(/^(?!.*very-private).*unknown key/s);
    expect((await it.deployments()).map(({ number }) => number)).toEqual([6, 5, 4, 3, 2, 1]);
  });

  test("releases only the deployment that it has shown", async () => {
    const it = consoleOn("released");
    const [old, { id }] = [await acme.deploy(folderOf("released")), await acme.deploy(folderOf("released"))];
    expect((await it.api("POST", `/release?deployment=${old.id}`)).status).toBe(409);
    expect((await it.api("POST", `/release?deployment=${id}`)).json).toMatchObject({ id });
  });

  test("is closed to viewers and other orgs, and its edits are in backups and go with the project", async () => {
    const it = consoleOn("guarded");
    const edited = await it.edit({ "private.ts": "\0é" });
    const [viewer, rival] = [await tokenOf("acme", "viewer"), await tokenOf("rival", "admin")];
    const { revision } = edited;
    for (const [method, path, body, toRival] of [
      ["GET", "/workspace", undefined, 404],
      ["PATCH", "/workspace", { files: [{ path: "private.ts", content: "", replaces: null }] }, 409],
      ["POST", "/workspace/versions", { revision }, 404],
      ["POST", "/workspace/deployments", { revision }, 404],
    ]) {
      expect((await consoleOn("guarded", viewer).api(method, path, body)).status).toBe(403);
      const { status, text } = await consoleOn("guarded", rival).api(method, path, body);
      expect([status, text.includes("private")]).toEqual([toRival, false]);
    }
    const taken = await runWarm(["save", folderOf("guarded")], { env: rival.credentials });
    expect(taken.stderr).toMatch(/^(?!.*private).*is taken/s);

    const [backup, data] = ["backup", "data"].map((name) => join(scratch(), name));
    await server.cli("backup", "--out", backup);
    expect((await runWarm(["restore", backup, "--data", data])).status).toBe(0);
    const restored = (await serve({ data })).as(acme.credentials.LOAMS_TOKEN);
    expect(await consoleOn("guarded", restored).workspace()).toEqual(edited);

    await server.api("DELETE", "/v1/projects/guarded");
    await it.api("POST", "/failed-builds", { build_log: "" });
    expect(await it.workspace()).toMatchObject({ editable: true, files: [] });
  });
});

describe("the CLI", () => {
  const HELLO = "src/hello.ts";
  const replace = (folder, ...pair) => write(folder, HELLO, read(folder, HELLO).replace(...pair));

  test("refuses to drop edits until they are pulled or discarded, and so does the server", async () => {
    const it = consoleOn("pulled");
    const windows = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;
    const folder = folderOf("pulled", { [HELLO]: windows(LINES + giving("folder")), "tsconfig.json": "{}" });
    await acme.deploy(folder);
    const { files, revision } = await it.edit({ [HELLO]: (text) => text.replace("one", "1") });
    expect(files.slice(1)).toMatchObject([
      { base: LINES + giving("folder") },
      { path: "tsconfig.json", base: null },
    ]);
    replace(folder, "five", "5");
    const mine = read(folder, HELLO);
    expect(await loams("deploy", folder)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^(?!.*Building).*src\/hello.ts.*loams pull.*--discard-edits/s),
    });

    await it.edit({ "new.json": "{}" });
    const { snapshot } = await buildProject(loadProject(folderOf("pulled")));
    for (const workspace_revision of [undefined, revision]) {
      const { error } = (await it.api("POST", "/deployments", { snapshot, workspace_revision })).json;
      expect(error).toMatchObject({ code: "CONFLICT", message: expect.stringContaining("new.json") });
    }
    expect(await it.deployments()).toHaveLength(1);

    expect((await acme.cli("pull", folder)).files.map(({ outcome }) => outcome)).toEqual([
      "created",
      "merged",
    ]);
    expect(read(folder, HELLO)).toBe(mine.replace("one", "1"));
    write(folder, HELLO, mine);
    expect((await loams("deploy", folder)).stderr).toContain("edits to src/hello.ts;");
    await acme.cli("pull", folder);
    replace(folder, "// 1", "// uno");
    await acme.deploy(folder);
    expect(await it.edited()).toEqual([]);

    await it.edit({ [HELLO]: giving("unwanted") });
    const discarded = await loams("deploy", folder, "--discard-edits");
    expect(discarded).toMatchObject({ status: 0, stderr: expect.stringContaining("edits to src/hello.ts") });
    expect([await it.edited(), await it.test("hello")]).toEqual([[], "folder"]);
  });

  test("guards a deployed edit until a deploy that has it succeeds, whatever else a folder does", async () => {
    const it = consoleOn("hotfix");
    const [mine, stale] = [folderOf("hotfix"), folderOf("hotfix")];
    await acme.deploy(mine);
    await it.edit({ [HELLO]: LINES + giving("hotfix") });
    await it.deploy();
    const before = await it.workspace();
    await acme.cli("pull", mine);
    replace(mine, "hotfix", "experiment");
    expect((await run(["invoke", "hello"], { env: acme.credentials, cwd: mine })).stdout).toContain(
      "experiment",
    );
    write(mine, "loams.toml", `${read(mine, "loams.toml")}secrets = ["UNSET"]\n`);
    expect((await loams("deploy", mine)).stderr).toContain("UNSET");

    expect(await it.workspace()).toEqual(before);
    expect((await loams("deploy", stale)).stderr).toContain("loams pull");
    await it.deploy();
    expect(await it.test("hello")).toBe("hotfix");
  });

  test("takes back a pulled edit that the console has reverted", async () => {
    const it = consoleOn("reverted");
    const folder = folderOf("reverted");
    const original = read(folder, HELLO);
    await acme.deploy(folder);
    await it.edit({ [HELLO]: LINES + giving("oops") });
    await acme.cli("pull", folder);
    replace(folder, "one", "1");
    await it.edit({ [HELLO]: original });
    expect((await loams("deploy", folder)).stderr).toContain("loams pull");
    expect((await acme.cli("pull", folder)).files).toEqual([{ path: HELLO, outcome: "merged" }]);
    expect(read(folder, HELLO)).toBe(original.replace("one", "1"));
    await acme.deploy(folder);
  });

  test("marks conflicts, keeps a changed file that the console deleted, and goes on once they are settled", async () => {
    const it = consoleOn("conflicts");
    const imports = 'import "./gone.ts";\nimport "./kept.ts";\n';
    const files = { [HELLO]: imports + LINES + giving(1), "src/gone.ts": "", "src/kept.ts": "" };
    const folder = folderOf("conflicts", files);
    await acme.deploy(folder);
    const theirs = (text) => text.replace(imports, "").replace("three", "theirs");
    await it.edit({ [HELLO]: theirs, "src/gone.ts": null, "src/kept.ts": null });
    replace(folder, "three", "mine");
    write(folder, "src/kept.ts", "// changed");

    const { status, stdout } = await loams("pull", folder);
    expect([status, stdout]).toEqual([
      1,
      expect.stringMatching(/deleted +src\/gone.ts\nconflict .*\nkept .*you have changed/),
    ]);
    expect(readdirSync(join(folder, "src"))).toEqual(["hello.ts", "kept.ts"]);
    const marked = "<<<<<<< folder\n// mine\n=======\n// theirs\n>>>>>>> console\n";
    expect(read(folder, HELLO)).toBe(LINES.replace("// three\n", marked) + giving(1));
    expect(await loams("pull", folder)).toMatchObject({
      status: 1,
      stdout: expect.stringContaining("unresolved"),
    });

    replace(folder, marked, "// mine\n");
    await it.edit({ [HELLO]: (text) => text.replace("=> 1", "=> 2") });
    expect((await acme.cli("pull", folder)).files).toEqual([{ path: HELLO, outcome: "merged" }]);
    await acme.deploy(folder);
    expect(await it.test("hello")).toBe(2);
  });

  test("writes through no link, and no path that the server should have refused", async () => {
    const [folder, outside] = [folderOf("links"), scratch()];
    await acme.deploy(folder);
    await consoleOn("links").edit({ "lib/a.ts": "a", "dangling.ts": "b", "fine.ts": "c" });
    symlinkSync(outside, join(folder, "lib"));
    symlinkSync(join(outside, "target.ts"), join(folder, "dangling.ts"));
    expect(await loams("pull", folder)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("dangling.ts, lib/a.ts"),
    });
    expect([readdirSync(outside), read(folder, "fine.ts")]).toEqual([[], "c"]);
    expect((await loams("deploy", folder)).status).toBe(1);

    const workspace = await consoleOn("links").workspace();
    workspace.files[0].path = ".hidden/a.ts";
    const host = await upstream((_request, response) => response.end(JSON.stringify(workspace)));
    const env = { ...acme.credentials, LOAMS_URL: `http://${host}` };
    expect((await runWarm(["pull", folder], { env })).stderr).toContain("begins with a dot");
    expect(existsSync(join(folder, ".hidden"))).toBe(false);
  });

  test("deploys without sources that are too large or have no manifest, and the console then can't edit", async () => {
    const it = consoleOn("large");
    const folder = folderOf("large");
    await acme.deploy(folder);
    // The second is within the limit of the sources, but twice as long in JSON.
    for (const [filler, cause] of [
      [" ".repeat(LIMITS.sourceBytes), "4 MiB"],
      ["\t".repeat(LIMITS.sourceBytes - 200), "8 MiB"],
    ]) {
      write(folder, HELLO, giving(1) + filler);
      const { status, stderr } = await loams("deploy", folder);
      expect([status, stderr]).toEqual([0, expect.stringMatching(`the sources are not sent.*${cause}`)]);
    }
    const { revision, ...rest } = await it.workspace();
    expect(rest).toMatchObject({ editable: false, files: [] });
    expect((await it.patch([{ path: "loams.toml", content: "", replaces: null }])).status).toBe(409);
    expect((await it.api("POST", "/workspace/deployments", { revision })).status).toBe(409);

    rmSync(join(folder, "loams.toml"));
    write(
      folder,
      "wrangler.toml",
      stringify({ name: "plain", main: "app.js", compatibility_date: "2025-01-01" }),
    );
    write(folder, "app.js", answering("").source);
    expect((await loams("deploy", folder)).stderr).not.toContain("sources");
    expect((await consoleOn("plain").workspace()).editable).toBe(false);
  });

  test("dev goes on serving while there are edits, and rebuilds once they are pulled", async () => {
    const app = (text) => answering(text).source;
    const functions = { hello: typed("hello"), app: { entry: "app.ts" } };
    const folder = folderOf("local", { "app.ts": app("first") }, functions);
    const dev = start(["dev", folder, ...FREE_PORTS]);
    await dev.says("Try it");
    await expect.poll(() => existsSync(join(folder, ".loams/server.json"))).toBe(true);
    const { url, admin_url } = JSON.parse(read(folder, ".loams/server.json"));
    const headers = {
      authorization: `Bearer ${read(folder, ".loams/admin-token").trim()}`,
      "content-type": "application/json",
    };
    const api = (method, path, body) =>
      get(admin_url + path, { method, headers, body: JSON.stringify(body) });
    const it = consoleOn("local", { api });
    await it.edit({ [HELLO]: giving("console") });

    write(folder, "app.ts", app("second"));
    await dev.says(/edits to src\/hello.ts; run `loams pull`.*\nStill serving/);
    expect([(await get(url)).text, await it.edited()]).toEqual(["first", [HELLO]]);
    expect((await run(["pull"], { cwd: folder })).status).toBe(0);
    await dev.says("Rebuilt");
    expect([(await get(url)).text, await it.edited(), await it.test("hello")]).toEqual([
      "second",
      [],
      "console",
    ]);
  });
});
