import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { stringify } from "smol-toml";
import { expect } from "vitest";
import { atEnd, scratch } from "./cleanup.ts";
import { get } from "./http.ts";

const ECHO = "export default async (ctx, input) => ({ input, caller: ctx.caller });";

/** Its input is a list of steps such as `["storage.get", "key"]`, and its output what each gave or rejected with. */
export const PROBE = `export default async (ctx, { steps }) => {
  const results = [];
  for (const [path, ...args] of steps) {
    const [part, method, collection] = path.split(".");
    const target = part === "collection" ? ctx.collection(collection) : ctx[part];
    results.push(await Promise.try(() => target[method](...args)).catch(({ code, message }) => ({ code, message })));
  }
  return results;
};`;

export const ANYONE = [{ type: "public", permissions: ["*"] }];

/** A project of typed functions, which echo unless they have a `source`. Schemas are given as objects. */
export function typedProject(name, functions, rest = {}, files = {}) {
  const all = { ...files };
  const filed = (path, schema) => {
    all[path] = JSON.stringify(schema);
    return path;
  };
  const tables = Object.entries(functions).map(([fn, { source = ECHO, input, output, ...settings }]) => {
    all[`src/${fn}.ts`] = source;
    const schemas = {
      input: input && filed(`${fn}.in.json`, input),
      output: output && filed(`${fn}.out.json`, output),
    };
    return [fn, { contract: "typed", entry: `src/${fn}.ts`, ...schemas, ...settings }];
  });
  const collections = Object.entries(rest.collections ?? {}).map(([collection, { schema, indexes }]) => [
    collection,
    { schema: filed(`${collection}.json`, schema), indexes },
  ]);
  const manifest = { project: name, functions: Object.fromEntries(tables), ...rest };
  if (rest.collections) manifest.collections = Object.fromEntries(collections);
  return scratch({ ...all, "loams.toml": stringify(manifest) });
}

/** An HTTP endpoint with `POST /NAME` for each function. */
export function posting(names, auth = ANYONE) {
  return {
    kind: "http",
    auth,
    routes: names.map((name) => ({ method: "POST", path: `/${name}`, function: name })),
  };
}

export function post(url, body = {}, headers = {}) {
  return get(url, {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "content-type": "application/json", ...headers },
  });
}

/** The executions of a call's tree, once there are so many. */
export async function treeOf(server, project, id, count = 1) {
  const read = async () => (await server.api("GET", `/v1/projects/${project}/executions/${id}`)).json;
  await expect.poll(read).toHaveLength(count);
  return read();
}

/** An OAuth issuer on loopback, which gives any client the scopes that it asks for. */
export async function issuer() {
  const keys = [];
  const rotate = async () => keys.unshift({ kid: `k${keys.length}`, ...(await generateKeyPair("ES256")) });
  const sign = (claims, { kid, privateKey } = keys[0]) =>
    new SignJWT({ iss: url, aud: "desk", sub: "ada", exp: Math.floor(Date.now() / 1000) + 600, ...claims })
      .setProtectedHeader({ alg: "ES256", kid })
      .sign(privateKey);
  const asked = [];
  const documents = {
    "/jwks": async () => ({
      keys: await Promise.all(keys.map(async (it) => ({ kid: it.kid, ...(await exportJWK(it.publicKey)) }))),
    }),
    "/.well-known/oauth-authorization-server": () => ({
      issuer: url,
      authorization_endpoint: `${url}/authorize`,
      token_endpoint: `${url}/token`,
      response_types_supported: ["code"],
      grant_types_supported: ["client_credentials"],
      token_endpoint_auth_methods_supported: ["client_secret_basic"],
    }),
    "/token": async (form) => ({
      access_token: await sign({ scope: form.get("scope"), resource: form.get("resource") }),
      token_type: "Bearer",
    }),
  };
  const server = createServer(async (request, response) => {
    asked.push(request.url);
    const document = await documents[request.url]?.(new URLSearchParams((await request.toArray()).join("")));
    response
      .writeHead(document ? 200 : 404, { "content-type": "application/json" })
      .end(JSON.stringify(document));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  const url = `http://${host}`;
  await rotate();
  return {
    host,
    url,
    sign,
    asked,
    policy: { type: "jwt", issuer: url, audience: "desk", jwks_url: `${url}/jwks` },
  };
}
