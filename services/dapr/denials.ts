/** The parts of Dapr's API that are not offered. Each is refused by its name, over either protocol. */
import { DaprError } from "./errors.ts";

interface Denial {
  name: string;
  instead?: string;
  /** What follows the version in an HTTP path. */
  path?: RegExp;
  /** A gRPC service and method. */
  method: RegExp;
}

const DENIALS: readonly Denial[] = [
  {
    name: "workflow",
    instead: "write a durable function",
    path: /^workflows\b/,
    method: /Workflow|^TaskHubSidecarService\//,
  },
  { name: "actors", instead: "keep state by key, with ETags", path: /^actors\b/, method: /Actor/ },
  {
    name: "distributed lock",
    instead: "save a key of state with first-write concurrency and a TTL",
    path: /^(?:un)?lock\b/,
    method: /\/(?:TryLock|Unlock)/,
  },
  { name: "state query", instead: "read by key", path: /^state\/[^/]+\/query$/, method: /\/QueryState/ },
  {
    name: "streaming subscription",
    instead: "list the subscription in loams.toml",
    method: /\/SubscribeTopicEvents/,
  },
  { name: "cryptography", path: /^(?:subtle)?crypto\b/, method: /\/(?:Encrypt|Decrypt|Subtle)/ },
  { name: "jobs", path: /^jobs\b/, method: /Job/ },
  { name: "conversation", path: /^conversation\b/, method: /\/Converse/ },
  { name: "search", path: /^search\b/, method: /Index|Documents|\/Search/ },
  { name: "vector", path: /^vector\b/, method: /Collection|Vectors/ },
  { name: "binary store", path: /^binarystore\b/, method: /BinaryFile/ },
  { name: "metadata update", path: /^metadata\/./, method: /\/SetMetadata/ },
  { name: "shutdown", instead: "let the app exit", path: /^shutdown\b/, method: /\/Shutdown/ },
];

export function denialOf(kind: "path" | "method", called: string): DaprError | undefined {
  const denial = DENIALS.find((it) => it[kind]?.test(called));
  if (!denial) return undefined;
  const advice = denial.instead ? `; ${denial.instead} instead` : "";
  return new DaprError("FORBIDDEN", "ERR_API_DENIED", `Dapr's ${denial.name} API is not offered${advice}`);
}
