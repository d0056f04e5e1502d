/** The compatibility flags that workerd is given for a Worker. */

const NODE_BY_DEFAULT_FROM = "2026-08-04";
const LATE_REJECTIONS_FROM = "2026-03-03";
const NODE_GLOBALS_FROM = "2024-09-23";
const BROTLI_FROM = "2024-04-29";
const STREAM_CONSTRUCTORS_FROM = "2022-11-30";

const LATE_REJECTIONS = "unhandled_rejection_after_microtask_checkpoint";

/** For an older date Wrangler bundles stand-ins for these. workerd's own take their place, and do at least as much. */
const NODE_MODULES = [
  ...[
    "child_process",
    "cluster",
    "console",
    "dgram",
    "domain",
    "fs",
    "http2",
    "inspector",
    "os",
    "perf_hooks",
  ],
  ...["punycode", "readline", "repl", "sqlite", "stream_wrap", "trace_events", "tty", "v8", "vm", "wasi"],
  "worker_threads",
]
  .map((name) => `${name}_module`)
  .concat("http_modules", "http_server_modules", "process_v2");

/**
 * The bootstrap needs Node's modules, the importable `env` and standard streams. A Worker that has not asked for Node
 * gets the modules without the globals, by which libraries tell where they run.
 */
export function flagsFor(date: string, given: readonly string[]): string[] {
  const flags = new Set(given);
  const isDefault = date >= NODE_BY_DEFAULT_FROM;
  const hasNode = flags.has("nodejs_compat") || (isDefault && !flags.has("no_nodejs_compat"));
  const hasGlobals =
    flags.has("nodejs_compat_v2") ||
    (!flags.has("no_nodejs_compat_v2") && (isDefault || (hasNode && date >= NODE_GLOBALS_FROM)));

  for (const flag of ["nodejs_compat", "no_nodejs_compat", "disallow_importable_env"]) flags.delete(flag);
  if (!isDefault) flags.add("nodejs_compat");
  if (!hasGlobals) flags.add("no_nodejs_compat_v2");
  if (hasGlobals && !isDefault)
    for (const name of NODE_MODULES)
      if (!flags.has(`disable_nodejs_${name}`)) flags.add(`enable_nodejs_${name}`);
  if (date < NODE_GLOBALS_FROM) flags.add("nodejs_zlib");
  // Without it, a rejection that is caught a moment later is logged as uncaught.
  if (date < LATE_REJECTIONS_FROM && !flags.has(`no_${LATE_REJECTIONS}`)) flags.add(LATE_REJECTIONS);
  if (date < BROTLI_FROM) flags.add("brotli_content_encoding");
  if (date < STREAM_CONSTRUCTORS_FROM)
    flags.add("streams_enable_constructors").add("transformstream_enable_standard_constructor");
  return [...flags].sort();
}
