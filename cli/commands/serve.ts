import { fstatSync } from "node:fs";
import { destination, pino } from "pino";
import { startServer } from "../../server/start.ts";
import { configOf, type ServerFlags } from "../settings.ts";
import { stopRequests } from "../signals.ts";

export async function serve(flags: ServerFlags): Promise<void> {
  const config = configOf(flags);
  // On a full disk pino's own writer would hold up the whole process, and then end it.
  const log = fstatSync(process.stderr.fd).isFile() ? process.stderr : destination(process.stderr.fd);
  const logger = pino({ level: config.log_level, base: null }, log);
  const { stopped, impatience } = stopRequests();
  const server = await startServer(config, logger);
  await server.announce();
  const urls = { url: server.url || undefined, admin_url: server.adminUrl };
  logger.info({ role: config.role, ...urls, ...server.sandbox }, "Listening");
  await stopped;
  logger.info(`Stopping; calls have ${config.shutdown_seconds} s to finish`);
  await server.close(impatience);
  logger.info("Stopped");
}
