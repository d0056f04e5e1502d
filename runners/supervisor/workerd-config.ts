import { BUNDLE } from "../../model/artifact.ts";
import {
  BOOTSTRAP,
  CALL_HEADER,
  INSTANCE_PATHS,
  NOTICE_KEY_BINDING,
  pathsAt,
  SCHEME_HEADER,
} from "../../model/instance-protocol.ts";
import { STORE_HEADER, STORE_PATHS } from "../../model/stores.ts";
import { varsOf, WORKER_PATHS } from "../../model/workers/protocol.ts";
import type { Placed } from "../resident/engine.ts";
import { heapFlags } from "../resident/room.ts";

const SCHEME = `forwardedProtoHeader = ${text(SCHEME_HEADER)}`;

/** workerd's configuration for the members of one instance, in Cap'n Proto's text form. */
export function workerdConfig(members: readonly Placed[]): string {
  // V8's flags hold for each isolate, and can't differ between them.
  const memoryMb = Math.max(...members.map(({ revision }) => revision.limits.memory_mb));

  // Unless `internet` is defined, workerd makes its own, and exits for want of CA certificates.
  return `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [
    ${members.flatMap(servicesOf).join(",\n    ")},
    (name = "internet", network = (allow = []))
  ],
  sockets = [${members.map(socketOf).join(", ")}],
  v8Flags = [${heapFlags(memoryMb).map(text).join(", ")}]
);
`;
}

/** An isolate reaches only the services that its own bindings name, and these lead only to its own doors. */
function servicesOf(member: Placed): string[] {
  const { revision, code, place, secretNames, noticeKey } = member;
  const { kv = [], buckets = [] } = revision;
  const { compatibilityDate, worker } = code.index;
  const paths = pathsAt(place);
  const own = (service: string): string => nameAt(place, service);

  const stores = [
    ...kv.map((name) => ({ name, kind: "kvNamespace", path: `${STORE_PATHS.kv}/${name}` })),
    ...buckets.map((name) => ({ name, kind: "r2Bucket", path: `${STORE_PATHS.buckets}/${name}` })),
  ];
  const binding = (name: string, kind: string, value: string): string =>
    `(name = ${text(name)}, ${kind} = ${value})`;
  const bindings = [
    ...Object.entries(varsOf(revision)).map(([name, value]) => binding(name, "text", text(value))),
    ...secretNames.map((name) => binding(name, "fromEnvironment", text(paths.secretPrefix + name))),
    binding("LOAMS", "service", own("services")),
    ...stores.map(({ name, kind, path }) => binding(name, kind, own(path))),
    ...Object.entries(revision.worker?.objects?.bindings ?? {}).map(([name, className]) =>
      binding(name, "durableObjectNamespace", text(className)),
    ),
    // As text it would also show in `process.env`.
    ...(noticeKey ? [binding(NOTICE_KEY_BINDING, "data", text(noticeKey))] : []),
  ];
  const external = (service: string, socket: string, http = ""): string =>
    `(name = ${own(service)}, external = (address = ${text(`unix:${socket}`)}, http = (${http})))`;

  return [
    `(name = ${own("main")}, worker = (
      modules = [${modulesOf(member).join(", ")}],
      compatibilityDate = ${text(compatibilityDate)},
      compatibilityFlags = [${(worker?.flags ?? []).map(text).join(", ")}],
      cacheApiOutbound = ${own(WORKER_PATHS.cache)},
      bindings = [${bindings.join(", ")}],
      ${[`globalOutbound = ${own("door")}`, ...objectsOf(member)].join(", ")}
    ))`,
    ...(member.disk
      ? [`(name = "disk", disk = (path = ${text(INSTANCE_PATHS.disk)}, writable = true))`]
      : []),
    external("door", paths.door, SCHEME),
    external("services", paths.services),
    ...[...stores.map(({ path }) => path), WORKER_PATHS.cache].map((path) =>
      external(
        path,
        paths.services,
        `injectRequestHeaders = [(name = ${text(STORE_HEADER)}, value = ${text(path)})]`,
      ),
    ),
  ];
}

function objectsOf({ revision, disk }: Placed): string[] {
  const classes = Object.entries(revision.worker?.objects?.classes ?? {}).map(
    ([name, { storage, sql }]) =>
      `(className = ${text(name)}, uniqueKey = ${text(`${storage}-${disk?.key}`)}, enableSql = ${sql})`,
  );
  if (classes.length === 0) return [];
  return [
    `durableObjectNamespaces = [${classes.join(", ")}]`,
    `durableObjectStorage = (${disk ? 'localDisk = "disk"' : "inMemory = void"})`,
  ];
}

function modulesOf({ code, place }: Placed): string[] {
  const module = (kind: string, name: string, file = name): string =>
    `(name = ${text(name)}, ${kind} = embed ${text(`${pathsAt(place).code}/${file}`)})`;
  const hasGlobals = !code.index.worker?.flags.includes("no_nodejs_compat_v2");
  // The first is the main one.
  return [
    ...(code.index.worker ? [module("esModule", BOOTSTRAP.workerEntry)] : []),
    module("esModule", BOOTSTRAP.workerdEntry),
    module(
      "esModule",
      BOOTSTRAP.workerdRuntime,
      hasGlobals ? BOOTSTRAP.workerdRuntime : BOOTSTRAP.runtimeWithProcess,
    ),
    module("esModule", BUNDLE.workerd),
    ...code.fileNames.filter((name) => name.endsWith(".wasm")).map((name) => module("wasm", name)),
    ...(code.index.worker?.modules ?? []).map(({ kind, name, file }) => module(kind, name, file)),
  ];
}

function socketOf({ place }: Placed): string {
  return `(
    name = ${nameAt(place, "http")},
    service = ${nameAt(place, "main")},
    address = ${text(`unix:${pathsAt(place).listener}`)},
    http = (cfBlobHeader = ${text(CALL_HEADER)}, ${SCHEME})
  )`;
}

function nameAt(place: number, name: string): string {
  return text(place === 0 ? name : `${place}:${name}`);
}

/** A string literal in which every byte that could mean something is escaped. */
function text(value: string): string {
  const bytes = Buffer.from(value).toString("latin1");
  return `"${bytes.replace(/[^\w ./:=-]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`)}"`;
}
