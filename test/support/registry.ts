/** A real registry on loopback, and base images for it made of this machine's programs. */
import { execFileSync } from "node:child_process";
import { randomUUID, sign, X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { sha256 } from "../../model/digest.ts";
import { librariesOf } from "../../sandbox/libraries.ts";
import { selfSigned } from "./certificate.ts";
import { scratch, write } from "./cleanup.ts";
import { upstream } from "./http.ts";
import { run, start } from "./loams.ts";

/** For `lacks`: what this file and runc.ts need. */
export const IMAGE_TOOLS = ["docker-registry", "skopeo", "umoci", "runc", "openssl", "ip"];

export const LOGIN = { username: "loams", password: "open:sesame", identityToken: "refresh-me" };
export const AUTH = Buffer.from(`${LOGIN.username}:${LOGIN.password}`).toString("base64");
const PASSWORD_BCRYPT = "$2b$04$MhrPer/zxtBNN3DmbLJ77O5fAO/JD4cBK4CTUqEIbbYO0LCbuOrw.";

const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;
export const OCI = "application/vnd.oci.image";
const LISTENING = /listening on (127\.0\.0\.1:\d+)/;

/**
 * `auth` is "htpasswd", "token" or "none". With `tls` it serves a new certificate, whose file is `certificate`.
 *
 * @example
 * const registry = await startRegistry();
 * const images = new Images({
 *   repository: `${registry.host}/loams`,
 *   baseImages: { node: await registry.nodeBase() },
 *   env: registry.env, // or give it to a server, as its environment
 * });
 */
export async function startRegistry({ auth = "htpasswd", tls = false } = {}) {
  const folder = scratch({ htpasswd: `${LOGIN.username}:${PASSWORD_BCRYPT}\n` });
  const keys = auth === "token" || tls ? selfSigned(folder) : undefined;
  const schemes = {
    none: () => undefined,
    htpasswd: () => ({ htpasswd: { realm: "test", path: join(folder, "htpasswd") } }),
    token: async () => ({ token: await tokenServer(keys) }),
  };
  const config = {
    version: 0.1,
    storage: { filesystem: { rootdirectory: join(folder, "data") }, delete: { enabled: true } },
    http: { addr: "127.0.0.1:0", secret: "test", relativeurls: true, tls: tls ? keys : undefined },
    auth: await schemes[auth](),
  };
  const configFile = join(folder, "registry.yml");
  write(folder, { "registry.yml": JSON.stringify(config) });
  const server = start(["serve", configFile], { command: ["docker-registry"] });
  await server.says(LISTENING);
  const [, host] = LISTENING.exec(server.output.stderr);
  write(folder, { "config.json": JSON.stringify({ auths: { [host]: { auth: AUTH } } }) });
  const authFile = join(folder, "config.json");

  const registry = {
    host,
    /** Docker's config.json, with the login. */
    authFile,
    env: { DOCKER_CONFIG: folder, HOME: folder },
    certificate: keys?.certificate,
    stop: server.stop,
    collectGarbage: () =>
      run(["garbage-collect", "--delete-untagged", configFile], { command: ["docker-registry"] }),
    /** The manifest, or with `--config` the configuration, as skopeo fetches it. */
    inspect: async (image, ...flags) => {
      const access = ["--tls-verify=false", "--authfile", authFile];
      return JSON.parse(await skopeo("inspect", "--raw", ...flags, ...access, `docker://${image}`));
    },
    /** Pushes what `layoutOf` made, and returns its reference. */
    push: async (layout, name, ...flags) => {
      const access = ["--dest-tls-verify=false", "--authfile", authFile];
      await skopeo("copy", "--all", ...flags, ...access, `oci:${layout}:base`, `docker://${host}/${name}`);
      return `${host}/${name}`;
    },
    /** Each pushes a base image, and returns its reference. */
    nodeBase: async () => registry.push(await programLayout("node", process.execPath), "base/node:24"),
    pythonBase: async () => registry.push(await pythonLayout(), "base/python:3"),
  };
  return registry;
}

export async function skopeo(...args) {
  const { status, stdout, stderr } = await run(["--insecure-policy", ...args], { command: ["skopeo"] });
  if (status !== 0) throw new Error(stderr);
  return stdout;
}

/** An OCI layout of one image, tagged `base`, from `{ architecture, tar }` for each of its platforms. */
export function layoutOf(...platforms) {
  const folder = scratch({ "oci-layout": '{"imageLayoutVersion":"1.0.0"}' });
  const blob = (type, content) => {
    const bytes = content instanceof Uint8Array ? content : Buffer.from(JSON.stringify(content));
    const digest = sha256(bytes);
    write(folder, { [`blobs/sha256/${digest}`]: bytes });
    return { mediaType: `${OCI}.${type}`, digest: `sha256:${digest}`, size: bytes.length };
  };
  const manifest = (type, fields) => blob(type, { schemaVersion: 2, mediaType: `${OCI}.${type}`, ...fields });
  const manifests = platforms.map(({ tar, ...platform }) => {
    const config = blob("config.v1+json", {
      os: "linux",
      ...platform,
      config: { Env: ["PATH=/usr/local/bin:/usr/bin", "LANG=C"], Entrypoint: ["false"], Cmd: ["stray"] },
      rootfs: { type: "layers", diff_ids: [`sha256:${sha256(tar)}`] },
    });
    const layers = [blob("layer.v1.tar+gzip", gzipSync(tar, { level: 0 }))];
    return { ...manifest("manifest.v1+json", { config, layers }), platform: { os: "linux", ...platform } };
  });
  const top = manifests.length > 1 ? manifest("index.v1+json", { manifests }) : manifests[0];
  const tagged = { ...top, annotations: { "org.opencontainers.image.ref.name": "base" } };
  write(folder, { "index.json": JSON.stringify({ schemaVersion: 2, manifests: [tagged] }) });
  return folder;
}

/** Holds the program as /usr/local/bin/NAME, and its libraries and `more` where this machine has them. */
async function programLayout(name, program, more = []) {
  const libraries = (await librariesOf(program)).map((it) => it.from);
  const etc = scratch({ "etc/hosts": "127.0.0.1 localhost\n" });
  const rename = `--transform=s|^${program.slice(1)}$|usr/local/bin/${name}|`;
  const paths = [...new Set([program, ...libraries, ...more])].map((path) => path.slice(1));
  const flags = ["--dereference", "--hard-dereference", "--exclude=config-3*", "--exclude=test", rename];
  const args = ["-c", ...flags, "-C", "/", ...paths, "-C", etc, "etc/hosts"];
  return layoutOf({ architecture: ARCHITECTURE, tar: execFileSync("tar", args, { maxBuffer: 1 << 30 }) });
}

/** The distribution's Python, with its standard library. */
async function pythonLayout() {
  const python = realpathSync("/usr/bin/python3");
  const standard = python.replace("/bin/", "/lib/");
  const modules = readdirSync(join(standard, "lib-dynload")).map((it) => join(standard, "lib-dynload", it));
  const libraries = (await Promise.all(modules.map(librariesOf))).flat().map((it) => it.from);
  // Wheels count on these parts of the C library, which Python itself does not load.
  const beside = dirname(libraries.find((it) => it.endsWith("/libc.so.6")));
  const ofWheels = ["libpthread.so.0", "libdl.so.2", "librt.so.1", "libresolv.so.2"].map((it) =>
    join(beside, it),
  );
  return programLayout("python3", python, [standard, ...libraries, ...ofWheels]);
}

/** Grants what is asked to the password or the identity token, and to a stranger only pulls beneath `base/`. */
async function tokenServer({ certificate, key }) {
  const x5c = [new X509Certificate(readFileSync(certificate)).raw.toString("base64")];
  const host = await upstream(async (request, response) => {
    const isPost = request.method === "POST";
    const asked = new URLSearchParams(isPost ? await text(request) : request.url.split("?")[1]);
    const offered = isPost ? asked.get("refresh_token") : request.headers.authorization;
    if (offered && offered !== (isPost ? LOGIN.identityToken : `Basic ${AUTH}`))
      return void response.writeHead(401).end(JSON.stringify({ details: `${offered} is wrong` }));
    const access = asked
      .getAll("scope")
      .flatMap((scopes) => scopes.split(" "))
      .map((scope) => scope.split(":"))
      .filter(([, name]) => offered || name.startsWith("base/"))
      .map(([type, name, actions]) => ({ type, name, actions: offered ? actions.split(",") : ["pull"] }));
    const now = Math.floor(Date.now() / 1000);
    const claims = { iss: "test", aud: asked.get("service"), nbf: now, exp: now + 600, jti: randomUUID() };
    const signed = [
      { typ: "JWT", alg: "ES256", x5c },
      { ...claims, access },
    ]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    const signature = sign("sha256", Buffer.from(signed), {
      key: readFileSync(key),
      dsaEncoding: "ieee-p1363",
    });
    const token = `${signed}.${signature.toString("base64url")}`;
    response.end(JSON.stringify(isPost ? { access_token: token } : { token }));
  });
  return { realm: `http://${host}/token`, service: "registry", issuer: "test", rootcertbundle: certificate };
}
