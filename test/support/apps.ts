import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "smol-toml";
import { scratch } from "./cleanup.ts";
import { run } from "./loams.ts";
import { ROOT, TOOLS } from "./machine.ts";

/** The fixtures `server.js`, which speaks HTTP/1.1 and WebSocket, and `grpc-server.js`. */
export const SERVER = { entry: "server.js" };
export const GRPC_SERVER = { entry: "grpc-server.js", protocol: "h2c" };

const FIXTURES = join(ROOT, "test/fixtures/apps");

/** A project of `http-port` apps, with the fixtures among its files and this checkout's packages installed. */
export function appProject(name, functions, files = {}) {
  const tables = Object.entries(functions).map(([fn, keys]) => [fn, { contract: "http-port", ...keys }]);
  const folder = scratch({
    ...files,
    "loams.toml": stringify({ project: name, functions: Object.fromEntries(tables) }),
  });
  cpSync(FIXTURES, folder, { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  return folder;
}

/** The example as `loams init` makes it, with what it needs installed and `keys` added to its function `web`. */
export async function example(template, keys) {
  const folder = join(scratch(), template);
  await run(["init", folder, "--template", template]);
  if (template === "django")
    cpSync(join(TOOLS, "django/packages"), join(folder, ".packages"), { recursive: true });
  else symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  const manifest = parse(readFileSync(join(folder, "loams.toml"), "utf8"));
  const { web } = manifest.functions;
  Object.assign(web, keys, { vars: { ...web.vars, ...keys.vars } });
  writeFileSync(join(folder, "loams.toml"), stringify(manifest));
  return folder;
}

/** Calls a method of the fixture's service by a function's host name. `messages` are sent in turn. */
export function grpcurl(server, host, method, messages, flags = ["-plaintext"]) {
  const schema = ["-import-path", FIXTURES, "-proto", "echo.proto"];
  return run(
    [...flags, ...schema, "-authority", host, "-d", "@", new URL(server.url).host, `test.Echo/${method}`],
    {
      command: ["grpcurl"],
      input: messages.map((it) => JSON.stringify(it)).join("\n"),
    },
  );
}
