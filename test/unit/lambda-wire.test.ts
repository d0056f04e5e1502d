import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Answer } from "../../bootstrap/lambda/answer.ts";
import { frameOf, LAMBDA_LIMITS } from "../../model/lambda-protocol.ts";
import { refusalOf } from "../../runners/lambda/aws-errors.ts";
import { functionName } from "../../runners/lambda/desired.ts";
import { FrameReader } from "../../runners/lambda/frames.ts";
import { faultIn, reportIn, unseenIn } from "../../runners/lambda/tail.ts";
import { usageOf } from "../../runners/lambda/usage.ts";

const USAGE = { type: "usage", cpuUsec: 5, compileUsec: 0, overheadUsec: 0 };
const framed = (it) =>
  it instanceof Uint8Array ? frameOf("data", it) : frameOf("message", Buffer.from(JSON.stringify(it)));

function readCut(bytes, cuts) {
  const reader = new FrameReader();
  const ends = [0, ...cuts.map((at) => at % (bytes.length + 1)), bytes.length].sort((a, b) => a - b);
  return ends.slice(1).flatMap((end, i) => [...reader.read(bytes.subarray(ends[i], end))]);
}

describe("frames", () => {
  const body = fc.oneof(fc.uint8Array(), fc.constant(framed(USAGE))).map((bytes) => Buffer.from(bytes));
  const log = fc
    .string({ unit: "binary" })
    .map((message) => ({ type: "log", level: "info", message, invocationId: null, line: 0 }));
  const frames = fc.array(fc.oneof(body, log, fc.constantFrom(USAGE, { type: "end" })));
  const cuts = fc.array(fc.nat());

  test("come back as they were, wherever the stream is cut and whatever a body holds", async () => {
    await fc.assert(
      fc.property(
        frames,
        cuts,
        (sent, at) => void expect(readCut(Buffer.concat(sent.map(framed)), at)).toEqual(sent),
      ),
    );
  });

  test("stop at the first thing that is no frame", async () => {
    const broken = fc.oneof(
      fc.uint8Array().map((rest) => Buffer.from([9, 0, 0, 0, 0, ...rest])),
      fc.constantFrom(
        Buffer.from([1, 0xff, 0xff, 0xff, 0xff]),
        framed({ ...USAGE, cpuUsec: -1 }),
        framed({ type: "head", status: 101 }),
      ),
    );
    await fc.assert(
      fc.property(frames, broken, cuts, (sent, junk, at) => {
        expect(readCut(Buffer.concat([...sent.map(framed), junk, framed(USAGE)]), at)).toEqual(sent);
      }),
    );
  });

  test("a buffered answer at all its limits fits in Lambda's 6 MiB, with its usage", async () => {
    const written = [];
    const answer = new Answer("buffered", (frame) => void written.push(frame));
    answer.send({ type: "head", status: 200, statusText: "", headers: ["a", "b".repeat(65_500)] });
    for (let line = 0; line < 100; line++)
      answer.log({ level: "info", message: "\0".repeat(8193), invocationId: null, line });
    await answer.data(Buffer.alloc(LAMBDA_LIMITS.buffered.bodyBytes));
    answer.send({ type: "end" });
    answer.close(USAGE);
    const bytes = Buffer.concat(written);
    expect(JSON.stringify(bytes.toString("base64")).length).toBeLessThan(6 << 20);
    expect(readCut(bytes, []).slice(-2)).toEqual([{ type: "end" }, USAGE]);
  });
});

describe("the log's tail", () => {
  const report = (id, ms, more = "") =>
    `REPORT RequestId: ${id}\tDuration: 1.50 ms\tBilled Duration: ${ms} ms\tMemory Size: 1024 MB\tMax Memory Used: 80 MB\t${more}\n`;
  const ending = (tail, error) => ({ requestId: "r1", tail, error });

  test("only Lambda's own REPORT counts, whatever was printed before it", async () => {
    const printed = fc.array(
      fc.oneof(
        fc.string({ unit: "binary" }),
        fc.constantFrom(report("r1", 1), report("r2", 2), "\r", "\u2028"),
      ),
    );
    await fc.assert(
      fc.property(printed, (parts) => {
        const tail = `${parts.join("")}END RequestId: r1\n${report("r1", 42)}XRAY TraceId: 1-2\t\n`;
        expect(reportIn(ending(tail))).toMatchObject({ billedMs: 42, isCold: false });
      }),
    );
    expect(reportIn(ending(report("r2", 2)))).toBeUndefined();
  });

  test.each([
    ["timeout", "", '{"errorType":"Sandbox.Timedout","errorMessage":"Task timed out after 3.00 seconds"}'],
    ["timeout", "Status: timeout", "Unhandled"],
    ["memory", "Status: error\tError Type: Runtime.OutOfMemory", "Runtime.ExitError signal: killed"],
    ["crash", "Status: error\tError Type: Runtime.ExitError", "Runtime.ExitError exit status 1"],
    [undefined, "Init Duration: 80.00 ms\t", undefined],
  ])("tells the fault %s", (fault, more, error) => {
    expect(faultIn(ending(report("r1", 9, more), error))).toBe(fault);
  });

  test("gives the lines that no frame brought, without Lambda's own or one that was cut", () => {
    const record = (line) =>
      `${JSON.stringify({ level: "warn", message: `m${line}`, invocationId: "i", line })}\n`;
    const tail = `${"x".repeat(4096)}\n${record(0)}${record(1)}Error: raw\n    at f (a.mjs:1:1)\nEND RequestId: r1\n${report("r1", 9)}`;
    expect(unseenIn(ending(tail), 1)).toEqual([
      { level: "warn", message: "m1", invocationId: "i" },
      { level: "info", message: "Error: raw\n    at f (a.mjs:1:1)" },
    ]);
  });
});

test("CPU is a reading exactly when it was reported and is within what Lambda gave", async () => {
  const reported = fc.option(
    fc.nat(10e6).map((cpuUsec) => ({ ...USAGE, cpuUsec })),
    { nil: undefined },
  );
  await fc.assert(
    fc.property(
      reported,
      fc.nat(10_000),
      fc.integer({ min: 128, max: 10_240 }),
      (claim, billedMs, memoryMb) => {
        const usage = usageOf({
          reported: claim,
          billedMs,
          elapsedMs: 0,
          memoryMb,
          cpuLimitMs: 30_000,
          region: "r",
        });
        expect(usage.cpuUsec).toBeLessThanOrEqual((billedMs * 1000 * memoryMb) / 1769);
        expect(usage.cpuEstimated).toBe(usage.cpuUsec !== claim?.cpuUsec);
      },
    ),
  );
});

test.each([
  ["Throttled", { name: "TooManyRequestsException", status: 429 }],
  ["NotFound", { name: "ResourceNotFoundException", status: 404 }],
  ["NotProvisioned", { name: "AccessDeniedException", status: 403 }],
  ["NotProvisioned", { name: "ENILimitReachedException", status: 502 }],
  ["NotProvisioned", { code: "ENETUNREACH", syscall: "connect" }],
  ["NotProvisioned", { code: "CERT_HAS_EXPIRED" }],
  [undefined, { code: "EHOSTUNREACH", syscall: "read" }],
  [undefined, { name: "ServiceException", status: 500 }],
  [undefined, { name: "Unknown", status: 502 }],
  [undefined, { name: "TimeoutError", code: "ECONNRESET" }],
  [undefined, { name: "AbortError" }],
])("an error is a refusal (%s) only if the call can't have started: %o", (kind, { status, ...fields }) => {
  expect(
    refusalOf(Object.assign(new Error("?"), fields, { $metadata: { httpStatusCode: status } }))?.kind,
  ).toBe(kind);
});

test("function names fit Lambda's 64 characters, and no two are alike", async () => {
  const name = fc.stringMatching(/^(?:dev-|a{30})?[ab](?:-[ab]){0,2}$/);
  const revision = fc.record({
    project: name,
    function: name,
    environment: fc.constantFrom("development", "production"),
  });
  await fc.assert(
    fc.property(fc.uniqueArray(revision, { selector: JSON.stringify, size: "medium" }), (revisions) => {
      const names = revisions.map((it) => functionName("loams-0123456789abcdef-", it));
      expect(new Set(names).size).toBe(names.length);
      for (const it of names) expect(it).toMatch(/^loams-0123456789abcdef-[\w-]{1,41}$/);
    }),
  );
});

test("the lock file does not ask for aws-lambda-ric's native build, which npm 10 would start", () => {
  const { packages } = JSON.parse(readFileSync(new URL("../../package-lock.json", import.meta.url), "utf8"));
  expect(packages["node_modules/aws-lambda-ric"]).not.toHaveProperty("hasInstallScript");
});
