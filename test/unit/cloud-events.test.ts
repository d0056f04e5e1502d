import { CloudEvent, HTTP } from "cloudevents";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { LoamsError } from "../../model/errors.ts";
import { pairsOf } from "../../model/headers.ts";
import {
  BATCH_TYPE,
  eventsIn,
  STRUCTURED_TYPE,
  toBinary,
  toStructured,
} from "../../services/events/formats.ts";
import { eventsOf } from "../../services/events/publication.ts";

const REQUIRED = { specversion: "1.0", id: "1", source: "/shop", type: "order.placed" };
const HEADERS = Object.entries(REQUIRED).flatMap(([name, value]) => [`ce-${name}`, value]);

const structured = (text, contentType = STRUCTURED_TYPE) =>
  eventsIn({ contentType, headers: [], body: Buffer.from(text) });
const withMembers = (members) => structured(JSON.stringify({ ...REQUIRED, ...members }))[0];
const binary = (headers, contentType, body = "") =>
  eventsIn({ contentType, headers: [...HEADERS, ...headers], body: Buffer.from(body) })[0];

const text = fc.oneof(
  fc.string({ unit: "grapheme", minLength: 1 }),
  fc.string({ unit: fc.constantFrom(...' %"\\,:{]41é'), minLength: 1 }),
);
const content = fc.oneof(
  fc.tuple(
    fc.constantFrom("application/json", "application/ld+JSON; charset=utf-8"),
    fc.json().map(Buffer.from),
  ),
  fc.tuple(fc.constant("text/plain"), fc.string({ unit: "binary", minLength: 1 }).map(Buffer.from)),
  fc.tuple(
    fc.constantFrom("image/png", "text/csv", undefined),
    fc.uint8Array({ minLength: 1 }).map(Buffer.from),
  ),
  fc.constant([undefined, undefined]),
);
const eventWith = (value) =>
  fc
    .tuple(
      fc.record({ id: text, source: text, type: text, subject: text }),
      fc.dictionary(fc.stringMatching(/^x[a-z0-9]{0,8}$/), value),
      content,
    )
    .map(([named, extensions, [datacontenttype, data]]) => ({
      attributes: { specversion: "1.0", ...named, ...extensions, datacontenttype },
      data,
    }));

test("any events come through structured mode, alone or in a batch, as they were", async () => {
  const events = fc.array(eventWith(fc.oneof(text, fc.integer(), fc.boolean())), { maxLength: 3 });
  await fc.assert(
    fc.property(events, (all) => {
      expect(all.flatMap((event) => structured(toStructured(event)))).toEqual(all);
      expect(structured(`[ ${all.map(toStructured).join(" ,\r\n")} ]`, BATCH_TYPE)).toEqual(all);
    }),
  );
});

test("any event comes through binary mode as it was, in headers that HTTP leaves alone", async () => {
  await fc.assert(
    fc.property(eventWith(text), (event) => {
      const message = toBinary(event);
      for (const line of message.headers) expect(line).toMatch(/^[!-~](?:[ -~]*[!-~])?$/);
      expect(eventsIn(message)).toEqual([event]);
    }),
  );
});

test("a damaged event is taken or refused with a reason, and nothing else", async () => {
  const damage = fc.tuple(fc.nat(), fc.nat(3), fc.string({ unit: fc.constantFrom(...'{}[]",:\\ 1n') }));
  await fc.assert(
    fc.property(eventWith(text), damage, (event, [where, cut, added]) => {
      const json = toStructured(event);
      const at = where % json.length;
      try {
        structured(json.slice(0, at) + added + json.slice(at + cut));
      } catch (error) {
        expect(error).toBeInstanceOf(LoamsError);
      }
    }),
  );
});

test("JSON data keeps its bytes in either mode", () => {
  const data = '{ "big": 12345678901234567890123, "zero": -0.10, "a": "\\u00e9}\\"", "a": [ ] }';
  const [event] = structured(
    `\uFEFF{"data" : ${data}, ${JSON.stringify(REQUIRED).slice(1)}\r\n`,
    "Application/CloudEvents+JSON; charset=UTF-8",
  );
  expect(toBinary(event)).toMatchObject({ contentType: "application/json", body: Buffer.from(data) });
  expect(toStructured(binary([], "application/json", data))).toContain(`"data":${data}}`);
  expect(JSON.parse(toStructured(binary([], "application/json", "{"))).data_base64).toBe(btoa("{"));
});

test("a header may be encoded, quoted, or left as it was by its sender", () => {
  for (const [sent, meant] of [
    ["Euro%20%e2%82%AC", "Euro €"],
    ['"a \\"b\\""', 'a "b"'],
    ["100% sure", "100% sure"],
    [Buffer.from("café").toString("latin1"), "café"],
  ])
    expect(binary(["CE-Subject", sent]).attributes.subject).toBe(meant);
});

test.each([
  [() => binary(["ce-subject", "%C0%A0"]), /ce-subject.*percent-encoded UTF-8/],
  [() => binary(["ce-subject", "%1B[2J"]), /subject: must hold no control character/],
  [() => binary([], "application/cloudevents+avro"), /must be sent as/],
  [() => binary([], "text/plain", "x".repeat(2 ** 20 + 1)), /over the limit of 1 MiB/],
  [() => structured("{}"), /specversion.*\n.*id: is required\n.*source: is required\n.*type: is required/],
  [() => structured("[]"), /must be a JSON object/],
  [() => structured(`[${JSON.stringify(REQUIRED)},{}]`, BATCH_TYPE), /Event 2 of the batch/],
  [() => structured(JSON.stringify(Array(1001).fill(REQUIRED)), BATCH_TYPE), /at most 1000 entries/],
  [() => withMembers({ specversion: "0.3" }), /specversion: must be "1.0"/],
  [() => withMembers({ time: "yesterday" }), /time: must be an RFC 3339 time/],
  [() => withMembers({ orderId: "1" }), /orderId: .*lower-case/],
  [() => withMembers({ extra: {} }), /extra: must be a line of text/],
  [() => withMembers({ extra: "x".repeat(9000) }), /8 KiB/],
  [() => withMembers({ datacontenttype: "a/b\r\nx: y" }), /must be a media type/],
  [() => withMembers({ datacontenttype: { toString: 1 }, data: 1 }), /datacontenttype: must be a string/],
  [() => withMembers({ subject: "😀".repeat(2 ** 20) }), /8 KiB/],
  [() => withMembers({ data_base64: "AAAA".repeat(2 ** 20) }), /over the limit of 1 MiB/],
  [() => withMembers({ data: 1, data_base64: "AA==" }), /keep one/],
  [() => withMembers({ data_base64: "!" }), /must be base64/],
])("a bad event is refused with its cause: %#", (read, cause) => {
  expect(read).toThrow(cause);
});

test.each([
  ["application/json", { total: 12, lines: ["é"] }],
  ["text/plain", "plain text"],
  ["application/octet-stream", Buffer.from([0, 255, 128, 1])],
])(
  "the official package and this agree on an event of %s, both ways and in both modes",
  (datacontenttype, data) => {
    const attributes = {
      ...REQUIRED,
      subject: "o 1",
      time: "2030-01-31T12:00:00.000Z",
      tenant: "acme",
      datacontenttype,
    };
    const bytes = Buffer.from(datacontenttype === "application/json" ? JSON.stringify(data) : data);
    const ours = { attributes, data: bytes };
    for (const encode of [HTTP.binary, HTTP.structured]) {
      const { headers, body } = encode(new CloudEvent({ ...attributes, data }));
      const message = {
        contentType: headers["content-type"],
        headers: Object.entries(headers).flat(),
        body: Buffer.from(body),
      };
      expect(eventsIn(message)).toEqual([ours]);
    }
    const { headers } = toBinary(ours);
    for (const message of [
      { headers: { "content-type": STRUCTURED_TYPE }, body: toStructured(ours) },
      {
        headers: { "content-type": datacontenttype, ...Object.fromEntries(pairsOf(headers)) },
        body: Buffer.isBuffer(data) ? data : String(bytes),
      },
    ]) {
      const theirs = HTTP.toEvent(message);
      expect(theirs.validate()).toBe(true);
      expect(theirs).toMatchObject(attributes);
      expect(Buffer.isBuffer(data) ? Buffer.from(theirs.data) : theirs.data).toEqual(data);
    }
  },
);

test("what a function publishes is wrapped as Dapr wraps it", () => {
  const publish = (payload) =>
    eventsOf({ contentType: undefined, body: Buffer.from("hi"), metadata: {}, ...payload }, "shop", 0)[0];
  expect(JSON.parse(toStructured(publish({ headers: ["Traceparent", "00-a"] })))).toEqual({
    specversion: "1.0",
    id: expect.stringMatching(/^[\w-]{36}$/),
    source: "shop",
    type: "com.dapr.event.sent",
    time: "1970-01-01T00:00:00.000Z",
    traceparent: "00-a",
    traceid: "00-a",
    datacontenttype: "text/plain",
    data: "hi",
  });
  const metadata = { "cloudevent.ID": "7", "cloudevent.type": "t", ttlInSeconds: "60" };
  expect(publish({ metadata }).attributes).toMatchObject({
    id: "7",
    type: "t",
    expiration: "1970-01-01T00:01:00.000Z",
  });
  const whole = { contentType: STRUCTURED_TYPE, body: Buffer.from('{"id": "own", "data": 1}') };
  expect(publish({ ...whole, metadata }).attributes).toMatchObject({ id: "own", source: "shop" });
  expect(publish({ ...whole, metadata: { rawPayload: "true" } })).toMatchObject({
    attributes: { datacontenttype: "application/octet-stream" },
    data: whole.body,
  });
  expect(() => publish({ metadata: { ttlInSeconds: "soon" } })).toThrow(
    /ttlInSeconds: must be a whole number/,
  );
});
