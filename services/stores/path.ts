import { STORE_HEADER, STORE_PATHS } from "../../model/stores.ts";
import { WORKER_PATHS } from "../../model/workers/protocol.ts";
import type { ServicesEnv } from "../context.ts";

const STORE_PATH = new RegExp(`^((${Object.values(STORE_PATHS).join("|")})/\\w+|${WORKER_PATHS.cache})$`);

/** The path to route by, if a request is from one of workerd's bindings. Its own path may be any key. */
export function storePathOf(env: ServicesEnv["Bindings"] | undefined): string | undefined {
  const path = env?.incoming.headers[STORE_HEADER];
  return typeof path === "string" && STORE_PATH.test(path) ? path : undefined;
}
