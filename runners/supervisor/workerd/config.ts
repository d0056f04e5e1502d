import { statSync } from "node:fs";
import { join } from "node:path";
import { BUNDLE } from "../../../model/artifact.ts";
import {
  BOOTSTRAP,
  CALL_HEADER,
  INSTANCE_PATHS,
  NOTICE_KEY_BINDING,
  pathsAt,
  SCHEME_HEADER,
} from "../../../model/instance-protocol.ts";
import { STORE_HEADER, STORE_PATHS } from "../../../model/stores.ts";
import { varsOf, WORKER_PATHS } from "../../../model/workers/protocol.ts";
import type { ModuleKind } from "../../../model/workers/worker.ts";
import type { Code, Placed } from "../../resident/engine.ts";
import { heapFlags } from "../../resident/room.ts";
import type { Struct } from "./capnp.ts";
import * as schema from "./schema.ts";

const DISK = "disk";

/** workerd's configuration for the members of one instance, with their code and secrets. */
export function workerdConfig(members: readonly Placed[]): Struct {
  // V8's flags hold for each isolate, and can't differ between them.
  const memoryMb = Math.max(...members.map(({ revision }) => revision.limits.memory_mb));
  // Unless `internet` is defined, workerd makes its own, and exits for want of CA certificates.
  const services = [...members.flatMap(servicesOf), schema.networkService("internet", [])];
  return schema.config(services, members.map(socketOf), heapFlags(memoryMb));
}

/** An isolate reaches only the services that its own bindings name, and these lead only to its own doors. */
function servicesOf(member: Placed): Struct[] {
  const { code, place, disk } = member;
  const paths = pathsAt(place);
  const external = (name: string, socket: string, http: Parameters<typeof schema.httpOptions>[0]): Struct =>
    schema.externalService(nameAt(place, name), `unix:${socket}`, schema.httpOptions(http));
  const storePaths = [...storesOf(member).map(({ path }) => path), WORKER_PATHS.cache];
  return [
    schema.workerService(nameAt(place, "main"), {
      modules: modulesOf(code),
      compatibilityDate: code.index.compatibilityDate,
      compatibilityFlags: code.index.worker?.flags ?? [],
      bindings: bindingsOf(member),
      globalOutbound: nameAt(place, "door"),
      cacheApiOutbound: nameAt(place, WORKER_PATHS.cache),
      durableObjectNamespaces: objectsOf(member),
      localDisk: disk && DISK,
    }),
    ...(disk ? [schema.writableDiskService(DISK, INSTANCE_PATHS.disk)] : []),
    external("door", paths.door, { forwardedProtoHeader: SCHEME_HEADER }),
    external("services", paths.services, {}),
    ...storePaths.map((path) =>
      external(path, paths.services, { injectRequestHeaders: { [STORE_HEADER]: path } }),
    ),
  ];
}

function bindingsOf(member: Placed): Struct[] {
  const { revision, place, secrets = {}, noticeKey } = member;
  const texts = [...Object.entries(varsOf(revision)), ...Object.entries(secrets)];
  const own = (service: string): Struct => schema.named(nameAt(place, service));
  return [
    ...texts.map(([name, value]) => schema.binding(name, "text", value)),
    schema.binding("LOAMS", "service", own("services")),
    ...storesOf(member).map(({ name, kind, path }) => schema.binding(name, kind, own(path))),
    ...Object.entries(revision.worker?.objects?.bindings ?? {}).map(([name, className]) =>
      schema.binding(name, "durableObjectNamespace", schema.named(className)),
    ),
    // As text it would also show in `process.env`.
    ...(noticeKey ? [schema.binding(NOTICE_KEY_BINDING, "data", Buffer.from(noticeKey))] : []),
  ];
}

function storesOf({ revision }: Placed): { name: string; kind: "kvNamespace" | "r2Bucket"; path: string }[] {
  const { kv = [], buckets = [] } = revision;
  return [
    ...kv.map((name) => ({ name, kind: "kvNamespace" as const, path: `${STORE_PATHS.kv}/${name}` })),
    ...buckets.map((name) => ({ name, kind: "r2Bucket" as const, path: `${STORE_PATHS.buckets}/${name}` })),
  ];
}

function objectsOf({ revision, disk }: Placed): Struct[] {
  return Object.entries(revision.worker?.objects?.classes ?? {}).map(([name, { storage, sql }]) =>
    schema.durableObjectNamespace(name, `${storage}-${disk?.key}`, sql),
  );
}

function modulesOf({ folder, index: { worker }, fileNames }: Code): Struct[] {
  const module = (kind: ModuleKind, name: string, file = name): Struct => {
    const path = join(folder, file);
    return schema.module(name, kind, { path, bytes: statSync(path).size });
  };
  const hasGlobals = !worker?.flags.includes("no_nodejs_compat_v2");
  const runtime = hasGlobals ? BOOTSTRAP.workerdRuntime : BOOTSTRAP.runtimeWithProcess;
  return [
    ...(worker ? [module("esModule", BOOTSTRAP.workerEntry)] : []),
    module("esModule", BOOTSTRAP.workerdEntry),
    module("esModule", BOOTSTRAP.workerdRuntime, runtime),
    module("esModule", BUNDLE.workerd),
    ...fileNames.filter((name) => name.endsWith(".wasm")).map((name) => module("wasm", name)),
    ...(worker?.modules ?? []).map(({ kind, name, file }) => module(kind, name, file)),
  ];
}

function socketOf({ place }: Placed): Struct {
  const http = schema.httpOptions({ cfBlobHeader: CALL_HEADER, forwardedProtoHeader: SCHEME_HEADER });
  return schema.socket(nameAt(place, "http"), `unix:${pathsAt(place).listener}`, http, nameAt(place, "main"));
}

function nameAt(place: number, name: string): string {
  return place === 0 ? name : `${place}:${name}`;
}
