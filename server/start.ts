import type { Logger } from "../model/log.ts";
import { openDatabase } from "../store/database.ts";
import type { Config } from "./config.ts";
import type { DevHooks, Server } from "./server.ts";

export async function startServer(config: Config, logger: Logger, dev?: DevHooks): Promise<Server> {
  // The database's thread starts while the rest of the code loads.
  const [database, { assemble }] = await Promise.all([openDatabase(config.data), import("./server.ts")]);
  const parts = new AsyncDisposableStack();
  try {
    return await assemble(parts, database, config, logger, dev);
  } catch (error) {
    await parts.disposeAsync();
    throw error;
  }
}
