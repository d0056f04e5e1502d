import { BUNDLE } from "../../model/artifact.ts";
import type { Grants } from "../../model/grants.ts";
import {
  BOOTSTRAP,
  CALL_HEADER,
  INSTANCE_PATHS,
  SCHEME_HEADER,
  SECRET_ENV_PREFIX,
} from "../../model/instance-protocol.ts";
import type { Revision } from "../../model/revision.ts";
import { STORE_HEADER, STORE_PATHS } from "../../model/stores.ts";
import { varsOf, WORKER_PATHS } from "../../model/workers/protocol.ts";
import type { Code } from "../resident/engine.ts";
import { heapFlags } from "../resident/room.ts";

/** workerd's configuration for one revision, in Cap'n Proto's text form. */
export function workerdConfig(
  revision: Pick<Revision, "vars" | "limits" | "worker" | "version" | keyof Grants>,
  code: Pick<Code, "index" | "fileNames">,
): string {
  const { limits, secrets = [], kv = [], buckets = [] } = revision;
  const { compatibilityDate, worker } = code.index;
  const module = (kind: string, name: string, file = name): string =>
    `(name = ${text(name)}, ${kind} = embed ${text(`${INSTANCE_PATHS.code}/${file}`)})`;
  const modules = [
    ...[BOOTSTRAP.workerdEntry, BOOTSTRAP.workerdRuntime, BUNDLE.workerd].map((name) =>
      module("esModule", name),
    ),
    ...code.fileNames.filter((name) => name.endsWith(".wasm")).map((name) => module("wasm", name)),
    ...(worker?.modules ?? []).map(({ kind, name, file }) => module(kind, name, file)),
  ];
  const bindings = Object.entries(varsOf(revision)).map(
    ([name, value]) => `(name = ${text(name)}, text = ${text(value)})`,
  );
  for (const name of secrets)
    bindings.push(`(name = ${text(name)}, fromEnvironment = ${text(SECRET_ENV_PREFIX + name)})`);
  bindings.push('(name = "LOAMS", service = "services")');
  const stores = [
    ...kv.map((name) => ({ name, kind: "kvNamespace", path: `${STORE_PATHS.kv}/${name}` })),
    ...buckets.map((name) => ({ name, kind: "r2Bucket", path: `${STORE_PATHS.buckets}/${name}` })),
  ];
  bindings.push(...stores.map(({ name, kind, path }) => `(name = ${text(name)}, ${kind} = ${text(path)})`));
  const toServices = (name: string, http = ""): string =>
    `(name = ${text(name)}, external = (address = ${text(`unix:${INSTANCE_PATHS.services}`)}, http = (${http})))`;
  const services = [...stores.map(({ path }) => path), WORKER_PATHS.cache].map((path) =>
    toServices(path, `injectRequestHeaders = [(name = ${text(STORE_HEADER)}, value = ${text(path)})]`),
  );
  const scheme = `forwardedProtoHeader = ${text(SCHEME_HEADER)}`;

  // Unless `internet` is defined, workerd makes its own, and exits for want of CA certificates.
  return `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [
    (name = "main", worker = (
      modules = [${modules.join(", ")}],
      compatibilityDate = ${text(compatibilityDate)},
      compatibilityFlags = [${(worker?.flags ?? []).map(text).join(", ")}],
      cacheApiOutbound = ${text(WORKER_PATHS.cache)},
      bindings = [${bindings.join(", ")}],
      globalOutbound = "door"
    )),
    (name = "door", external = (address = ${text(`unix:${INSTANCE_PATHS.door}`)}, http = (${scheme}))),
    ${[toServices("services"), ...services].join(", ")},
    (name = "internet", network = (allow = []))
  ],
  sockets = [(
    name = "http",
    service = "main",
    address = ${text(`unix:${INSTANCE_PATHS.listener}`)},
    http = (cfBlobHeader = ${text(CALL_HEADER)}, ${scheme})
  )],
  v8Flags = [${heapFlags(limits.memory_mb).map(text).join(", ")}]
);
`;
}

/** A string literal in which every byte that could mean something is escaped. */
function text(value: string): string {
  const bytes = Buffer.from(value).toString("latin1");
  return `"${bytes.replace(/[^\w ./:=-]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`)}"`;
}
