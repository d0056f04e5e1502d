/** Parsers of what comes from outside the server. */
import { appendFileSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { consume } from "../../meter-sock/consumer.ts";
import { frameOf } from "../../meter-sock/frames.ts";
import { HostMessageSchema, HostReportSchema } from "../../meter-sock/generated/meter_pb.ts";
import { Journal } from "../../meter-sock/journal.ts";
import { Reporter } from "../../meter-sock/reporter.ts";
import { forwardable } from "../../model/headers.ts";
import { noticeOf } from "../../runners/resident/output.ts";
import { cgroupLayout } from "../../sandbox/cgroup-layout.ts";
import { atEnd, scratch } from "../support/cleanup.ts";

const reportOf = (hostId, seq) =>
  create(HostReportSchema, {
    hostId,
    seq: BigInt(seq),
    invocations: [0, 1].map((i) => ({ invocationId: `${hostId}${seq}.${i}` })),
  });
const idsIn = (text) =>
  text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line).invocation_id);

test("a report has the field numbers that other consumers rely on, and its ack comes back", async () => {
  const strings = {
    org: "o",
    namespace: "n",
    function: "f",
    version: "v",
    invocationId: "i",
    runner: "r",
    region: "g",
  };
  const numbers = {
    cpuUsec: 6n,
    fuel: 7n,
    epochs: 8n,
    startUnixMs: 9n,
    endUnixMs: 10n,
    providerBilledMs: 14n,
    compileUsec: 15n,
    overheadUsec: 16n,
  };
  const value = { hostId: "h", seq: 5n, invocations: [{ ...strings, ...numbers, cpuEstimated: true }] };
  const frame = Buffer.from(frameOf(HostMessageSchema, { message: { case: "report", value } }));
  const invocation = "0a016f12016e1a01662201762a0169 300638074008 4809500a 5801 6201726a0167 700e780f800110";
  expect(frame.toString("hex")).toBe(`31 0a2f 0a0168 1005 1a28 ${invocation}`.replaceAll(" ", ""));

  const socketPath = join(scratch(), "m.sock");
  atEnd(await consume({ socketPath, store: async () => {}, onError() {} }));
  const socket = connect(socketPath);
  for (const byte of frame) socket.write(Buffer.of(byte));
  expect((await socket.take(1).toArray())[0].toString("hex")).toBe("040a020805");
});

test("the journal writes each call once, however reports are repeated", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(fc.constantFrom("a", "b"), fc.nat(3))), async (sends) => {
      let text = "";
      const journal = new Journal(async (more) => {
        text += more;
      });
      const next = { a: 1, b: 1 };
      for (const [host, back] of sends) {
        for (let seq = Math.max(1, next[host] - back); seq <= next[host]; seq++)
          await journal.store(reportOf(host, seq));
        next[host] += 1;
      }
      expect([idsIn(text).length, new Set(idsIn(text)).size]).toEqual([2 * sends.length, 2 * sends.length]);
    }),
  );
});

test("a journal file cut at any byte is completed by the same reports", async () => {
  const fill = async (path) => {
    const { journal, close } = await Journal.onFile(path);
    for (const seq of [1, 2]) await journal.store(reportOf("h", seq));
    await close();
    return readFileSync(path, "utf8");
  };
  const folder = scratch();
  const whole = await fill(join(folder, "whole"));
  for (let length = 0; length <= whole.length; length += 37) {
    appendFileSync(join(folder, `${length}`), whole.slice(0, length));
    expect(await fill(join(folder, `${length}`))).toBe(whole);
  }
});

test("a full spool drops the oldest reports and counts them", async () => {
  const folder = scratch();
  const socketPath = join(folder, "m.sock");
  const logger = { info() {}, warn() {}, error() {} };
  const reporter = await Reporter.open({
    socketPath,
    spoolFolder: join(folder, "spool"),
    spoolBytes: 100_000,
    logger,
  });
  atEnd(() => reporter.close());
  const revision = { org: "o", project: "p", function: "f", version: "v", runner: "supervisor" };
  const usage = { cpuUsec: 1, cpuEstimated: false, compileUsec: 0, overheadUsec: 0 };
  for (let i = 0; i < 10_000; i++)
    reporter.record({ revision, invocationId: `${i}`, startedAt: 0, endedAt: 0, usage });
  const { droppedReports, spooledBytes } = reporter.state;
  expect(droppedReports).toBeGreaterThan(0);
  expect(spooledBytes).toBeLessThanOrEqual(100_000);

  const seqs = [];
  atEnd(await consume({ socketPath, store: async ({ seq }) => void seqs.push(Number(seq)), onError() {} }));
  await expect.poll(() => reporter.state.spooledBytes).toBe(0);
  expect(seqs).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10].slice(droppedReports));
});

test("forwarded headers keep their order and case, and hold nothing of the platform or the connection", async () => {
  const kept = ["Host", "set-cookie", "X-Own", "Content-Length"];
  const line = fc.tuple(
    fc.constantFrom(...kept, "X-LOAMS-Call", "Transfer-Encoding", "upgrade", "x-hop"),
    fc.string(),
  );
  await fc.assert(
    fc.property(fc.array(line), (lines) => {
      const given = ["Connection", "X-Hop, content-length", ...lines.flat()];
      expect(forwardable(given)).toEqual(lines.filter(([name]) => kept.includes(name)).flat());
    }),
  );
});

test("a notice survives any message, and no other line passes for one", async () => {
  await fc.assert(
    fc.property(fc.string({ unit: "binary" }), fc.jsonValue(), (message, junk) => {
      const notice = ["log", null, "info", message];
      expect(noticeOf(`\x1e${JSON.stringify(notice)}`)).toEqual(notice);
      expect(noticeOf(`\x1e${JSON.stringify(["ran", junk, -1])}`)).toBeUndefined();
    }),
  );
});

test.each([
  ["0::/a/b", "1 0 0:1 / /cg rw - cgroup2 cgroup2 rw", { unified: "/cg/a/b" }],
  [
    "4:memory:/pod/x\n0::/",
    "1 0 0:1 /pod /cg/memory rw - cgroup cgroup rw,memory",
    { legacyMemory: "/cg/memory/x" },
  ],
  ["0::/elsewhere", "1 0 0:1 /pod /cg rw - cgroup2 cgroup2 rw", {}],
])("the server's own cgroups are found from %j", (memberships, mounts, layout) => {
  expect(cgroupLayout(memberships, mounts)).toEqual(layout);
});
