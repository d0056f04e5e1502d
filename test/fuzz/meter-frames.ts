import { Readable } from "node:stream";
import { create } from "@bufbuild/protobuf";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { frameOf, framesFrom, isOneFrame } from "../../meter-sock/frames.ts";
import { HostMessageSchema } from "../../meter-sock/generated/meter_pb.ts";
import { Journal } from "../../meter-sock/journal.ts";
import { byteDamage, cutAt, cuts, damaged } from "./damage.ts";
import { forAll } from "./property.ts";

const text = fc.string({ unit: "binary", maxLength: 8 });
const count = fc.bigInt(0n, 2n ** 64n - 1n);
const time = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n);
const invocation = fc.record({ org: text, invocationId: text, cpuUsec: count, startUnixMs: time });
const report = fc.record({ hostId: text, seq: count, invocations: fc.array(invocation, { maxLength: 4 }) });
const message = fc.record({
  message: fc.oneof(
    fc.record({ case: fc.constant("report"), value: report }),
    fc.record({
      case: fc.constant("finished"),
      value: fc.record({ cgroupPath: text, finishedUnixMs: time }),
    }),
  ),
});
const messages = fc.array(message, { maxLength: 4 });

const framed = (all) => Buffer.concat(all.map((it) => frameOf(HostMessageSchema, it)));
const whole = (all) => all.map((it) => create(HostMessageSchema, it));

/** The errors are the protobuf library's. At any of them, both ends drop the connection. */
async function read(chunks) {
  const got = [];
  try {
    for await (const it of framesFrom(HostMessageSchema, Readable.from(chunks))) got.push(it);
    return { got, isRefused: false };
  } catch {
    return { got, isRefused: true };
  }
}

export function meterFrames() {
  test("come back as they were sent, wherever the stream is cut", () =>
    forAll(60, [messages, cuts], async (sent, at) => {
      expect(await read(cutAt(framed(sent), at))).toEqual({ got: whole(sent), isRefused: false });
    }));

  test("damage loses nothing before it, and what is read after it is still a line of JSON", () =>
    forAll(150, [messages, messages, byteDamage, cuts], async (sound, rest, damage, at) => {
      const bytes = Buffer.concat([framed(sound), damaged(framed(rest), damage)]);
      const { got, isRefused } = await read(cutAt(bytes, at));
      expect(got.slice(0, sound.length)).toEqual(whole(sound));
      expect(await read([bytes]).then((it) => [it.got.length, it.isRefused])).toEqual([
        got.length,
        isRefused,
      ]);

      const journal = new Journal(async (lines) => {
        for (const line of lines.split("\n").slice(0, -1)) expect(JSON.parse(line)).toHaveProperty("seq");
      });
      for (const { message } of got) if (message.case === "report") await journal.store(message.value);
    }));

  test("a spooled file passes for a frame only with all of its bytes and no more", () =>
    forAll(60, [message, fc.nat(), fc.uint8Array({ minLength: 1 })], (sent, at, more) => {
      const frame = framed([sent]);
      const files = [frame, frame.subarray(0, at % frame.length), Buffer.concat([frame, more])];
      expect(files.map(isOneFrame)).toEqual([true, false, false]);
    }));
}
