/** Posted from outside, with a publish key. */
import { randomUUID } from "node:crypto";
import { beforeAll } from "vitest";
import { answering, project } from "../../support/loams.ts";
import {
  crowdedList,
  crowdedObject,
  GIB,
  inTurn,
  KIB,
  list,
  MIB,
  named,
  padded,
  post,
  text,
  together,
} from "../requests.ts";

const STRUCTURED = "application/cloudevents+json";
const BATCH = "application/cloudevents-batch+json";

export function events(rig) {
  const subscriber = (topics) => ({ ...answering(""), subscriptions: topics.map((topic) => ({ topic })) });
  const newKey = (name) => rig.api("POST", `/v1/projects/${name}/publish-keys`, {});
  const event = (more) => ({ specversion: "1.0", id: randomUUID(), source: "/", type: "t", ...more });
  // What has expired is stored, but dropped in place of its delivery, so that no backlog weighs on later rows.
  const expired = () => event({ expiration: "2020-01-01T00:00:00Z" });
  let authorization;
  const send = (type, body, topic = "orders", headers = {}) =>
    post(`${rig.servicesUrl}/events/${topic}`, body, { authorization, "content-type": type, ...headers });

  beforeAll(async () => {
    await rig.server.deploy(project("events", { app: subscriber(["orders"]) }));
    authorization = `Bearer ${(await newKey("events")).json.key}`;
  });

  rig.limit("an event's data", { under: MIB, over: 4e6, refusal: /^413.*limit of 1 MiB/ }, (bytes) =>
    send(STRUCTURED, event({ data: text(bytes - 2) })),
  );
  rig.limit("its attributes", { under: 60, over: 20_000, refusal: /^4(?:00|13).*(?:64|128)/ }, (count) =>
    send(STRUCTURED, event(named(count - 4, () => 1))),
  );
  rig.limit("their bytes", { under: 7.8 * KIB, over: 4e6, refusal: /^400.*8 KiB together/ }, (bytes) =>
    send(STRUCTURED, event({ subject: text(bytes) })),
  );
  rig.limit(
    "a request's bytes",
    { under: 4 * MIB, over: 20 * GIB, refusal: /^413.*limit of 4 MiB/ },
    (bytes) =>
      padded(`${rig.servicesUrl}/events/orders`, JSON.stringify(event()), bytes, {
        headers: { authorization, "content-type": STRUCTURED },
      }),
  );
  rig.limit(
    "its events",
    { under: 1000, over: 25_000, refusal: /^4(?:00|13).*1000/, costly: true },
    (count) => send(BATCH, list(count, expired)),
  );
  rig.refuses("a batch of a million empty events", { refusal: /^4(?:00|13)/ }, () =>
    send(BATCH, crowdedList(4 * MIB, "{}")),
  );
  rig.refuses("an event of nothing but attributes", { refusal: /^4(?:00|13)/, costly: true }, () =>
    send(STRUCTURED, crowdedObject(4 * MIB)),
  );

  rig.limit(
    "its deliveries",
    { under: 10_000, over: 20_000, refusal: /^413.*10000 deliveries/, costly: true },
    async (count) => {
      await rig.server.deploy(
        project("events", { app: subscriber(["orders"]), ...named(20, () => subscriber(["wide"])) }),
      );
      await send(BATCH, list(count / 20, expired), "wide");
    },
  );

  rig.limit(
    "subscriptions of a function",
    { under: 100, over: 20_000, refusal: "at most 100 entries", costly: true },
    (count) => rig.deploy(project("listening", { app: subscriber(list(count, (i) => `t${i}`)) })),
  );
  rig.limit(
    "publish keys of a project",
    { under: 100, over: 1000, refusal: /^403.*100 publish keys/, costly: true },
    (count) => inTurn(count, () => newKey("witness")),
  );
  rig.refuses(
    "three hundred of the largest requests at once",
    { refusal: /^4(?:13|29)/, costly: true, cpuSeconds: 30 },
    () => {
      const body = Buffer.from(JSON.stringify(event({ data: text(4e6) })));
      return together(300, () => send(STRUCTURED, body));
    },
  );
}
