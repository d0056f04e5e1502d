/** Where CloudEvents are posted from outside, with a publish key. The statuses suit Knative Eventing's senders. */
import { Hono } from "hono";
import { heldBody } from "../../model/body.ts";
import { LoamsError, STATUS_BY_CODE } from "../../model/errors.ts";
import { FairShare } from "../../model/fair-share.ts";
import { ResourceName } from "../../model/grants.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import { parseAs } from "../../model/problems.ts";
import type { Placement } from "../../model/revision.ts";
import { TokenBucket } from "../../model/token-bucket.ts";
import type { Store } from "../../store/store.ts";
import type { ServiceContext, ServiceRoutes, ServicesEnv } from "../context.ts";
import type { OnCall } from "../intake.ts";
import { type Events, noSubscription } from "./events.ts";
import { eventsIn } from "./formats.ts";

/** Of all orgs together. */
const BODIES_BYTES = 128 * MIB;

interface PostParts {
  store: Store;
  events: Events;
  onCall: OnCall;
}

type Key = Placement & { id: string; topics?: string[] | null };

export function postRoute({ store, events, onCall }: PostParts): ServiceRoutes {
  const rates = new Map<string, TokenBucket>();
  const bodyMemory = new FairShare(BODIES_BYTES);

  function admit({ org, topics }: Key, topic: string): void {
    if (store.orgs.get(org).suspended) throw new LoamsError("FORBIDDEN", "The key's org is suspended");
    const rate = rates.get(org) ?? new TokenBucket();
    rates.set(org, rate);
    if (!rate.take(performance.now(), LIMITS.postsPerSecond))
      throw new LoamsError("RATE_LIMITED", `An org's keys may post ${LIMITS.postsPerSecond} times a second`);
    parseAs(ResourceName, topic, "The topic");
    if (topics?.includes(topic) === false)
      throw new LoamsError("FORBIDDEN", `The key may not publish to ${topic}`);
  }

  async function receive(c: ServiceContext, key: Key, topic: string): Promise<void> {
    const { incoming } = c.env;
    const { read, release } = heldBody(incoming, bodyMemory, key.org);
    using held = new DisposableStack();
    held.defer(release);
    const body = await read(LIMITS.eventRequestBytes);
    const posted = eventsIn({
      contentType: c.req.header("content-type"),
      headers: incoming.rawHeaders,
      body,
    });
    const receipt = await events.accept(key, topic, posted, { publisher: `key:${key.id}` }).catch(asPassing);
    if (receipt.subscriptions === 0) throw noSubscription(key, topic);
  }

  const routes = new Hono<ServicesEnv>();
  routes.post("/events/:topic", async (c) => {
    const startedAt = performance.now();
    const key = await store.projectKeys.authenticate("publish", secretIn(c.req.header("authorization")));
    if (!key) throw new LoamsError("UNAUTHENTICATED", "The publish key is unknown or has been revoked");
    let status = 202;
    try {
      admit(key, c.req.param("topic"));
      await receive(c, key, c.req.param("topic"));
      // A body could be taken for an event in reply.
      return c.body(null, 202);
    } catch (error) {
      status = error instanceof LoamsError ? STATUS_BY_CODE[error.code] : 500;
      throw error;
    } finally {
      onCall(key, "events", status, (performance.now() - startedAt) / 1000);
    }
  });
  // It would otherwise be asked for a sandbox's token, and a sender gives up on 401.
  return routes.all("/events/*", () => {
    throw new LoamsError(
      "NOT_FOUND",
      "Events are sent with POST to /events/TOPIC, with nothing after the topic",
    );
  });
}

/** A sender that is given only a URL can still have a user and a password in it. The key may be either. */
function secretIn(authorization = ""): string {
  const [, scheme, credentials] = /^(Bearer|Basic) +(\S+)$/i.exec(authorization) ?? [];
  if (!scheme || !credentials) {
    const ways = "as `Authorization: Bearer KEY`, or as the password of basic authentication";
    throw new LoamsError("UNAUTHENTICATED", `Send a publish key ${ways}`);
  }
  if (scheme.toLowerCase() === "bearer") return credentials;
  const [user = "", password] = Buffer.from(credentials, "base64").toString().split(":");
  return password || user;
}

/** A full quota clears as the backlog does, and a sender gives up on 403 but comes back after 429. */
function asPassing(error: unknown): never {
  if (!(error instanceof LoamsError && error.code === "FORBIDDEN")) throw error;
  throw new LoamsError("RATE_LIMITED", error.message, { retryAfterSeconds: 30 });
}
