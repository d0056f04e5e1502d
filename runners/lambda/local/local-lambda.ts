/** A Lambda on this machine, for trying burst with no account. It runs code with the server's own rights. */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import type { Attachment } from "../../../model/aws.ts";
import { GATEWAY_ROLE } from "../../../model/aws-names.ts";
import { sha256 } from "../../../model/digest.ts";
import type { Sandboxes } from "../../../sandbox/sandboxes.ts";
import type { Connection } from "../clients.ts";
import { localApi } from "./api.ts";
import { Fleet } from "./fleet.ts";
import { Functions } from "./functions.ts";
import { Packages } from "./packages.ts";
import { portOf } from "./runtime-api.ts";

const REGION = "local";
/** Longer than the runner keeps an idle connection. */
const KEEP_ALIVE_MS = 60_000;

export interface LocalLambda {
  connection: Required<Connection>;
  close(): Promise<void>;
}

interface LocalSecretsManager {
  endpoint: string;
  region: string;
  credentials: { accessKeyId: string; secretAccessKey: string };
}

interface LocalOptions {
  sandboxes: Sandboxes;
  /** A folder of its own. Nothing in it outlasts `close`. */
  folder: string;
  /** Calls at once, over all functions. Past it they are throttled. */
  concurrency: number;
  /** A stand-in for the account's, which the local Lambda lacks. */
  secretsManager?: LocalSecretsManager | undefined;
}

export async function startLocalLambda({
  sandboxes,
  folder,
  concurrency,
  secretsManager,
}: LocalOptions): Promise<LocalLambda> {
  const accessKeyId = randomBytes(16).toString("hex");
  const fleet = new Fleet(sandboxes, concurrency, secretsManager ? envFor(secretsManager) : {});
  const api = localApi({ accessKeyId, fleet, functions: new Functions(), packages: new Packages(folder) });
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, getRequestListener(api.fetch));
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  return {
    connection: {
      region: REGION,
      endpoint: `http://127.0.0.1:${portOf(server)}`,
      credentials: { accessKeyId, secretAccessKey: "unchecked" },
    },
    async close() {
      server.close().closeAllConnections();
      await fleet.close();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

/** The one that the server's environment names. Its credentials are made up, so that no org is lent the server's. */
export function localSecretsManager(env: NodeJS.ProcessEnv): LocalSecretsManager | undefined {
  const endpoint = env.AWS_ENDPOINT_URL_SECRETS_MANAGER || env.AWS_ENDPOINT_URL;
  const credentials = { accessKeyId: "local", secretAccessKey: "local" };
  return endpoint ? { endpoint, region: env.AWS_REGION || "us-east-1", credentials } : undefined;
}

/** As Lambda passes the execution role's credentials. */
function envFor({ endpoint, region, credentials }: LocalSecretsManager): Record<string, string> {
  return {
    AWS_ENDPOINT_URL_SECRETS_MANAGER: endpoint,
    AWS_REGION: region,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_SESSION_TOKEN: "local",
  };
}

/** What an org has in the local Lambda in place of a stack. */
export function localAttachment(org: string): Attachment {
  const prefix = `loams-${sha256(org).slice(0, 16)}-`;
  const role = `arn:aws:iam::000000000000:role/${prefix}`;
  return {
    streams: true,
    stack: {
      loams_account: 1,
      prefix,
      region: REGION,
      role_arn: `${role}${GATEWAY_ROLE}`,
      execution_role_arn: `${role}execution`,
      bucket: "packages",
      log_group: "local",
    },
  };
}
