import type { Logger } from "../model/log.ts";
import { openBackends } from "../store/backends.ts";
import type { Config } from "./config.ts";
import type { DevHooks } from "./dev.ts";
import { Parts } from "./parts.ts";
import type { Server } from "./server.ts";

export async function startServer(config: Config, logger: Logger, dev?: DevHooks): Promise<Server> {
  // The database's thread starts while the rest of the code loads.
  const [backends, { assemble }] = await Promise.all([openBackends(config, logger), import("./server.ts")]);
  const parts = new Parts();
  try {
    return await assemble(parts, { config, backends, dev, logger });
  } catch (error) {
    await parts.disposeAsync();
    throw error;
  }
}
