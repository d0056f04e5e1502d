/** Opens what the settings name. The client of each outside back end is loaded only then. */
import { join } from "node:path";
import type { Redis } from "ioredis";
import type { Logger } from "../model/log.ts";
import { type Engine, lockScratchFolder, openSqlite } from "./database.ts";
import { FullDisk } from "./full-disk.ts";
import { installationOf, objectsOf } from "./installation.ts";
import { type Objects, objectsInFolder } from "./objects.ts";
import { shownUrl } from "./outage.ts";
import type { ConnectionOptions } from "./redis/connect.ts";
import { isShared, type StoreSettings } from "./settings.ts";

const OBJECTS_FOLDER = "objects";

export interface Backends extends Engine {
  objects: Objects;
  /** Of the data folder. */
  fullDisk: FullDisk;
  /** Its commands fail at once while Redis is down. */
  redis: Redis | undefined;
  /** A further connection, which is the caller's to close. */
  connectRedis: ((options?: ConnectionOptions) => Redis) | undefined;
  /** Whether other servers may be using them. */
  isShared: boolean;
}

export async function openBackends(settings: StoreSettings, logger: Logger): Promise<Backends> {
  await using parts = new AsyncDisposableStack();
  const { data, database: url, database_connections: connections } = settings;
  const fullDisk = new FullDisk(data, logger);
  let engine: Engine;
  // Nothing is awaited before SQLite's thread has been started.
  if (url === undefined) engine = await openSqlite(data, fullDisk);
  else {
    parts.use(await lockScratchFolder(data));
    const { openPostgres } = await import("./postgres/open.ts");
    engine = await openPostgres({ url, connections, isShared: isShared(settings) }, logger);
  }
  parts.defer(engine.close);
  const objects = await openObjects(parts, settings, engine, fullDisk, logger);
  const redis = await openRedis(parts, settings, logger);
  const opened = parts.move();
  const close = (): Promise<void> => opened.disposeAsync();
  return { ...engine, objects, fullDisk, ...redis, isShared: isShared(settings), close };
}

async function openObjects(
  parts: AsyncDisposableStack,
  settings: StoreSettings,
  { database }: Engine,
  fullDisk: FullDisk,
  logger: Logger,
): Promise<Objects> {
  const { objects: url } = settings;
  if (url === undefined) {
    const root = join(settings.data, OBJECTS_FOLDER);
    if (settings.database === undefined && !(await installationOf(database)))
      return objectsInFolder(root, fullDisk);
    return objectsOf(database, {
      name: root,
      open: async (folder) => objectsInFolder(join(root, folder), fullDisk),
    });
  }
  const [{ openBucket }, { objectsInBucket }] = await Promise.all([
    import("./s3/bucket.ts"),
    import("./s3/objects.ts"),
  ]);
  return objectsOf(database, {
    name: `The bucket ${shownUrl(url)}`,
    async open(folder, isNew) {
      const bucket = parts.adopt(await openBucket(url, isNew), (it) => it.client.destroy());
      return objectsInBucket(bucket, folder, logger);
    },
  });
}

async function openRedis(
  parts: AsyncDisposableStack,
  { redis: url }: StoreSettings,
  logger: Logger,
): Promise<Pick<Backends, "redis" | "connectRedis">> {
  if (url === undefined) return { redis: undefined, connectRedis: undefined };
  const client = await import("./redis/connect.ts");
  return {
    redis: parts.adopt(await client.openRedis(url, logger), (it) => it.disconnect()),
    connectRedis: (options) => client.connectRedis(url, options),
  };
}
