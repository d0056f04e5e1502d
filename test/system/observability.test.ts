import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { expect, test } from "vitest";
import { get, upstream } from "../support/http.ts";
import { answering, NO_SPARES, project, serve, tail } from "../support/loams.ts";
import { descendantsOf, lacks, scopesOf } from "../support/machine.ts";
import { samplesOf } from "../support/metrics.ts";

test.skipIf(lacks("promtool"))("promtool accepts the metrics", async () => {
  const server = await serve();
  await get(`${(await server.deploy(project("shop"))).app}/hello`);
  const { text } = await server.api("GET", "/metrics");
  const { status, stderr } = spawnSync("promtool", ["check", "metrics"], { input: text, encoding: "utf8" });
  expect([status, stderr]).toEqual([0, ""]);
  expect(text.match(/^# TYPE/gm)).toHaveLength(25);
});

test("metrics and the series agree with the records; metrics take no label from a client, and drop what is retired", async () => {
  const server = await serve();
  const meter = await tail(server.socket);
  const { app } = await server.deploy(project("shop"));
  await get(`${app}/echo`, { method: "POST", body: "12345" });
  await get(`${app}/throw/chosen`);
  await get(`${server.url}/fn/chosen/chosen`);
  await expect.poll(meter.records).toHaveLength(2);
  const [{ version, cpu_usec }, second] = meter.records();

  const samples = await samplesOf(server);
  const fn = {
    org: "default",
    namespace: "shop",
    function: "app",
    version,
    tier: "T0",
    runner: "supervisor",
  };
  const route = { org: "default", namespace: "shop", route: "/fn-dev/shop/app" };
  expect(samples).toEqual(
    expect.arrayContaining([
      { name: "loams_function_invocations_total", ...fn, value: 2 },
      { name: "loams_function_cpu_seconds_total", ...fn, value: (cpu_usec + second.cpu_usec) / 1e6 },
      { name: "loams_function_cold_starts_total", ...fn, value: 1 },
      { name: "loams_function_resident_instances", ...fn, value: 1 },
      { name: "loams_gateway_request_bytes_total", ...route, code: "200", value: 5 },
      { name: "loams_gateway_requests_total", ...route, code: "502", value: 1 },
      { name: "loams_meter_connected", value: 1 },
    ]),
  );
  expect(JSON.stringify(samples)).not.toContain("chosen");
  expect(await samplesOf(server)).toContainEqual({
    name: "loams_function_cold_starts_total",
    ...fn,
    value: 1,
  });

  const series = async (query = "") => (await server.api("GET", `/v1/projects/shop/series${query}`)).json;
  const total = {
    calls: 2,
    errors: 1,
    cpu_ms: (cpu_usec + second.cpu_usec) / 1000,
    runners: { supervisor: 2 },
  };
  expect(await series()).toMatchObject({ step_ms: 15_000, steps: 60, missing: 0, all: { total } });
  expect((await series("?environment=production&minutes=60")).functions).toEqual([]);
  expect((await server.api("GET", "/v1/status")).json.meter).toMatchObject({
    configured: true,
    connected: true,
  });

  await server.deploy(project("shop", { other: answering("new") }));
  expect(
    (await samplesOf(server)).filter((it) => it.version === version || it.route === route.route),
  ).toEqual([]);
  expect((await series()).functions).toMatchObject([{ function: "app", total }]);
  await server.api("DELETE", "/v1/projects/shop");
  await server.deploy(project("shop", { app: answering("anew") }));
  expect((await series()).all.points).toEqual([]);
});

test.skipIf(lacks("cgroup CPU"))(
  "a finished sandbox's cgroup stays until a consumer has read it",
  async () => {
    const server = await serve({ env: NO_SPARES });
    await server.deploy(project("shop"));
    const before = descendantsOf(server.pid).length;
    const scopes = scopesOf(descendantsOf(server.pid));
    await server.cli("delete", "--project", "shop");
    await expect.poll(() => descendantsOf(server.pid).length).toBeLessThan(before);
    expect(scopes.filter(existsSync)).toEqual(scopes);
    await tail(server.socket);
    await expect.poll(() => scopes.filter(existsSync)).toEqual([]);
  },
);

/** A protobuf message as lists of values by field number. */
function fieldsOf(bytes) {
  const reader = new BinaryReader(bytes);
  const fields = {};
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    const read = {
      [WireType.LengthDelimited]: () => Buffer.from(reader.bytes()),
      [WireType.Varint]: () => Number(reader.int64()),
    };
    fields[number] = [...(fields[number] ?? []), read[type]?.() ?? reader.skip(type)];
  }
  return fields;
}

test("a call is an OTLP span with its CPU time, in the caller's trace", async () => {
  const exports = [];
  const collector = await upstream(async (request, response) => {
    exports.push({ path: request.url, body: await buffer(request) });
    response.end();
  });
  const server = await serve({ env: { LOAMS_OTLP_ENDPOINT: `http://${collector}` } });
  const meter = await tail(server.socket);
  const { app } = await server.deploy(project("shop"));
  const [trace, parent] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"];
  const { id } = await get(`${app}/burn/2`, { headers: { traceparent: `00-${trace}-${parent}-01` } });
  await expect.poll(() => exports.map((it) => it.path)).toEqual(["/v1/traces"]);

  // The request's resource_spans, their scope_spans, and their spans.
  const span = [1, 2, 2].reduce((fields, number) => fieldsOf(fields[number][0]), fieldsOf(exports[0].body));
  const attributes = Object.fromEntries(
    span[9].map(fieldsOf).map((it) => [String(it[1]), Object.values(fieldsOf(it[2][0]))[0][0]]),
  );
  expect([span[1][0].toString("hex"), span[4][0].toString("hex"), String(span[5])]).toEqual([
    trace,
    parent,
    "shop/app",
  ]);
  expect(String(attributes["faas.invocation_id"])).toBe(id);
  expect(attributes["loams.cpu_usec"]).toBe((await meter.recordOf(id)).cpu_usec);
});
