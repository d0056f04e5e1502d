/** Real PostgreSQL, Valkey and MinIO on loopback. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { vi } from "vitest";
import { atEnd, scratch } from "./cleanup.ts";
import { freePort } from "./http.ts";
import { start } from "./loams.ts";
import { lacks } from "./machine.ts";
import { POSTGRES, postgresServer } from "./postgres.ts";

const S3_KEY = "loams-test";
export const S3_SECRET = "s3-secret/of+tests";

/** For `skipIf`. */
export function lacksBackends() {
  return lacks(POSTGRES, "valkey-server", "minio");
}

async function restartable(launch, isReady) {
  let running;
  const server = {
    async start() {
      running = launch();
      atEnd(server.kill);
      await isReady(running);
    },
    kill: () => running.stop("SIGKILL"),
    signal: (name) => running.child.kill(name),
  };
  await server.start();
  return server;
}

/** It keeps nothing on disk, so it comes back empty. */
export async function valkeyServer(...flags) {
  const port = await freePort();
  const args = ["--bind", "127.0.0.1", "--port", String(port), "--save", "", "--databases", "256", ...flags];
  const server = await restartable(
    () => start(args, { command: ["valkey-server"], cwd: scratch() }),
    (running) => running.says("Ready to accept connections"),
  );
  let used = 0;
  const url = `redis://127.0.0.1:${port}`;
  return { ...server, port, url, fresh: () => `${url}/${used++}` };
}

async function s3Server() {
  const port = await freePort();
  const folder = scratch();
  const env = {
    MINIO_ROOT_USER: S3_KEY,
    MINIO_ROOT_PASSWORD: S3_SECRET,
    MINIO_UPDATE: "off",
    MINIO_BROWSER: "off",
    MINIO_CALLHOME_ENABLE: "off",
    MINIO_CI_CD: "on",
  };
  const args = ["server", "--quiet", "--address", `127.0.0.1:${port}`, join(folder, "data")];
  const isReady = async () => {
    const { status } = await fetch(`http://127.0.0.1:${port}/minio/health/cluster`);
    if (status !== 200) throw new Error(`MinIO answers ${status}`);
  };
  const server = await restartable(
    () => start(args, { command: ["minio"], env }),
    () => vi.waitFor(isReady, { timeout: 30_000 }),
  );
  const url = `http://${S3_KEY}:${encodeURIComponent(S3_SECRET)}@127.0.0.1:${port}`;
  // Loams makes the bucket.
  return { ...server, port, url, fresh: () => `${url}/b${randomBytes(6).toString("hex")}` };
}

/** For `secrets_key`, which a cluster's members share. */
export function newKeyFile() {
  return join(scratch({ key: randomBytes(32).toString("base64") }), "key");
}

/** The settings as flags of `loams serve` and `loams restore`. */
function argsOf(settings) {
  return Object.entries(settings).flatMap(([name, url]) => [`--${name}`, url]);
}

/**
 * All three, each with `kill()` and `start()`. `urls` and `args` name an empty database, bucket and Redis database,
 * and `fresh()` gives further ones.
 */
export async function startBackends() {
  const [postgres, valkey, s3] = await Promise.all([postgresServer(), valkeyServer(), s3Server()]);
  const fresh = async () => {
    const urls = { database: await postgres.fresh(), objects: s3.fresh(), redis: valkey.fresh() };
    return { urls, args: argsOf(urls) };
  };
  return { postgres, valkey, s3, fresh, ...(await fresh()) };
}
