/**
 * Between a project's promises and an outside server's, where all orgs share one set of ids and one group of workers.
 *
 * An id gets its project and environment in front, which no client can leave. Server 0.9.8 reads an id's origin up
 * to its first ".", where the SDK ends it with ":", so `order.7:1.2` is sent as `SCOPE~order%2E7.1.2`.
 */
import { z } from "zod";
import { kindOf, runOf } from "../../../model/durable.ts";
import { Environment } from "../../../model/names.ts";
import { type Answer, type DataOf, type PromiseRecord, type Request, TAGS } from "../../../model/resonate.ts";

/** A promise's own tags go whole in this one. The server sees only those that it must act on, and never a client's address. */
const OWN_TAGS = "loams:tags";
export const RUN_TAG = "loams:run";
/** Tells a promise that this request made from one that was there. */
export const REQUEST_TAG = "loams:request";

const Tags = z.record(z.string(), z.string());

export interface Scope {
  project: string;
  /** A later project of the same name has another. */
  projectId: string;
  environment: Environment;
}

export function outerId({ project, projectId, environment }: Scope, id: string): string {
  const [origin = "", ...lineage] = id.split(":");
  const escaped = origin.replaceAll("%", "%25").replaceAll(".", "%2E");
  return (
    [project, environment, projectId, escaped].join("~") + (lineage.length > 0 ? `.${lineage.join(":")}` : "")
  );
}

export function innerId(outer: string): { scope: Scope; id: string } | undefined {
  const [, project, named, projectId, escaped, lineage] =
    /^([^~]+)~(\w+)~(\w+)~([^.]*)(?:\.(.*))?$/s.exec(outer) ?? [];
  const environment = Environment.safeParse(named).data;
  if (!project || !environment || !projectId || escaped === undefined) return undefined;
  const origin = escaped.replaceAll("%2E", ".").replaceAll("%25", "%");
  return {
    scope: { project, projectId, environment },
    id: lineage === undefined ? origin : `${origin}:${lineage}`,
  };
}

export interface Sender {
  scope: Scope;
  /** Where the outside server reaches this one. */
  address: string;
  requestId: string;
}

/** The request's `data` as the outside server takes it. `wrap` gives an action the head that it needs. */
export function outerData(
  sender: Sender,
  { kind, data }: Request,
  wrap: (action: Request) => object,
): object {
  const out = (id: string): string => outerId(sender.scope, id);
  switch (kind) {
    case "promise.create":
      return { ...data, id: out(data.id), tags: outerTags(sender, data) };
    case "promise.register_callback":
      return { awaited: out(data.awaited), awaiter: out(data.awaiter) };
    case "promise.register_listener":
      return { awaited: out(data.awaited), address: sender.address };
    case "task.create":
      return { ...data, action: wrap(data.action) };
    case "task.fulfill":
    case "task.fence":
      return { ...data, id: out(data.id), action: wrap(data.action) };
    case "task.suspend":
      return { ...data, id: out(data.id), actions: data.actions.map(wrap) };
    case "task.heartbeat":
      return { ...data, tasks: data.tasks.map((task) => ({ ...task, id: out(task.id) })) };
    default:
      return { ...data, id: out(data.id) };
  }
}

function outerTags(
  { scope, address, requestId }: Sender,
  promise: DataOf<"promise.create">,
): Record<string, string> {
  const { tags, timeoutAt } = promise;
  const outer: Record<string, string> = {
    [OWN_TAGS]: JSON.stringify(tags),
    [RUN_TAG]: outerId(scope, runOf(promise)),
    [REQUEST_TAG]: requestId,
  };
  for (const [tag, value] of Object.entries(tags)) {
    if (tag === TAGS.origin || tag === TAGS.branch || tag === TAGS.parent) outer[tag] = outerId(scope, value);
    if (tag === TAGS.timer || tag === TAGS.scope || tag === TAGS.external || tag === TAGS.delay)
      outer[tag] = value;
  }
  const kind = kindOf(promise);
  if (kind === "step") return outer;
  // The server times out only what has a target. Then it also sends a task, which the delay puts off for good.
  const delay = kind !== "call" && timeoutAt > 0 && { [TAGS.delay]: String(timeoutAt - 1) };
  return { ...outer, ...delay, [TAGS.target]: address };
}

export function innerPromise(promise: PromiseRecord): PromiseRecord {
  const tags = Tags.parse(JSON.parse(promise.tags[OWN_TAGS] ?? "{}"));
  return { ...promise, id: innerId(promise.id)?.id ?? promise.id, tags };
}

export function innerAnswer({ promise, task, preload, action, ...rest }: Answer): Answer {
  return {
    ...rest,
    ...(promise && { promise: innerPromise(promise) }),
    ...(task && { task: { ...task, id: innerId(task.id)?.id ?? task.id } }),
    ...(preload && { preload: preload.map(innerPromise) }),
    ...(action && { action: innerAnswer(action) }),
  };
}
