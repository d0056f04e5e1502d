import * as fc from "fast-check";
import { expect, test } from "vitest";
import { RecentCalls } from "../../gateway/series/recent-calls.ts";
import { Cells, projectSeriesOf } from "../../gateway/series/series.ts";
import { ProjectSeries, windowOf } from "../../model/series.ts";

const HOUR = 3_600_000;
const NOW = 500_000 * HOUR + 42_000;
const SHOP = { org: "acme", project: "shop", environment: "development" };

const fnOf = (name, at = SHOP) => ({
  key: `${at.org}/${at.project}/${at.environment}/${name}`,
  revision: { ...at, function: name, runner: "supervisor" },
});
const siteOf = (names, at = SHOP) => ({ ...at, functions: names.map((name) => fnOf(name, at)) });
const SITE = siteOf(["a", "b", "c"]);

function serving(sites = [SITE], most = undefined) {
  const recent = new RecentCalls(most);
  recent.serve({ gone: [], come: sites });
  return recent;
}

function call({ name = "a", fn = fnOf(name), ago = 0, ms = 10, runner = "supervisor", ...rest } = {}) {
  const endedAt = NOW - ago;
  return { fn, revision: { ...fn.revision, runner }, status: 200, startedAt: endedAt - ms, endedAt, ...rest };
}

function read(servers, { minutes = 5, at = SHOP } = {}) {
  const window = windowOf(minutes, NOW);
  const sent = [servers].flat().map((it) => JSON.stringify(Cells.encode(it.cellsOf(at, window))));
  const cells = sent.flatMap((text) => Cells.parse(JSON.parse(text)));
  return ProjectSeries.parse({ ...projectSeriesOf(window, cells), missing: 0 });
}

function after(calls) {
  const recent = serving();
  for (const it of calls) recent.add(call(it));
  return recent;
}

const namesIn = (series) => series.functions.map((it) => it.function);

test("a single call shows its own time, in the last step", () => {
  const figures = {
    calls: 1,
    errors: 0,
    wall_ms: 137,
    cpu_ms: 2.5,
    metered_wall_ms: 137,
    p50_ms: 137,
    p95_ms: 137,
    p99_ms: 137,
    max_ms: 137,
    runners: { supervisor: 1 },
    burst: {},
    refused: {},
  };
  const series = { total: figures, points: [{ step: 59, ...figures }] };
  expect(read(after([{ ms: 137, usage: { cpuUsec: 2500 } }]))).toEqual({
    from: NOW - 2000 - 59 * 5000,
    step_ms: 5000,
    steps: 60,
    missing: 0,
    all: series,
    functions: [{ function: "a", ...series }],
  });
});

test("errors, runners, bursts and refusals are counted, and unmetered time is kept apart", () => {
  const recent = after([
    { status: 404, usage: { cpuUsec: 0 } },
    { status: 500, runner: "constructor" },
    { status: undefined, error: "TIMEOUT", runner: "lambda", burst: "cpu" },
  ]);
  recent.addObstacle(fnOf("b"), "org_budget", NOW);
  expect(namesIn(read(recent))).toEqual(["a"]);
  expect(read(recent).all.total).toMatchObject({
    calls: 3,
    errors: 2,
    wall_ms: 30,
    metered_wall_ms: 10,
    p50_ms: 10,
    runners: { supervisor: 1, constructor: 1, lambda: 1 },
    burst: { cpu: 1 },
    refused: { org_budget: 1 },
  });
});

const CALLS = fc
  .array(
    fc.record({
      name: fc.constantFrom("a", "b", "c"),
      ago: fc.nat(HOUR + 120_000),
      ms: fc.oneof(fc.nat(20), fc.nat(2000), fc.nat(86_400_000)),
      status: fc.constantFrom(200, 503),
    }),
    { size: "large" },
  )
  .map((calls) => calls.toSorted((a, b) => b.ago - a.ago));
const MINUTES = fc.constantFrom(5, 15, 60);

function expectFigures(figures, calls) {
  const times = calls.map((it) => it.ms).sort((a, b) => a - b);
  expect([figures.calls, figures.errors, figures.wall_ms, figures.max_ms]).toEqual([
    calls.length,
    calls.filter((it) => it.status >= 500).length,
    times.reduce((sum, ms) => sum + ms, 0),
    times.at(-1) ?? 0,
  ]);
  for (const percent of [50, 95, 99]) {
    const exact = times[Math.ceil((times.length * percent) / 100) - 1] ?? 0;
    expect(Math.abs(figures[`p${percent}_ms`] - exact)).toBeLessThanOrEqual(exact * 0.05);
  }
}

test("each call of the window is in its step, sums are exact, and percentiles are within 5%", async () => {
  const property = fc.property(CALLS, MINUTES, (calls, minutes) => {
    const { from, step_ms, all, functions } = read(after(calls), { minutes });
    expect([from % step_ms, Math.floor((NOW - from) / step_ms)]).toEqual([0, 59]);
    const shown = calls.filter(({ ago }) => NOW - ago >= from);
    const byStep = Map.groupBy(shown, ({ ago }) => Math.floor((NOW - ago - from) / step_ms));
    expectFigures(all.total, shown);
    expect(all.points.map((it) => it.step)).toEqual([...byStep.keys()]);
    for (const point of all.points) expectFigures(point, byStep.get(point.step));
    const byName = Map.groupBy(shown, (it) => it.name);
    expect(namesIn({ functions })).toEqual([...byName.keys()].sort());
    for (const fn of functions) expectFigures(fn.total, byName.get(fn.function));
  });
  await fc.assert(property, { numRuns: 50 });
});

test("calls that are spread over servers read as if one had them all", async () => {
  const property = fc.property(CALLS, MINUTES, (calls, minutes) => {
    const servers = [0, 1, 2].map((server) => after(calls.filter((_, i) => i % 3 === server)));
    expect(read(servers, { minutes })).toEqual(read(after(calls), { minutes }));
  });
  await fc.assert(property, { numRuns: 50 });
});

test("past the cap the oldest slots go, and a slot that fills it takes no more functions", () => {
  const recent = serving([SITE], 2);
  for (const ago of [10_000, 5000, 0, 0]) recent.add(call({ ago }));
  expect(read(recent).all.points.map((it) => it.step)).toEqual([58, 59]);
  for (const name of ["b", "c", "a"]) recent.add(call({ name }));
  expect(read(recent).functions).toMatchObject([
    { function: "a", total: { calls: 3 } },
    { function: "b", total: { calls: 1 } },
  ]);
});

test("what is an hour old goes when the next call comes", () => {
  const recent = after([{ ago: HOUR }]);
  const then = windowOf(5, NOW - HOUR);
  expect(recent.cellsOf(SHOP, then)).toHaveLength(1);
  recent.add(call());
  expect(recent.cellsOf(SHOP, then)).toEqual([]);
});

test("the past outlives a deploy but not its project, whose room is then free", () => {
  const blog = { ...SHOP, project: "blog" };
  const recent = serving([SITE, siteOf(["a"], blog)], 2);
  recent.add(call({ fn: fnOf("a", blog), ago: 20_000 }));
  recent.add(call());
  const next = siteOf(["b"]);
  recent.serve({ gone: [SITE], come: [next] });
  expect(namesIn(read(recent))).toEqual(["a"]);

  recent.serve({ gone: [next], come: [] });
  recent.add(call({ name: "b" }));
  recent.add(call({ fn: fnOf("a", blog) }));
  recent.serve({ gone: [], come: [SITE] });
  expect([read(recent).all.total.calls, read(recent, { at: blog }).all.total.calls]).toEqual([0, 2]);
});
