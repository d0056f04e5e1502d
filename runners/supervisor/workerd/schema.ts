/**
 * The parts of `workerd.capnp` that instances use, with each field where `capnp compile -ocapnp` places it.
 * Cap'n Proto never moves a field, so these hold for later releases of workerd too.
 */
import type { ModuleKind } from "../../../model/workers/worker.ts";
import type { File, Struct, Value } from "./capnp.ts";

const SERVICE_TAGS = { worker: 1, network: 2, external: 3, disk: 4 };
const MODULE_TAGS: Record<ModuleKind, number> = { esModule: 0, commonJsModule: 1, text: 2, data: 3, wasm: 4 };
const BINDING_TAGS = {
  text: 2,
  data: 3,
  service: 7,
  durableObjectNamespace: 8,
  kvNamespace: 9,
  r2Bucket: 10,
};
const STORAGE_TAGS = { none: 0, inMemory: 1, localDisk: 2 };
const ENABLE_SQL = 1 << 17;
const WRITABLE = 1;

export function config(services: Struct[], sockets: Struct[], v8Flags: string[]): Struct {
  return { pointers: [services, sockets, v8Flags] };
}

export function socket(name: string, address: string, http: Struct, service: string): Struct {
  return { pointers: [name, address, http, undefined, named(service)] };
}

export function httpOptions(options: {
  forwardedProtoHeader?: string;
  cfBlobHeader?: string;
  injectRequestHeaders?: Record<string, string>;
}): Struct {
  const injected = Object.entries(options.injectRequestHeaders ?? {}).map((pointers) => ({ pointers }));
  return { pointers: [options.forwardedProtoHeader, options.cfBlobHeader, injected] };
}

interface Worker {
  /** The first is the main one. */
  modules: Struct[];
  compatibilityDate: string;
  compatibilityFlags: string[];
  bindings: Struct[];
  globalOutbound: string;
  cacheApiOutbound: string;
  durableObjectNamespaces: Struct[];
  /** The service that keeps its Durable Objects, if they are not in memory. */
  localDisk: string | undefined;
}

export function workerService(name: string, worker: Worker): Struct {
  const { durableObjectNamespaces, localDisk } = worker;
  const storage = durableObjectNamespaces.length === 0 ? "none" : localDisk ? "localDisk" : "inMemory";
  return service(name, "worker", {
    bits: STORAGE_TAGS[storage] << 16,
    pointers: [
      worker.modules,
      worker.compatibilityDate,
      worker.compatibilityFlags,
      worker.bindings,
      named(worker.globalOutbound),
      durableObjectNamespaces,
      undefined,
      named(worker.cacheApiOutbound),
      localDisk,
    ],
  });
}

export function networkService(name: string, allow: string[]): Struct {
  return service(name, "network", { pointers: [allow] });
}

export function externalService(name: string, address: string, http: Struct): Struct {
  return service(name, "external", { pointers: [address, http] });
}

export function writableDiskService(name: string, path: string): Struct {
  return service(name, "disk", { bits: WRITABLE, pointers: [path] });
}

export function module(name: string, kind: ModuleKind, file: Omit<File, "isText">): Struct {
  return {
    bits: MODULE_TAGS[kind],
    pointers: [name, { ...file, isText: kind !== "data" && kind !== "wasm" }],
  };
}

export function binding(name: string, kind: keyof typeof BINDING_TAGS, value: Value): Struct {
  return { bits: BINDING_TAGS[kind], pointers: [name, value] };
}

/** Designates a service, or a class of Durable Objects. */
export function named(name: string): Struct {
  return { pointers: [name] };
}

export function durableObjectNamespace(className: string, uniqueKey: string, enableSql: boolean): Struct {
  return { bits: enableSql ? ENABLE_SQL : 0, pointers: [className, uniqueKey] };
}

function service(name: string, kind: keyof typeof SERVICE_TAGS, definition: Struct): Struct {
  return { bits: SERVICE_TAGS[kind], pointers: [name, definition] };
}
