/** The store suite runs on the embedded back ends, and again on a cluster's once `useOutside` has been called. */
import { describe, test } from "vitest";
import { openBackends } from "../../store/backends.ts";
import { bringUpToDate } from "../../store/database.ts";
import { storeOn } from "../../store/store.ts";
import { newKeyFile } from "./backends.ts";
import { atEnd, scratch } from "./cleanup.ts";
import { newDatabase } from "./postgres.ts";

export const QUIET = { info() {}, warn() {}, error() {} };

let outside;

/** `servers` are those of `startBackends`. */
export async function useOutside(servers) {
  const { database } = servers.urls;
  const backends = await openBackends({ data: scratch(), database }, QUIET);
  await bringUpToDate(backends);
  await backends.database.schema.dropTable("installation").execute();
  await backends.close();
  outside = async () => ({
    database: await newDatabase(servers.postgres.url, new URL(database).pathname.slice(1)),
    objects: servers.s3.fresh(),
    redis: servers.valkey.fresh(),
    secrets_key: newKeyFile(),
  });
}

/** For a test that would show nothing new in the second run. */
export function testOnce(...given) {
  if (!outside) test(...given);
}

export function describeOnce(...given) {
  if (!outside) describe(...given);
}

/** How often to try a property whose every step is a query. The first run has tried the logic. */
export function runsOf(count) {
  return outside ? Math.ceil(count / 4) : count;
}

async function newSettings() {
  return { data: scratch(), ...(await outside?.()) };
}

/** It is closed when the file ends, if not before. `database` and `objects` are its own, for looking behind it. */
export async function newStore(logger = console, settings = undefined) {
  settings ??= await newSettings();
  const backends = await openBackends(settings, logger);
  const store = await storeOn(backends, settings, logger);
  let closed;
  const close = () => (closed ??= store.close());
  atEnd(close);
  return { ...store, close, settings, database: backends.database, objects: backends.objects };
}

/** With its tables, and nothing in them. */
export async function emptyDatabase() {
  const backends = await openBackends(await newSettings(), console);
  atEnd(backends.close);
  await bringUpToDate(backends);
  return backends.database;
}
