export const KIB = 1024;
export const MIB = 1024 * KIB;

/** The fixed limits on inputs. `docs/limits.md` lists them with those that can be configured. */
export const LIMITS = {
  configFileBytes: MIB,
  /** Of a manifest or a server's settings. */
  tomlDepth: 32,
  functionsPerProject: 1000,
  varsPerFunction: 256,
  varLength: 32 * KIB,
  networkRules: 256,
  hosts: 100,
  namesPerGrant: 100,
  /** Of a `fetch` function. */
  artifactBytes: 64 * MIB,
  artifactFiles: 5000,
  /** Of one component on a node, as are the next three. */
  compileCpuMs: 600_000,
  compileWallMs: 600_000,
  compileMemoryBytes: 2048 * MIB,
  compiledBytes: 1024 * MIB,
  /** Compiled code that no deployed revision uses, of all orgs together. */
  unusedCompiledBytes: 4096 * MIB,
  unusedCompiledMs: 14 * 24 * 3_600_000,
  /** Of an `http-port` app, a `static` site or a component, and then what an app's files may come to. */
  appArtifactBytes: 256 * MIB,
  appBytes: 1024 * MIB,
  appFiles: 200_000,
  /** Of a Worker's assets: in `_headers`, in `_redirects` and in `run_worker_first`. */
  assetPatterns: 100,
  assetPlaceholders: 32,
  assetPathLength: 16 * KIB,
  assetRulesBytes: MIB,
  /** Of `_headers`, `_redirects` or `.assetsignore`, with comments and the lines that are ignored. */
  assetFileBytes: 8 * MIB,
  plainRedirects: 2000,
  redirectLineLength: 1000,
  headerLineLength: 2000,
  headersPerRule: 100,
  workerFirstPatternLength: 100,
  /** Processes and threads in one instance of an app. */
  appTasks: 1024,
  appStartCpuMs: 30_000,
  appStartWallMs: 60_000,
  controlBodyBytes: 8 * MIB,
  controlBodyValues: 500_000,
  /** With what their values take once they are parsed, of all orgs together. */
  controlBodiesBytes: 128 * MIB,
  buildLogLength: 64 * KIB,
  /** Of a build on the server, as are the next seven. */
  sourceFiles: 1000,
  sourceBytes: 4 * MIB,
  sourcePathBytes: 255,
  buildCpuMs: 60_000,
  buildWallMs: 120_000,
  buildMemoryBytes: 1024 * MIB,
  buildOutputBytes: 128 * MIB,
  buildAttempts: 3,
  /** Of one org, with the one that runs. */
  buildsWaiting: 16,
  buildsKept: 100,
  /** On one node. */
  buildsAtOnce: 2,
  endedBuildMs: 600_000,
  /** Of a workspace's save or deploy, with its time in the queue. */
  buildWaitMs: 300_000,
  headerBytes: 64 * KIB,
  headMs: 30_000,
  /** Longer than the 60 s of the common load balancers, so that it is they who close an idle connection. */
  idleConnectionMs: 65_000,
  streamsPerConnection: 250,
  heldBodiesBytes: 256 * MIB,
  /** That share one process. */
  packedFunctions: 64,
  startCpuMs: 3000,
  startWallMs: 20_000,
  logLineLength: 8 * KIB,
  logLinesPerSecond: 200,
  logLinesBurst: 2000,
  logLinesPerProject: 10_000,
  /** Of one org. */
  serviceCallsPerSecond: 50_000,
  /** The bodies of service calls that are read whole, of all orgs together. */
  serviceBodiesBytes: 256 * MIB,
  stateKeyBytes: KIB,
  stateValueBytes: MIB,
  stateKeysAtOnce: 1000,
  stateRequestBytes: 4 * MIB,
  stateReadBytes: 16 * MIB,
  /** Functions that call functions. */
  callDepth: 8,
  servicePropsBytes: 8 * KIB,
  /** In a gRPC call to the Dapr API, or to an app's callback. */
  grpcMessageBytes: 4 * MIB,
  grpcMessageFields: 50_000,
  /** Of all orgs together. */
  configurationStreams: 10_000,
  subscriptionsPerFunction: 100,
  /** Of one event's data. */
  eventBytes: MIB,
  eventAttributes: 64,
  eventAttributeBytes: 8 * KIB,
  eventRequestBytes: 4 * MIB,
  eventsPerBatch: 1000,
  /** Events times the subscriptions that get them. */
  deliveriesPerPublish: 10_000,
  /** Of all orgs together. */
  deliveriesAtOnce: 500,
  duplicateWindowMs: 24 * 3_600_000,
  deadLetterMs: 14 * 24 * 3_600_000,
  /** For publishing, and as many for durable promises. */
  keysPerProject: 100,
  /** With one org's publish keys. */
  postsPerSecond: 2000,
  durableExports: 1000,
  runIdLength: 256,
  /** A step's id grows with how deep it lies. */
  promiseIdLength: KIB,
  promiseTagsLength: 16 * KIB,
  /** Of the JSON of arguments, or of a result. */
  promiseValueBytes: MIB,
  durableRequestBytes: 4 * MIB,
  /** By one task at once. */
  promisesAwaited: 5000,
  waitersPerPromise: 1000,
  preloadBytes: MIB,
  shownSteps: 1000,
  shownValueBytes: 4 * KIB,
  runMs: 366 * 24 * 3_600_000,
  endedRunMs: 30 * 24 * 3_600_000,
  /** Replays in a row that crash or pass a limit, and record no step. */
  replayFaults: 10,
  /** Of all orgs together, as are the next two. */
  replaysAtOnce: 2000,
  pollers: 10_000,
  unreadMessageBytes: 256 * MIB,
  replaysPerEnvironment: 500,
  /** Once an org's replays hold this much, its other tasks stay in the back end. */
  replayBytes: 128 * MIB,
  durableNameLength: 128,
  /** Of a typed function's input, and of its output. */
  typedValueBytes: 4 * MIB,
  typedBodyMs: 60_000,
  jsonDepth: 64,
  jsonValues: 200_000,
  schemaBytes: 256 * KIB,
  /** Of one object, as far as coercion, filters and indexes know of them. */
  schemaFields: 1000,
  /** And as many schedules, collections and queries. */
  endpointsPerProject: 100,
  bindingsPerEndpoint: 500,
  mcpBatch: 20,
  policiesPerEndpoint: 20,
  tenantLength: 256,
  correlationIdLength: 128,
  scheduleInputBytes: 64 * KIB,
  ticksKept: 100,
  versionsKept: 20,
  /** Of one org. */
  testsAtOnce: 8,
  /** Of storage, a collection, executions and the audit log. */
  recordsPerPage: 1000,
  pageBytes: 16 * MIB,
  /** Of one org. */
  cacheBytes: 64 * MIB,
  /** Of one response in the Cache API, with its head. */
  cachedResponseBytes: 8 * MIB,
  recordBytes: 256 * KIB,
  recordIdLength: 256,
  indexesPerCollection: 16,
  indexKeyBytes: 2 * KIB,
  orderFields: 8,
  /** In one filter, and as many values in one list. */
  conditions: 100,
  /** By one query or count that no index answers whole. */
  recordsScanned: 250_000,
  querySqlLength: 64 * KIB,
  queryMs: 30_000,
  auditDetailsBytes: 16 * KIB,
  /** Of an input or an output, in an execution's record. */
  recordedValueLength: 2 * KIB,
  sandboxTokenLength: 4 * KIB,
  sandboxTokenMs: 3_600_000,
  /** To the services listener, that have shown no credential yet. */
  strangerConnections: 1024,
  secretBytes: 64 * KIB,
  secretKeyLength: 512,
  secretsPerEnvironment: 200,
  /** Of all that one function declares. They become a process's environment, which the kernel limits. */
  functionSecretsBytes: MIB,
  secretCacheMs: 60_000,
  /** One for each function and five seconds in which it was called, of all orgs together. */
  seriesTallies: 50_000,
  /** Of a value, where two deployments are compared. */
  changedValueLength: 500,
  tokensPerOrg: 1000,
  signInCodeMs: 600_000,
  sessionMs: 3_600_000,
  renewedSessionMs: 12 * 3_600_000,
  /** With its unused codes. */
  sessionsPerToken: 100,
  projectsPerOrg: 1000,
} as const;
