import { join } from "node:path";
import { stringify } from "smol-toml";
import { scratch } from "./cleanup.ts";
import { freePort, get } from "./http.ts";
import { answering, serve } from "./loams.ts";
import { ROOT } from "./machine.ts";

/** A function whose URL gives a token at `/instance` and `/call`. `/end` ends the calls. */
export const HOLDER = { ...answering("unused"), runner: "tokens" };

/** A server with a services URL and the runner of `HOLDER`. `settings` go in its file, and `files` beside that. */
export async function serveTokens({ settings = {}, files = {}, data, port, args = [] } = {}) {
  port ??= await freePort();
  const servicesUrl = `${settings.services_tls_cert ? "https" : "http"}://127.0.0.1:${port}`;
  const runners = { tokens: { module: join(ROOT, "test/fixtures/token-runner.js") } };
  const folder = scratch({
    ...files,
    "server.toml": stringify({ services_url: servicesUrl, runners, ...settings }),
  });
  const flags = ["--config", join(folder, "server.toml"), "--services-port", String(port), ...args];
  const server = await serve({ data, args: flags });
  const ask = (token, path = "/v1.0/state/statestore/key", options = {}) =>
    get(servicesUrl + path, { ...options, headers: { "dapr-api-token": token, ...options.headers } });
  return { ...server, port, servicesUrl, folder, ask };
}

export async function tokenAt(url) {
  return (await get(url)).json.token;
}
