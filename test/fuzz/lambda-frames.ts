import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Answer } from "../../bootstrap/lambda/answer.ts";
import { frameOf, MOST_FRAME_BYTES } from "../../model/lambda-protocol.ts";
import { FrameReader } from "../../runners/lambda/frames.ts";
import { faultIn, reportIn, unseenIn } from "../../runners/lambda/tail.ts";
import { byteDamage, cutAt, cuts, damaged, damagedDocument, documentDamage } from "./damage.ts";
import { forAll } from "./property.ts";

const HEAD = { type: "head", status: 200, statusText: "OK", headers: ["a", "b"] };
const LOG = { type: "log", level: "info", message: "é", invocationId: "i", line: 0 };
const USAGE = { type: "usage", cpuUsec: 5, compileUsec: 0, overheadUsec: 0 };
const SENT = [HEAD, Buffer.from("body"), LOG, Buffer.from("more"), { type: "end" }, USAGE];

const TAIL = [
  JSON.stringify({ level: "warn", message: "said", invocationId: "i", line: 1 }),
  "Error: raw\n    at f (a.mjs:1:1)",
  "END RequestId: r1",
  "REPORT RequestId: r1\tDuration: 1.50 ms\tBilled Duration: 42 ms\tInit Duration: 80.00 ms\tStatus: timeout\n",
].join("\n");

const framed = (it) =>
  Buffer.isBuffer(it) ? frameOf("data", it) : frameOf("message", Buffer.from(JSON.stringify(it)));

function read(chunks) {
  const reader = new FrameReader();
  return chunks.flatMap((chunk) => [...reader.read(chunk)]);
}

function expectUsable(message) {
  if (message.type === "head") expect(() => new Response(null, { status: message.status })).not.toThrow();
  if (message.type === "log") expect(message.message).toBeTypeOf("string");
  if (message.type === "usage")
    for (const usec of [message.cpuUsec, message.compileUsec, message.overheadUsec])
      expect(usec >= 0 && usec <= Number.MAX_SAFE_INTEGER).toBe(true);
}

export function lambdaFrames() {
  const size = fc.oneof(fc.nat(100), fc.integer({ min: MOST_FRAME_BYTES - 6, max: MOST_FRAME_BYTES + 6 }));

  test("what the bootstrap writes is read whole, with chunks and cuts at the edge of a frame", () =>
    forAll(30, [fc.array(size, { maxLength: 3 }), cuts], async (sizes, at) => {
      // The body is made of frames, and must not be taken for any.
      const chunks = sizes.map((bytes) => Buffer.alloc(bytes, framed(USAGE)));
      const written = [];
      const answer = new Answer("streamed", (frame) => void written.push(frame));
      answer.head(HEAD.status, HEAD.statusText, HEAD.headers);
      for (const chunk of chunks) await answer.data(chunk);
      answer.close(USAGE);
      const got = read(cutAt(Buffer.concat(written), at));
      expect(got.filter((it) => !Buffer.isBuffer(it))).toEqual([HEAD, USAGE]);
      expect(Buffer.concat(got.filter(Buffer.isBuffer)).equals(Buffer.concat(chunks))).toBe(true);
    }));

  test("damaged bytes read the same however they are cut, and yield no more than they hold", () =>
    forAll(200, [byteDamage, cuts], (damage, at) => {
      const frames = SENT.map(framed);
      const starts = frames.map((_, i) => Buffer.concat(frames.slice(0, i)).length);
      const bytes = damaged(Buffer.concat(frames), damage, starts);
      const got = read(cutAt(bytes, at));
      expect(JSON.stringify(got)).toBe(JSON.stringify(read([bytes])));
      expect(Buffer.concat(got.filter(Buffer.isBuffer)).length).toBeLessThanOrEqual(bytes.length);
      for (const it of got) expectUsable(it);
    }));

  test("a message of the wrong shape ends the stream, and one that is taken can be used", () =>
    forAll(150, [fc.constantFrom(HEAD, LOG, USAGE), documentDamage], (message, damage) => {
      const got = read([framed(damagedDocument(message, damage)), framed(USAGE)]);
      expect(got.slice(1)).toEqual(got.length === 0 ? [] : [USAGE]);
      for (const it of got) expectUsable(it);
    }));

  test("a damaged tail of the log gives a whole time or none, a fault, and lines of text", () =>
    forAll(150, [byteDamage], (damage) => {
      const completion = {
        requestId: "r1",
        tail: String(damaged(Buffer.from(TAIL), damage)),
        error: "Unhandled",
      };
      expect(Number.isSafeInteger(reportIn(completion)?.billedMs ?? 0)).toBe(true);
      expect(["timeout", "crash"]).toContain(faultIn(completion));
      expect(unseenIn(completion, 0).filter((it) => typeof it.message !== "string")).toEqual([]);
    }));
}
