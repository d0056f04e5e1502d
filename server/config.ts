/** The server's settings. Flags beat `LOAMS_*` variables, which beat the file. */
import { readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { z } from "zod";
import { Principal } from "../model/aws.ts";
import { ServerRole } from "../model/cluster.ts";
import { LoamsError, systemCodeOf } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import { Name } from "../model/names.ts";
import { BaseUrl, HostName } from "../model/network.ts";
import { invalid, parseAs, table } from "../model/problems.ts";
import { STATIC_RUNNER } from "../model/static-manifest.ts";
import { parseToml } from "../model/toml.ts";
import { ClusterSettings } from "../runners/knative/settings.ts";
import { DAPRD_FIELDS, OperatorTypes } from "../services/daprd/settings.ts";
import { OpenFgaSettings } from "../services/identity/openfga-settings.ts";
import { TrustDomain } from "../services/identity/spiffe.ts";
import { isShared, STORE_FIELDS } from "../store/settings.ts";

const Port = z.int().min(0).max(65_535);
const Text = z.string().min(1).max(4096);
const HttpUrl = z.url({ protocol: /^https?$/, error: "must be an http or https URL" });
const Seconds = z.int().min(0).max(86_400);
const Days = z.int().min(1).max(3650);

const FIELDS = {
  data: Text,
  ...STORE_FIELDS,
  role: ServerRole,
  peer_host: Text,
  peer_port: Port,
  peer_address: Text,
  stale_seconds: Seconds,
  artifact_cache_mb: z.int().min(1),
  admin_token: z
    .string()
    .regex(/^[\x21-\x7e]{32,512}$/, "must be 32 to 512 characters of ASCII, with no space"),
  host: Text,
  port: Port,
  admin_host: Text,
  admin_port: Port,
  services_host: Text,
  services_port: Port,
  services_url: BaseUrl,
  services_tls_cert: Text,
  services_tls_key: Text,
  services_client_ca: Text,
  services_trust_domain: TrustDomain,
  domain: HostName,
  public_url: HttpUrl,
  tls_cert: Text,
  tls_key: Text,
  secrets_key: Text,
  trust_proxy: z.boolean(),
  max_body_mb: z.int().min(1),
  sandbox: z.enum(["bubblewrap", "runsc"]),
  allow_unsandboxed: z.boolean(),
  cgroups: z.boolean(),
  memory_mb: z.int().min(32),
  app_paths: z.array(Text.startsWith("/", "must be an absolute path")).max(64),
  app_disk_mb: z.int().min(1),
  wasm_host: Text,
  idle_seconds: Seconds,
  spare_sandboxes: z.int().min(0).max(100),
  durable_resident_seconds: Seconds,
  resonate_url: BaseUrl,
  resonate_token: Text,
  resonate_group: Name,
  static_cache_mb: z.int().min(1),
  burst_cpu_percent: z.int().min(1).max(100),
  lambda: z.enum(["aws", "local"]),
  lambda_node: Text,
  local_lambda_concurrency: z.int().min(1).max(1000),
  aws_principal: Principal,
  shutdown_seconds: Seconds,
  keep_deployments: z.int().min(2).max(1000),
  artifact_grace_seconds: Seconds,
  keep_executions: z.int().min(1).max(100_000_000),
  execution_days: Days,
  audit_days: Days,
  reviewed_queries: z.boolean(),
  meter_socket: Text,
  meter_spool_mb: z.int().min(1),
  otlp_endpoint: HttpUrl,
  ...DAPRD_FIELDS,
  log_level: z.enum(["info", "warn", "error"]),
};

const OutsideRunner = table({ module: Text, options: z.record(z.string(), z.unknown()).default({}) });
/** An outside runner with one of these names would take its place without a word. */
const BUILT_IN_RUNNERS = ["supervisor", "process", "lambda", "knative", STATIC_RUNNER];
const RunnerName = Name.refine((name) => !BUILT_IN_RUNNERS.includes(name), "is a built-in runner");
export const Layer = table({
  ...FIELDS,
  knative: ClusterSettings,
  daprd_types: OperatorTypes,
  openfga: OpenFgaSettings,
  runners: z.record(RunnerName, OutsideRunner),
}).partial();
export type Layer = z.infer<typeof Layer>;

const DEFAULTS = {
  host: "127.0.0.1",
  port: 8787,
  admin_host: "127.0.0.1",
  admin_port: 8788,
  services_host: "127.0.0.1",
  services_port: 8789,
  peer_host: "127.0.0.1",
  peer_port: 0,
  stale_seconds: 86_400,
  artifact_cache_mb: 4096,
  domain: "localhost",
  trust_proxy: false,
  max_body_mb: 2048,
  sandbox: "bubblewrap",
  allow_unsandboxed: false,
  cgroups: true,
  app_paths: [],
  app_disk_mb: 20_480,
  idle_seconds: 300,
  spare_sandboxes: 16,
  durable_resident_seconds: 30,
  resonate_group: "loams",
  static_cache_mb: 64,
  burst_cpu_percent: 90,
  lambda: "aws",
  local_lambda_concurrency: 20,
  shutdown_seconds: 30,
  keep_deployments: 20,
  artifact_grace_seconds: 900,
  keep_executions: 1_000_000,
  execution_days: 30,
  audit_days: 365,
  reviewed_queries: false,
  meter_socket: "/run/loams/meter.sock",
  meter_spool_mb: 64,
  log_level: "info",
  runners: {},
} as const satisfies Layer;

export type Config = Layer &
  Required<Pick<Layer, keyof typeof DEFAULTS | "data">> & {
    /** Whether `meter_socket` is more than a default. */
    isMeterNamed: boolean;
  };

interface Sources {
  /** By the settings' own names, as typed. Others are ignored. */
  flags: Record<string, unknown>;
  env: Record<string, string | undefined>;
  file: string | undefined;
  /** A command's own defaults. */
  defaults?: Layer;
}

export function loadConfig({ flags, env, file = env.LOAMS_CONFIG || undefined, defaults }: Sources): Config {
  const given = {
    ...(file === undefined ? {} : layerOfFile(file)),
    ...layerOfText(
      (key) => `LOAMS_${key.toUpperCase()}`,
      (key) => env[`LOAMS_${key.toUpperCase()}`] || undefined,
    ),
    ...layerOfText(
      (key) => `--${key.replaceAll("_", "-")}`,
      (key) => flags[key]?.toString(),
    ),
  };
  const config = { ...DEFAULTS, ...defaults, ...given, isMeterNamed: given.meter_socket !== undefined };
  if (config.data === undefined)
    throw new LoamsError("VALIDATION_ERROR", "Name a data folder with --data DIR");
  if (config.role !== undefined && !isShared({ ...config, data: config.data }))
    throw new LoamsError(
      "VALIDATION_ERROR",
      "--role is for a cluster, which needs all of --database, --objects and --redis",
    );
  return { ...config, data: resolve(config.data), meter_socket: resolve(config.meter_socket) };
}

/** Paths in a file count from the file's folder. */
function layerOfFile(file: string): Layer {
  const layer = parseAs(Layer, parseToml(read(file), file), file);
  const beside = (path: string): string => resolve(dirname(file), path);
  for (const key of ["data", "meter_socket", "lambda_node", "tls_cert", "tls_key", "secrets_key"] as const)
    if (layer[key]) layer[key] = beside(layer[key]);
  for (const key of [
    "services_tls_cert",
    "services_tls_key",
    "services_client_ca",
    "daprd_resources",
    "wasm_host",
  ] as const)
    if (layer[key]) layer[key] = beside(layer[key]);
  if (layer.openfga?.token_file) layer.openfga.token_file = beside(layer.openfga.token_file);
  for (const key of ["kubeconfig", "ingress_ca", "services_ca", "pull_secret"] as const)
    if (layer.knative?.[key]) layer.knative[key] = beside(layer.knative[key]);
  for (const runner of Object.values(layer.runners ?? {})) runner.module = beside(runner.module);
  return layer;
}

function read(file: string): Uint8Array {
  try {
    if (statSync(file).size <= LIMITS.configFileBytes) return readFileSync(file);
  } catch (error) {
    throw invalid(file, [{ path: [], cause: `can't be read (${systemCodeOf(error)})` }]);
  }
  throw invalid(file, [{ path: [], cause: `is larger than ${LIMITS.configFileBytes / MIB} MiB` }]);
}

function layerOfText(nameOf: (key: string) => string, textOf: (key: string) => string | undefined): Layer {
  const entries = Object.entries(FIELDS).flatMap(([key, field]) => {
    const text = textOf(key);
    if (text === undefined) return [];
    let value: unknown = text;
    if (field.type === "number" && /^-?\d+$/.test(text)) value = Number(text);
    if (field.type === "array") value = text.split(":");
    if (field.type === "boolean") value = z.stringbool().safeParse(text).data ?? text;
    return [[key, parseAs(field, value, nameOf(key))]];
  });
  return Layer.parse(Object.fromEntries(entries));
}
