/** Runs a Node app's entry as `node ENTRY` would, and finds out how it wants to be called. */
import { subscribe } from "node:diagnostics_channel";
import Module from "node:module";
import type { Server } from "node:net";
import { pathToFileURL } from "node:url";

/** What Express, Koa, Fastify and Node's own servers have in common. */
interface ExportedApp {
  listen(options: { port: number; host: string }): unknown;
}

export interface Loaded {
  /** Resolves when the app listens on the port. It never does if that happens in another process. */
  listening: Promise<Server>;
  exported: ExportedApp | undefined;
}

export function listeningOn(port: number): Promise<Server> {
  return new Promise((resolve) =>
    subscribe("tracing:net.server.listen:asyncEnd", (message) => {
      const server: Server = Reflect.get(Object(message), "server");
      if (Reflect.get(Object(server.address()), "port") === port) resolve(server);
    }),
  );
}

/** An error on load is uncaught, as it would be without Loams. */
export async function loadApp(entryPath: string, port: number): Promise<Loaded> {
  const listening = listeningOn(port);
  process.argv.splice(1, Number.POSITIVE_INFINITY, entryPath);
  Module.runMain();
  await new Promise(setImmediate);
  const module = await import(pathToFileURL(entryPath).href);
  const candidates: unknown[] = [module, module.default].flatMap((it) => [it?.default, it?.app, it?.server]);
  return { listening, exported: candidates.find(isApp) };
}

function isApp(value: unknown): value is ExportedApp {
  return typeof Reflect.get(Object(value), "listen") === "function";
}
