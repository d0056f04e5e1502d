import { readFileSync, readlinkSync } from "node:fs";
import { createServer } from "node:https";
import { createServer as createSocketServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { selfSigned } from "../support/certificate.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import { residentHost } from "../support/host.ts";
import { get, upstream } from "../support/http.ts";
import { project, serve } from "../support/loams.ts";
import { lacks, workerdsOf } from "../support/machine.ts";

/** Run by Node with the sandbox's full rights, as code that had broken out of its isolate would be. */
const ESCAPED = `
  import fs from "node:fs";
  import net from "node:net";
  const [file, socket, port] = process.argv.slice(2);
  const fails = (attempt) => Promise.try(attempt).then(() => false, () => true);
  const dial = (...to) => new Promise((resolve, reject) => net.connect(...to, resolve).on("error", reject));
  console.log(JSON.stringify({
    env: Object.keys(process.env).filter((name) => !["PWD", "HOME"].includes(name)),
    file: await fails(() => fs.readFileSync(file)),
    passwd: await fails(() => fs.readFileSync("/etc/passwd")),
    write: await fails(() => fs.writeFileSync("code/x", "")),
    socket: await fails(() => dial(socket)),
    port: await fails(() => dial(Number(port), "127.0.0.1")),
    signal: await fails(() => process.kill(${process.pid}, 0)),
  }));
  process.exit();`;

for (const isolation of ["bubblewrap", "runsc"]) {
  test.skipIf(lacks(isolation))(
    `native code in ${isolation} reaches no host file, variable, port or socket`,
    async () => {
      const secrets = scratch({ secret: "host only" });
      const neighbour = createSocketServer().listen(join(secrets, "http.sock"));
      atEnd(() => neighbour.close());
      const port = (await upstream(() => {})).split(":")[1];
      const { sandboxes } = await residentHost();
      const codeFolder = join(scratch({ "code/escaped.mjs": ESCAPED }), "code");

      const attempt = async (how) => {
        const sandbox = await sandboxes.start({
          isolation: how,
          org: "acme",
          program: process.execPath,
          args: ["code/escaped.mjs", join(secrets, "secret"), join(secrets, "http.sock"), port],
          env: {},
          codeFolder,
          memoryBytes: 1 << 28,
          prepare: async () => {},
        });
        const [output] = await Promise.all([text(sandbox.stdout), text(sandbox.stderr), sandbox.exited]);
        await sandbox.release();
        return JSON.parse(output);
      };
      const all = (failed) => ({
        file: failed,
        passwd: failed,
        write: failed,
        socket: failed,
        port: failed,
        signal: failed,
      });
      expect(await attempt(isolation)).toEqual({ env: [], ...all(true) });
      expect(await attempt("none")).toMatchObject(all(false));
    },
  );
}

describe.skipIf(lacks("bubblewrap", "openssl"))("a function", () => {
  const hits = [];
  let server;
  let urls;
  let listed;
  let unlisted;
  let capped;
  let secure;
  const fetched = async (url, fn = "app") =>
    (await get(`${urls[fn]}/fetch?url=${encodeURIComponent(url)}`)).json;

  beforeAll(async () => {
    const { key, certificate } = selfSigned(scratch(), "DNS:localhost");
    const tls = { key: readFileSync(key), cert: readFileSync(certificate) };

    const refusing = () => upstream((request, response) => response.end(String(hits.push(request.url))));
    [unlisted, capped] = [await refusing(), await refusing()];
    listed = await upstream((request, response) => {
      if (request.url === "/away") response.writeHead(302, { location: `http://${unlisted}/` });
      response.end(JSON.stringify(request.headers));
    });
    secure = await upstream(
      (_request, response) => response.end("over TLS"),
      (handler) => createServer(tls, handler),
    );

    server = await serve({ env: { HOST_SECRET: "canary", NODE_EXTRA_CA_CERTS: certificate } });
    const granted = [listed, secure, secure.replace("127.0.0.1", "localhost")];
    await server.cli("org", "update", "default", "--egress", ["*", ...granted, unlisted].join());
    const source = `
      import { connect } from "cloudflare:sockets";
      import fs from "node:fs";
      export default { async fetch(request) {
        const to = new URL(request.url).searchParams.get("to");
        const socket = await Promise.try(() => connect(to).opened).then(() => "open", () => "refused");
        return Response.json({ env: process.env, passwd: fs.existsSync("/etc/passwd"), socket });
      } };`;
    const functions = {
      app: { network: { allow: [...granted, capped] } },
      anywhere: { network: { allow: ["*"] } },
      closed: {},
    };
    urls = await server.deploy(
      project("shop", { ...functions, nosy: { source, vars: { OWN: "1" }, network: { allow: [unlisted] } } }),
    );
  });

  test("sees its own vars, and no host file, variable or raw socket", async () => {
    expect((await get(`${urls.nosy}/?to=${unlisted}`)).json).toEqual({
      env: { OWN: "1" },
      passwd: false,
      socket: "refused",
    });
  });

  test("runs under seccomp in namespaces of its own, as does the spare", async () => {
    await expect.poll(() => workerdsOf(server.pid)).toHaveLength(5);
    const engines = workerdsOf(server.pid);
    for (const pid of engines)
      expect(readFileSync(`/proc/${pid}/status`, "utf8")).toMatch(
        /CapEff:\s+0+\n.*NoNewPrivs:\s+1\nSeccomp:\s+2/s,
      );
    for (const kind of ["net", "mnt", "pid", "user"]) {
      expect(
        new Set([server.pid, ...engines].map((pid) => readlinkSync(`/proc/${pid}/ns/${kind}`))).size,
      ).toBe(6);
    }
  });

  test("reaches a listed host, which sees no platform header", async () => {
    const { status, text } = await fetched(`http://${listed}/`);
    expect([status, JSON.parse(text).host]).toEqual([200, listed]);
    expect(text).not.toContain("x-loams");
  });

  test("reaches a listed host over HTTPS, if its certificate is for that name", async () => {
    expect(await fetched(`https://${secure.replace("127.0.0.1", "localhost")}/`)).toEqual({
      status: 200,
      text: "over TLS",
    });
    expect((await fetched(`https://${secure}/`)).error).toContain("ERR_TLS_CERT_ALTNAME_INVALID");
  });

  test("reaches nothing else, and is told why", async () => {
    expect((await fetched(`http://${listed}/`, "closed")).error).toContain(
      "not in the function's network.allow",
    );
    expect((await fetched(`http://${unlisted}/`)).error).toContain("not in the function's network.allow");
    expect((await fetched(`http://${listed}/away`)).error).toContain("not in the function's network.allow");
    expect((await fetched(`http://${capped}/`)).error).toContain("is a private address");
    for (const host of [
      unlisted,
      unlisted.replace("127.0.0.1", "localhost"),
      unlisted.replace("127.0.0.1", "0x7f.1"),
    ]) {
      expect((await fetched(`http://${host}/`, "anywhere")).error).toContain("is a private address");
    }
    expect(hits).toEqual([]);
  });

  test("loses a host as soon as the org's policy does", async () => {
    await server.cli("org", "update", "default", "--egress", "");
    expect((await fetched(`http://${listed}/`)).error).toContain("not in the org's egress policy");
  });
});
