/** Images on their way into a real registry, some through a front that misbehaves as registries do. */
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request as send } from "node:http";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { getCACertificates, setDefaultCACertificates } from "node:tls";
import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { TREE_FILE } from "../../model/app.ts";
import { sha256 } from "../../model/digest.ts";
import { Images } from "../../runners/knative/images/images.ts";
import { built } from "../conformance/contract.ts";
import { scratch } from "../support/cleanup.ts";
import { gate, times, upstream } from "../support/http.ts";
import { appArtifact, NEVER } from "../support/images.ts";
import { lacks } from "../support/machine.ts";
import { AUTH, IMAGE_TOOLS, LOGIN, layoutOf, OCI, skopeo, startRegistry } from "../support/registry.ts";

const onPlatform = (architecture, more) => ({ architecture, ...more, tar: randomBytes(200_000) });
const digestIn = (image) => image.split("@")[1];
const nameIn = (image) => image.split("@")[0];

/** Passes a request on as it is. */
function pass(host, request, response) {
  const { method, url, headers } = request;
  const onward = send(`http://${host}${url}`, { method, headers }, (answer) =>
    pipeline(answer, response.writeHead(answer.statusCode, answer.headers), () => {}),
  );
  pipeline(request, onward, () => {});
}

/** Stands before a registry. `intercept` returns something if it has dealt with a request. */
async function frontOf({ host }, intercept = () => {}) {
  const seen = [];
  const own = await upstream((request, response) => {
    const line = `${request.method} ${request.url}`;
    seen.push(line);
    if (!intercept(line, response, request)) pass(host, request, response);
  });
  return { host: own, seen, count: (pattern) => seen.filter((line) => pattern.test(line)).length };
}

function loggedIn(logins) {
  return { HOME: scratch({ ".docker/config.json": JSON.stringify({ auths: logins }) }) };
}

describe.skipIf(lacks(...IMAGE_TOOLS))("pushing an image", () => {
  const AMD64 = layoutOf(onPlatform("amd64"));
  let basic;
  let bearer;
  let open;
  let revision;
  let artifact;

  beforeAll(async () => {
    [basic, bearer, open] = await Promise.all(
      ["htpasswd", "token", "none"].map((auth) => startRegistry({ auth })),
    );
    await Promise.all([basic, bearer, open].map((registry) => registry.push(AMD64, "base/node:24")));
    [revision, artifact] = await built({ vars: { PASSWORD: "hunter2" } });
  });

  /** Each has a prefix of its own, so nothing is there yet. The base is in the same registry unless `node` says else. */
  function imagesIn({ host }, { node = `${host}/base/node:24`, env, ...options } = {}) {
    env ??= loggedIn({ [host]: { auth: AUTH } });
    return new Images({ repository: `${host}/${randomUUID()}`, baseImages: { node }, env, ...options });
  }
  const push = (registry, options) => imagesIn(registry, options).imageOf(revision, artifact, NEVER);
  const failure = (pushing) => pushing.then(expect.unreachable, (error) => error);

  /** skopeo verifies every digest on the way. */
  const expectWhole = ({ host, authFile }, image) =>
    skopeo(
      ...["copy", "--all", "--src-tls-verify=false", "--authfile", authFile],
      ...[`docker://${image.replace(/^[^/]*/, host)}`, `dir:${scratch()}`],
    );

  test("the digest depends on the artifact and the base, and not on the time, registry, owner or vars", async () => {
    const first = await push(basic);
    vi.useFakeTimers({ toFake: ["Date"], now: new Date("2031-05-05") });
    onTestFinished(() => vi.useRealTimers());
    const elsewhere = { ...revision, org: "globex", function: "other", vars: {} };
    const reordered = { ...artifact, files: new Map([...artifact.files].reverse()) };
    expect(digestIn(await imagesIn(open).imageOf(elsewhere, reordered, NEVER))).toBe(digestIn(first));

    const [, changed] = await built({ source: "export default { fetch: () => new Response() };" });
    expect(digestIn(await imagesIn(open).imageOf(revision, changed, NEVER))).not.toBe(digestIn(first));
    expect((await basic.inspect(first, "--config")).config).toEqual({
      User: "65532:65532",
      ExposedPorts: { "8080/tcp": {} },
      Env: [
        ...["PATH=/usr/local/bin:/usr/bin", "HOME=/tmp", "LANG=C.UTF-8", "NODE_ENV=production"],
        ...["PYTHONUNBUFFERED=1", "PORT=8080"],
      ],
      Entrypoint: ["node", "/loams/_port-server.mjs", "node.mjs"],
      WorkingDir: "/app",
    });
  });

  test("a base in the same registry is mounted, and what is there is not sent again", async () => {
    const front = await frontOf(bearer);
    const repository = `${front.host}/${randomUUID()}`;
    const images = imagesIn(front, { repository });
    const [image, ...others] = await times(3, () => images.imageOf(revision, artifact, NEVER));
    expect(others).toEqual([image, image]);
    await expectWhole(bearer, image);
    // The bootstrap, the function and the configuration go up. Only the base's configuration comes down.
    expect([front.count(/^PUT .*uploads/), front.count(/^GET .*blobs/)]).toEqual([3, 1]);

    front.seen.length = 0;
    expect(await imagesIn(front, { repository }).imageOf(revision, artifact, NEVER)).toBe(image);
    expect(front.count(/^(PUT|POST)/)).toBe(0);
  });

  test("a public base in another registry crosses once for all projects, with no login sent there", async () => {
    const offered = [];
    const source = await frontOf(bearer, (_line, _response, { headers }) => void offered.push(headers));
    const images = imagesIn(basic, { node: `${source.host}/base/node:24` });
    const one = await images.imageOf(revision, artifact, NEVER);
    const other = await images.imageOf({ ...revision, org: "globex" }, artifact, NEVER);
    expect(nameIn(one)).not.toBe(nameIn(other));
    await Promise.all([one, other].map((image) => expectWhole(basic, image)));
    expect(source.count(/^GET .*blobs/)).toBe(2);
    expect(JSON.stringify(offered)).not.toContain(AUTH);
  });

  test("an app's tree is a layer as it stands, and a tree that is none is refused", async () => {
    const start = { cwd: "", command: ["/usr/local/bin/node", "a.js"] };
    const app = await appArtifact({ start }, { "a.js": "" });
    const { layers } = await open.inspect(await imagesIn(open).imageOf(revision, app, NEVER));
    expect(layers.slice(1).map((it) => it.digest)).toEqual([`sha256:${sha256(app.files.get(TREE_FILE))}`]);

    const broken = await appArtifact({ start }, gzipSync("no tar ".repeat(100)));
    expect(await failure(imagesIn(open).imageOf(revision, broken, NEVER))).toMatchObject({
      kind: "Artifact",
      message: expect.stringContaining("the app's files can't be read"),
    });
  });

  test("what has no base image, or no Node bundle, is refused with the reason", async () => {
    const ruby = await appArtifact({ start: { cwd: "", command: ["ruby", "app.rb"] } });
    const workerdOnly = {
      ...artifact,
      index: { ...artifact.index, unsupported: { node: "it needs workerd" } },
    };
    for (const [refused, reason] of [
      [ruby, /no base image for "ruby", only for node\. .*knative\.base_images.*`image`/],
      [workerdOnly, /can't run this build: it needs workerd/],
    ]) {
      expect(await failure(imagesIn(open).imageOf(revision, refused, NEVER))).toMatchObject({
        kind: "Unsupported",
        message: expect.stringMatching(reason),
      });
    }
  });

  test("a named image is taken as it is, with no registry asked, unless it is another org's", async () => {
    const front = await frontOf(open);
    const images = imagesIn(front);
    const pushed = await images.imageOf(revision, artifact, NEVER);
    const start = { cwd: "", command: ["node"] };
    const name = async (image, org) =>
      images.imageOf({ ...revision, org }, await appArtifact({ start, image }), NEVER);
    const outside = `${front.host}/theirs/app:1@${digestIn(pushed)}`;

    front.seen.length = 0;
    expect([await name(outside, "globex"), await name(pushed, revision.org)]).toEqual([outside, pushed]);
    await expect(name(pushed, "globex")).rejects.toThrow(/belongs to another org/);
    await expect(name(pushed.replace("/", "/a/../"), "globex")).rejects.toThrow(/not a valid name/);
    expect(front.seen).toEqual([]);
  });

  describe("on a base of several platforms", () => {
    const MANY = layoutOf(onPlatform("s390x"), onPlatform("amd64"), onPlatform("arm64", { variant: "v8" }));
    let node;
    beforeAll(async () => {
      node = await open.push(MANY, "base/many:oci");
    });

    test("it is an index of those asked for, the same from Docker's format, and outlives garbage collection", async () => {
      const own = await startRegistry();
      const image = await push(own, { node });
      const { mediaType, manifests } = await own.inspect(image);
      expect([mediaType, ...manifests.map((it) => it.platform)]).toEqual([
        `${OCI}.index.v1+json`,
        { os: "linux", architecture: "amd64" },
        { os: "linux", architecture: "arm64", variant: "v8" },
      ]);
      expect((await own.collectGarbage()).status).toBe(0);
      await expectWhole(own, image);

      const docker = await open.push(MANY, "base/many:docker", "--format", "v2s2");
      expect((await open.inspect(docker)).mediaType).toContain("docker.distribution.manifest.list");
      expect(digestIn(await push(open, { node: docker }))).toBe(digestIn(image));
    });

    test("one platform gives the image that its manifest, named by digest, gives", async () => {
      const [{ digest }] = (await open.inspect(node)).manifests;
      const platforms = ["linux/s390x"];
      const image = await push(open, { node, platforms });
      expect(await open.inspect(image, "--config")).toMatchObject({ architecture: "s390x" });
      expect(digestIn(await push(open, { node: `${node}@${digest}`, platforms }))).toBe(digestIn(image));
    });

    test("a platform that it lacks is refused with those that it has", async () => {
      await expect(push(open, { node, platforms: ["linux/riscv64"] })).rejects.toThrow(
        "it is for linux/s390x, linux/amd64, linux/arm64/v8, and knative.platforms asks for linux/riscv64",
      );
    });
  });

  describe("logging in", () => {
    test("an identity token is exchanged for access", async () => {
      const env = loggedIn({ [bearer.host]: { identitytoken: LOGIN.identityToken } });
      expect(await bearer.inspect(await push(bearer, { env }))).toHaveProperty("layers.length", 3);
    });

    test("access that has run out is renewed, also in the middle of an upload", async () => {
      let stale;
      const front = await frontOf(bearer, (line, _response, { headers }) => {
        if (/^PUT .*uploads/.test(line)) stale ??= headers.authorization;
        if (stale && headers.authorization === stale) headers.authorization = "Bearer expired";
      });
      await expectWhole(bearer, await push(front));
      expect(front.count(/^PUT .*uploads/)).toBe(4);
    });

    test.each([
      ["no password", () => basic, undefined, /wants a password, and the server has none/],
      [
        "a wrong password",
        () => basic,
        { username: "a", password: "hunter2" },
        /401 \(UNAUTHORIZED\).*login/,
      ],
      ["no right to push", () => bearer, undefined, /be pushed: .* 401 \(UNAUTHORIZED\).*login/],
      ["a wrong token", () => bearer, { identitytoken: "hunter2" }, /401 when asked for a token.*login/],
    ])("%s fails with advice, and no secret", async (_what, registry, login, advice) => {
      const error = await failure(push(registry(), { env: loggedIn({ [registry().host]: login }) }));
      expect(error).toMatchObject({
        kind: "Provider",
        started: false,
        message: expect.stringMatching(advice),
      });
      expect(error.message).not.toMatch(new RegExp(`hunter2|${btoa("a:hunter2")}`));
    });

    test("a blob store that the registry leads to gets no credentials, and can't ask for them", async () => {
      const offered = [];
      let isAsking = false;
      const store = await frontOf(basic, (_line, response, { headers }) => {
        offered.push(headers.authorization);
        headers.authorization = `Basic ${AUTH}`;
        const challenge = { "www-authenticate": `Bearer realm="http://${store.host}/token"` };
        return isAsking && response.writeHead(401, challenge).end();
      });
      const front = await frontOf(basic, (line, response, { url, headers }) => {
        if (/^GET .*blobs/.test(line) && headers.authorization)
          return response.writeHead(307, { location: `http://${store.host}${url}?signed=hunter2` }).end();
        const { writeHead } = response;
        response.writeHead = (status, { location, ...rest }) =>
          writeHead.call(response, status, { ...rest, location: `http://${store.host}${location}` });
      });
      const source = await frontOf(front);
      const env = loggedIn({ [front.host]: { auth: AUTH }, [source.host]: { auth: AUTH } });
      await expectWhole(basic, await push(front, { node: `${source.host}/base/node:24`, env }));
      expect([store.count(/^GET/), store.count(/^PUT/)]).toEqual([2, 4]);

      isAsking = true;
      const { message } = await failure(push(front));
      expect(message).toContain(`${store.host} answered 401`);
      expect(message).not.toContain("hunter2");
      expect(new Set(offered)).toEqual(new Set([undefined]));
    });
  });

  test("TLS is verified, passes through HTTPS_PROXY, and gives way to plain HTTP only where that is set", async () => {
    const secure = await startRegistry({ tls: true });
    const options = { node: `${open.host}/base/node:24`, plainHttp: [open.host] };
    await expect(push(secure, options)).rejects.toThrow(/SELF_SIGNED_CERT.*NODE_EXTRA_CA_CERTS/);
    await expect(push(basic, options)).rejects.toThrow(/ERR_SSL.*knative\.plain_http/);
    await expect(push(bearer, { plainHttp: [bearer.host] })).rejects.toThrow(/leads to .* without TLS/);

    const trusted = getCACertificates();
    setDefaultCACertificates([readFileSync(secure.certificate, "utf8")]);
    const tunnels = [];
    const tunnel = ({ url }, near) => {
      tunnels.push(url);
      near.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(near, connect(secure.host.split(":")[1], "127.0.0.1"), near, () => {});
    };
    vi.stubEnv(
      "https_proxy",
      `http://${await upstream(undefined, () => createServer().on("connect", tunnel))}`,
    );
    vi.stubEnv("no_proxy", "");
    onTestFinished(() => {
      setDefaultCACertificates(trusted);
      vi.unstubAllEnvs();
    });
    await expectWhole(secure, await push(secure, options));
    expect(new Set(tunnels)).toEqual(new Set([secure.host]));
  });

  describe("when a registry misbehaves", () => {
    test("each step is tried again after 429, 5xx or a broken connection", async () => {
      const faults = new Map([
        [/^GET .*manifests/, (response) => response.writeHead(429, { "retry-after": "0" }).end()],
        [/^HEAD .*blobs/, (response) => response.writeHead(502).end()],
        [/^HEAD .*manifests/, (response) => response.writeHead(403).end()],
        [/^POST/, (response) => response.destroy()],
        [/^PUT .*uploads/, (response) => response.writeHead(503).end()],
        [/^PUT .*manifests/, (response) => response.writeHead(500).end()],
      ]);
      const { digest } = (await open.inspect(`${open.host}/base/node:24`)).layers[0];
      faults.set(new RegExp(`^GET .*${digest}`), (response) => {
        response.write("a start", () => response.destroy());
      });
      const breakOnce = (line, response) => {
        const [pattern, fault] = [...faults].find(([it]) => it.test(line)) ?? [];
        fault?.(response);
        return faults.delete(pattern);
      };
      const [front, source] = await times(2, () => frontOf(open, breakOnce));
      await expectWhole(open, await push(front, { node: `${source.host}/base/node:24` }));
      expect(faults.size).toBe(0);
    });

    test("a mount that is refused becomes a copy", async () => {
      const front = await frontOf(
        open,
        (line, response) => /mount=/.test(line) && response.writeHead(403).end(),
      );
      await expectWhole(open, await push(front));
      expect(front.count(/^PUT .*uploads/)).toBe(4);
    });

    test.each([
      [503, {}, 7],
      [429, { "retry-after": "3600" }, 1],
      [404, {}, 1],
    ])(
      "a lasting %i (%o) is given up after %i tries, and only its code is told",
      async (status, headers, tries) => {
        const body = JSON.stringify({ errors: [{ code: "SOME_CODE", message: "hunter2" }] });
        const front = await frontOf(open, (_line, response) => response.writeHead(status, headers).end(body));
        expect((await failure(push(front))).message).toBe(
          `The base image ${front.host}/base/node:24 can't be used: ${front.host} answered ${status} (SOME_CODE) when asked for it`,
        );
        expect(front.seen).toHaveLength(tries);
      },
    );

    test.each([
      ["a changed layer", "layer", ({ size }) => randomBytes(size), /does not have that digest/],
      ["a layer that goes on", "layer", ({ size }) => randomBytes(size + 1), /sent more than \d+ bytes/],
      ["a changed configuration", "config", () => "{}", /does not have that digest/],
      ["a manifest that goes on", "manifest", () => " ".repeat(5 << 20), /sent more than 4194304 bytes/],
      ["a web page", "manifest", () => "<html>", /no container image/],
    ])("%s of the base is not taken", async (_what, part, bodyFor, reason) => {
      const { layers, config } = await open.inspect(`${open.host}/base/node:24`);
      const target = { layer: layers[0], config, manifest: { digest: "manifests/24" } }[part];
      const swap = (line, response) => line.endsWith(target.digest) && response.end(bodyFor(target));
      const [front, source] = [await frontOf(open), await frontOf(open, swap)];
      await expect(push(front, { node: `${source.host}/base/node:24` })).rejects.toThrow(reason);
      expect(front.count(/^PUT .*manifests/)).toBe(0);
    });

    test("redirects have an end", async () => {
      const front = await frontOf(open, (_line, response) =>
        response.writeHead(302, { location: "/" }).end(),
      );
      await expect(push(front)).rejects.toThrow(/answered 302/);
    });

    test("a push that is called off ends at once, and so does its request", async () => {
      const silent = await gate();
      const calledOff = new AbortController();
      const pushing = failure(imagesIn(silent).imageOf(revision, artifact, calledOff.signal));
      await expect.poll(() => silent.waiting).toHaveLength(1);
      const closed = once(silent.waiting[0], "close");
      calledOff.abort();
      expect(await pushing).toMatchObject({ kind: "DeadlineExceeded", started: false });
      await closed;
    });
  });
});
