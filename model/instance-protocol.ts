/**
 * What a node and the bootstrap in one of its instances say to each other.
 *
 * User code shares the bootstrap's isolate and could say any of it. So nothing here grants
 * anything: at worst an instance moves CPU between its own calls, or fails them. Where functions
 * share an instance, each has sockets of its own, and its notices count only for its own calls and log.
 */

/** On a request to the instance: JSON, with `invocationId` for a call, or else `PROBE`. The Wasm host also takes `stop`. */
export const CALL_HEADER = "x-loams-call";
export const PROBE = '{"isProbe":true}';

/** On the response to a call whose handler threw: the invocation's id. */
export const FAILED_HEADER = "x-loams-failed";

/** On a request either way: its scheme, since both sockets speak plain HTTP. Without it, that is `http`. */
export const SCHEME_HEADER = "x-loams-scheme";

/** On the door's response when the upstream was not reached: "refused" or "failed". The body says why. */
export const UNREACHED_HEADER = "x-loams-unreached";

/**
 * On an app's request to the door, which then stands for a TCP connection to its `Host`: the two bodies are the two
 * directions. Unlike after a CONNECT, an end can be told from a reset, which a unix socket does not have.
 */
export const TUNNEL_HEADER = "x-loams-tunnel";

/** Names the global symbol under which the bootstrap offers a bundle the current call's `waitUntil`. */
export const WAIT_UNTIL_KEY = "loams.waitUntil";

/** The same for `env`, on Node, which has no `cloudflare:workers` to import it from. */
export const ENV_KEY = "loams.env";

/** Paths from the instance's working folder. */
export const INSTANCE_PATHS = {
  code: "code",
  door: "door/door.sock",
  services: "door/services.sock",
  listener: "listener/http.sock",
  /** Only the bridge has this one. */
  orders: "listener/orders.sock",
  config: "config",
  /** Only a Worker with Durable Objects has this one, and may write there. */
  disk: "disk",
} as const;

export interface MemberPaths extends Record<"door" | "services" | "listener", string> {
  /** Stands to the member's doors as the working folder does to those of an instance's first. */
  home: string;
}

/** What is each member's own in an instance that has several. `place` counts from 0. */
export function pathsAt(place: number): MemberPaths {
  if (place === 0) return { ...INSTANCE_PATHS, home: "." };
  return {
    home: String(place),
    door: `${place}/${INSTANCE_PATHS.door}`,
    services: `${place}/${INSTANCE_PATHS.services}`,
    listener: `${INSTANCE_PATHS.listener}.${place}`,
  };
}

/** The bootstrap's files, which lie beside the artifact's. No file of an artifact starts with `_`. */
export const BOOTSTRAP = {
  workerdEntry: "_workerd-entry.mjs",
  workerEntry: "_workerd-worker.mjs",
  workerdRuntime: "_workerd-runtime.mjs",
  /** Takes the runtime's place for a Worker that has no global `process`. The import costs an isolate half a megabyte. */
  runtimeWithProcess: "_workerd-runtime-process.mjs",
  nodeMain: "_node-main.mjs",
  locateSpin: "_locate-spin.mjs",
} as const;

/** Stands between the node and an app, in the app's sandbox. */
export const BRIDGE = "_bridge.mjs";

export interface BridgeConfig {
  command: string[];
  cwd: string;
  env: Record<string, string>;
  port: number;
  /** Whether the command is the starter of a Node app, which takes the node's connections itself. */
  hasShortcut: boolean;
  /** What the app may reach, and on which ports. Null where it has the machine's own network. */
  egress: { allow: string[]; ports: number[] } | null;
  /** Where to offer the Dapr API on loopback, by the variable that tells the app. With 0, on any free port. */
  daprPorts: Record<string, number>;
}

/** Paths are from the working folder. */
export interface WasmHostSettings {
  compiled: string;
  listener: string;
  door: string;
  threads: number;
  /** At once. More wait. */
  calls: number;
  /** For each call, as is the next. */
  fuel: number | undefined;
  cpuMs: number;
  /** For all calls together. */
  memoryBytes: number;
  logLineLength: number;
  /** Of `wasi:random/insecure-seed`, on which the fuel of a hash table depends. */
  hashSeed: number;
  vars: Record<string, string>;
  /** By name, the environment variable that holds each. */
  secrets: Record<string, string>;
}

/** What the Wasm host says of each call once it is over. A component can't reach the host's stdout. */
export interface CallReport {
  cpuUsec: number;
  fuel: number;
  /** The host's CPU time outside all calls, since it began to listen. */
  overheadUsec: number;
  failure?: { message: string; limit?: "cpu" | "memory" };
}

/** Except in workerd, a secret reaches an instance's first program as a variable of this and its name, which no loader or shell heeds. */
export const SECRET_ENV_PREFIX = "LOAMS_SECRET_";

/** Names the descriptor on which a Node app's starter finds the instance's listener. */
export const LISTENER_FD_ENV = "LOAMS_LISTENER_FD";

/** Each connection to the bridge's `orders` carries one of these bytes. */
export const BRIDGE_ORDER = {
  /** Answered with a byte when the app has been free to take a connection. The first one starts it. */
  probe: 0,
  terminate: 1,
} as const;

/** How the line starts that an instance prints for each socket that it listens on. The form is workerd's. */
export const LISTENING = '{"event":"listen"';

/** Starts a line on stdout whose rest is a `Notice` in JSON. */
export const NOTICE_MARK = "\x1e";

/** Members of one instance share its stdout, so each puts a key before the mark. This binding holds it, as bytes. */
export const NOTICE_KEY_BINDING = "loams:noticeKey";
export const NOTICE_KEY_LENGTH = 32;

export type Notice =
  /** Only from a member with a key. workerd loads them one by one, so the first not to say this is at fault. */
  | [kind: "loaded", invocationId: null]
  /** The call has kept the thread for this long. With 0 it has just been woken. */
  | [kind: "ran", invocationId: string, ms: number]
  /** The call has `waitUntil` work, or has no more of it. */
  | [kind: "hold" | "release", invocationId: string]
  /** Is heeded only from an engine that reports its calls. */
  | [kind: "ended", invocationId: string, report: CallReport]
  | [kind: "log", invocationId: string | null, level: "debug" | "info" | "warn" | "error", message: string];
