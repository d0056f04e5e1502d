/** The chart's stores without their images: real servers, set up from the variables that the images would read. */
import { join } from "node:path";
import { expect, vi } from "vitest";
import { atEnd, scratch } from "../cleanup.ts";
import { get } from "../http.ts";
import { run, start } from "../loams.ts";
import { TOOLS } from "../machine.ts";

export async function postgresAs({ env, address, spec }) {
  const asNobody = (name) => [
    "unshare",
    "--map-user=65534",
    "--map-group=65534",
    join(TOOLS, "postgresql", name),
  ];
  const password = join(scratch({ password: env.POSTGRES_PASSWORD }), "password");
  const flags = [
    "--no-sync",
    "--auth=scram-sha-256",
    `--username=${env.POSTGRES_USER}`,
    `--pwfile=${password}`,
    ...env.POSTGRES_INITDB_ARGS.split(" "),
  ];
  await run(flags, { command: asNobody("initdb"), env });
  const input = `create database ${env.POSTGRES_DB}\n`;
  await run(["--single", "-F", "postgres"], { command: asNobody("postgres"), env, input });
  const server = start([...spec.args, "-h", address, "-k", "", "-F"], { command: asNobody("postgres"), env });
  atEnd(() => server.stop("SIGQUIT"));
  await server.says("ready to accept connections");
}

/** No package registry has RustFS. */
export async function minioAs({ env }) {
  const server = start(["server", "--quiet", "--address", env.RUSTFS_ADDRESS, env.RUSTFS_VOLUMES], {
    command: ["minio"],
    env: {
      MINIO_ROOT_USER: env.RUSTFS_ACCESS_KEY,
      MINIO_ROOT_PASSWORD: env.RUSTFS_SECRET_KEY,
      MINIO_UPDATE: "off",
      MINIO_BROWSER: "off",
      MINIO_CALLHOME_ENABLE: "off",
      MINIO_CI_CD: "on",
    },
  });
  atEnd(() => server.stop("SIGKILL"));
  const health = () => get(`http://${env.RUSTFS_ADDRESS}/minio/health/cluster`);
  await vi.waitFor(async () => expect((await health()).status).toBe(200), { timeout: 30_000 });
}
