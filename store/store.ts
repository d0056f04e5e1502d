import { join } from "node:path";
import type { Logger } from "../model/log.ts";
import { Serial } from "../model/serial.ts";
import { Artifacts } from "./artifacts.ts";
import { AwsAccounts } from "./aws-accounts.ts";
import { type Backends, openBackends } from "./backends.ts";
import { backupLines } from "./backup.ts";
import { Blobs } from "./blobs.ts";
import { Builds } from "./builds.ts";
import { BurstSpending } from "./burst-spending.ts";
import { type Cache, cacheInMemory } from "./cache.ts";
import { IndexUpkeep } from "./collections/indexes.ts";
import { Records } from "./collections/records.ts";
import { Searches } from "./collections/search.ts";
import { Components } from "./components.ts";
import { bytesStoredBy } from "./data-quota.ts";
import { bringUpToDate } from "./database.ts";
import { Deployments } from "./deployments.ts";
import { Promises } from "./durable/promises.ts";
import { Runs } from "./durable/runs.ts";
import { Disks } from "./durable-objects/disks.ts";
import { DISKS_FOLDER } from "./durable-objects/files.ts";
import { Entries } from "./entries.ts";
import { DeadLetters } from "./events/dead-letters.ts";
import { EventQueue } from "./events/queue.ts";
import type { FullDisk } from "./full-disk.ts";
import { GroupCommit } from "./group-commit.ts";
import { EVERYTHING, holdsInDatabase, holdsInMemory } from "./holds.ts";
import { Locks } from "./locks.ts";
import { Logs } from "./logs.ts";
import { Orgs } from "./orgs.ts";
import { OwnDaprds } from "./own-daprds.ts";
import { ProjectKeys } from "./project-keys.ts";
import { Projects } from "./projects.ts";
import { cacheInRedis } from "./redis/cache.ts";
import { SandboxKeys } from "./sandbox-keys.ts";
import { Sealer } from "./sealer.ts";
import { SecretRows } from "./secrets.ts";
import { Sessions } from "./sessions.ts";
import type { StoreSettings } from "./settings.ts";
import { StateStore } from "./state.ts";
import { DAY_MS, Sweeper } from "./sweeper.ts";
import { Tokens } from "./tokens.ts";
import { Approvals } from "./typed/approvals.ts";
import { Audit } from "./typed/audit.ts";
import { Drafts } from "./typed/drafts.ts";
import { Executions } from "./typed/executions.ts";
import { Receipts } from "./typed/receipts.ts";
import { Schedules } from "./typed/schedules.ts";
import { Workspaces } from "./typed/workspaces.ts";

const KEY_FILE = "secrets.key";
/** Of one org, which has one read of its collections at the database at a time. */
const MOST_READS_WAITING = 4096;

export interface Store {
  /** Whether other servers may be using it. */
  isShared: boolean;
  fullDisk: FullDisk;
  locks: Locks;
  orgs: Orgs;
  tokens: Tokens;
  sessions: Sessions;
  sandboxKeys: SandboxKeys;
  awsAccounts: AwsAccounts;
  burstSpending: BurstSpending;
  projects: Projects;
  deployments: Deployments;
  artifacts: Artifacts;
  builds: Builds;
  logs: Logs;
  sealer: Sealer;
  secrets: SecretRows;
  components: Components;
  ownDaprds: OwnDaprds;
  sweeper: Sweeper;
  entries: Entries;
  /** What an org's functions have stored, as its `data_mb` counts it. */
  dataBytesOf(org: string): Promise<number>;
  disks: Disks;
  state: StateStore;
  eventQueue: EventQueue;
  deadLetters: DeadLetters;
  projectKeys: ProjectKeys;
  promises: Promises;
  runs: Runs;
  cache: Cache;
  records: Records;
  searches: Searches;
  indexes: IndexUpkeep;
  drafts: Drafts;
  workspaces: Workspaces;
  approvals: Approvals;
  schedules: Schedules;
  receipts: Receipts;
  executions: Executions;
  audit: Audit;
  backupLines(): AsyncIterable<string>;
  close(): Promise<void>;
}

/** A folder stands for the embedded back ends in it. */
export async function openStore(
  where: string | StoreSettings,
  logger: Logger,
  keyFile?: string,
): Promise<Store> {
  const settings = typeof where === "string" ? { data: where, secrets_key: keyFile } : where;
  return storeOn(await openBackends(settings, logger), settings, logger);
}

/** The back ends are the store's to close from then on, even if this fails. Its sweeper has yet to be started. */
export async function storeOn(backends: Backends, settings: StoreSettings, logger: Logger): Promise<Store> {
  const { database, objects, redis, isShared } = backends;
  const { data: folder, secrets_key: keyFile = join(folder, KEY_FILE) } = settings;
  const holds = isShared ? holdsInDatabase(database) : holdsInMemory();
  const disconnect = (): Promise<void> => {
    holds.close();
    return backends.close();
  };
  try {
    await bringUpToDate(backends);
    const sealer = await Sealer.load(database, keyFile, logger, isShared);
    const locks = new Locks(backends.sharedLocks);
    const artifacts = new Artifacts(database, objects, holds, locks);
    const logs = new Logs(database, logger);
    const burstSpending = await BurstSpending.load(database, logger);
    const commits = new GroupCommit(database);
    const executions = new Executions(database, logger);
    const audit = new Audit(database, commits, logger);
    const flush = (): Promise<unknown> =>
      Promise.all([logs, burstSpending, executions, audit].map((it) => it.flush()));
    const orgs = await Orgs.load(database);
    const projects = new Projects(database);
    const disks = await Disks.load({
      root: join(folder, DISKS_FOLDER),
      orgOf: (name) => orgs.get(name),
      isOwned: (project) => projects.isOwned(project),
      otherBytesOf: (org) => bytesStoredBy(database, org),
      logger,
    });
    const sweeper = new Sweeper(logger);
    const blobs = new Blobs(database, objects, holds, logger);
    if (isShared) {
      sweeper.addDaily(async (now) => {
        await artifacts.removeStrays();
        await blobs.removeStrays();
        await objects.removeUnfinished(new Date(now.getTime() - DAY_MS));
      });
    } else {
      await artifacts.removeStrays();
      await objects.removeUnfinished();
      await blobs.removeLoose();
    }
    const entries = new Entries(database, blobs);
    sweeper.add((now) => holds.expire(now).then(() => entries.sweep(now)));
    const state = new StateStore(database);
    sweeper.add((now) => state.sweep(now));
    const eventQueue = new EventQueue(database);
    sweeper.add((now) => eventQueue.sweep(now));
    const indexes = new IndexUpkeep(database, commits);
    sweeper.add((now) => indexes.sweep(now));
    const receipts = new Receipts(database, commits);
    sweeper.add((now) => receipts.sweep(now));
    const builds = new Builds(database);
    sweeper.add((now) => builds.sweep(now));
    const readers = new Serial(MOST_READS_WAITING);
    return {
      isShared,
      fullDisk: backends.fullDisk,
      locks,
      orgs,
      tokens: new Tokens(database),
      sessions: new Sessions(database),
      sandboxKeys: await SandboxKeys.load(database, sealer, logger),
      awsAccounts: await AwsAccounts.load(database),
      burstSpending,
      projects,
      deployments: new Deployments(database),
      artifacts,
      builds,
      logs,
      sealer,
      secrets: new SecretRows(database, sealer),
      components: await Components.load(database, sealer),
      ownDaprds: await OwnDaprds.load(database, sealer),
      sweeper,
      entries,
      dataBytesOf: async (org) => (await bytesStoredBy(database, org)) + disks.bytesOf(org),
      disks,
      state,
      eventQueue,
      deadLetters: new DeadLetters(database),
      projectKeys: await ProjectKeys.load(database),
      promises: new Promises(database, commits),
      runs: new Runs(database, commits),
      cache: redis ? cacheInRedis(redis) : cacheInMemory(),
      records: new Records(database, commits, readers),
      searches: new Searches(database, readers),
      indexes,
      drafts: new Drafts(database),
      workspaces: new Workspaces(database),
      approvals: new Approvals(database),
      schedules: new Schedules(database, commits),
      receipts,
      executions,
      audit,
      async *backupLines() {
        await flush();
        const release = await holds.take(database, [EVERYTHING]);
        try {
          yield* backends.readMoment((moment) => backupLines(moment, objects, disks.files()));
        } finally {
          await release();
          await blobs.removeLoose();
        }
      },
      async close() {
        await sweeper.close();
        await flush();
        await disconnect();
      },
    };
  } catch (error) {
    await disconnect();
    throw error;
  }
}
