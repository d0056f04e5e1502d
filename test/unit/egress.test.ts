import { expect, test } from "vitest";
import { egressWarnings } from "../../control/checks.ts";
import { mayBePrivate } from "../../model/host-rules.ts";
import { NetworkRule } from "../../model/network.ts";
import { isPublic, requirePublic } from "../../services/egress-guard.ts";
import { resolverByOrg } from "../../services/resolver.ts";
import { upstreams } from "../../services/upstreams.ts";
import { upstream } from "../support/http.ts";

test.each([
  ...[
    "0.0.0.0",
    "10.1.2.3",
    "100.64.0.1",
    "127.0.0.1",
    "169.254.169.254",
    "172.16.0.1",
    "192.168.0.1",
    "198.18.0.1",
  ],
  ...[
    "224.0.0.1",
    "255.255.255.255",
    "::",
    "::1",
    "::ffff:10.0.0.1",
    "::10.0.0.1",
    "64:ff9b::a00:1",
    "2002:a00:1::",
  ],
  ...["fc00::1", "fd00:ec2::254", "fe80::1", "ff02::1", "not an address"],
])("%s is not public", (address) => {
  expect(isPublic(address)).toBe(false);
});

test("one private address among public ones is a refusal", () => {
  const destination = { host: "a.example", port: 443 };
  expect(() => requirePublic(destination, ["93.184.216.34", "2606:2800:220:1::1"])).not.toThrow();
  expect(() => requirePublic(destination, ["93.184.216.34", "10.0.0.1"])).toThrow("private address");
});

test.each([
  [["a.example"], ["*"], "a.example", false],
  [["*.example"], ["*"], "b.a.example", false],
  [["a.example:80"], ["*"], "a.example", false],
  [["*"], ["a.example:80"], "a.example", false],
  [["*.example:80"], "open", "a.example", false],
  [["a.example:80"], ["a.example:80"], "a.example", true],
  [["[0:0::1]:80"], "open", "[::1]", true],
  [["10.0.0.0/16:80"], ["10.0.0.0/8:80"], "10.0.3.4", true],
  [["10.0.9.9/16:80"], ["10.0.3.4:80"], "10.0.3.4", true],
  [["10.0.0.0/16"], ["10.0.0.0/8:80"], "10.0.3.4", false],
  [["10.0.0.0/16:80"], ["*"], "10.0.3.4", false],
  [["[fd00::]/8:80"], "open", "[fd12::1]", true],
  [["db.data.svc:80"], ["db.data.svc.cluster.local:80"], "db.data.svc.cluster.local", true],
  [["db.data.svc:80"], "open", "db.other.svc", /network.allow/],
  [["10.0.0.0/16:80"], "open", "10.1.0.0", /network.allow/],
  [["10.0.0.0/16:80"], "open", "10.0.0.0.example", /network.allow/],
  [["[::]/0:80"], "open", "10.0.3.4", /network.allow/],
  [["10.0.0.0/8:80"], ["10.0.0.0/16:80"], "10.1.0.1", /egress policy/],
  [["*.example"], ["*"], "example", /network.allow/],
  [["*.example"], ["*"], "notexample", /network.allow/],
  [["a.example:81"], ["*"], "a.example", /network.allow/],
  [["*"], ["b.example"], "a.example", /egress policy/],
])("with allow %j under policy %j, %s:80 gives %s", (allow, policy, host, expected) => {
  const decide = () => mayBePrivate(allow, policy, { host, port: 80 });
  if (expected instanceof RegExp) expect(decide).toThrow(expected);
  else expect(decide()).toBe(expected);
});

test.each([
  ["10.0.0.0/16:5432", ["10.0.0.0/8:5432"], undefined],
  ["203.1.0.0/16", ["*"], undefined],
  ["a.example", ["*:443"], undefined],
  ["172.16.0.0/16:5432", ["*"], "until the operator adds it"],
  ["db.data.svc:5432", ["*"], "until the operator adds it"],
  ["10.0.0.0/16", ["*"], "needs its port"],
  ["a.example", ["a.example"], "can't match names"],
])("%s under policy %j is warned of with %j", (rule, policy, warning) => {
  const revision = { function: "api", network: { allow: [rule] }, knative: { widen_hosts: true } };
  expect(egressWarnings({ functions: [{ revision }] }, policy)).toEqual(
    warning ? [expect.stringContaining(warning)] : [],
  );
});

test.each([
  ...["https://a.example", "a.example/x", "a.*.example", "a.example:0", "a.example:70000", ""],
  ...["a.example/8", "*/0", "10/8", "010.0.0.0/8", "10.0.0.0/33", "[::]/129", "10.0.0.0:80/8"],
])("%j is no rule", (text) => {
  expect(NetworkRule.safeParse(text).success).toBe(false);
});

test("the address that is checked is the address that is dialled", async () => {
  let hits = 0;
  let lookups = 0;
  const port = (await upstream((_request, response) => response.end(String(++hits)))).split(":")[1];
  const resolve = async () => {
    lookups += 1;
    return [{ address: "127.0.0.1", family: 4 }];
  };
  const request = async (isGranted) => {
    const agent = upstreams({ resolve, sockets: { take: () => true, give() {} }, mayBePrivate: isGranted });
    const answer = agent.request({ origin: `http://rebinds.test:${port}`, path: "/", method: "GET" });
    return answer.then(({ body }) => body.text()).finally(() => agent.destroy());
  };
  await expect(request(false)).rejects.toThrow("rebinds.test is a private address");
  expect([await request(true), lookups]).toEqual(["1", 2]);
});

test("an org's slow names hold up its own lookups and nobody else's", async () => {
  const asked = [];
  const resolverOf = resolverByOrg((hostname) => {
    asked.push(hostname);
    return hostname.startsWith("slow") ? new Promise(() => {}) : Promise.resolve([]);
  });
  for (const name of ["slow1", "slow2", "slow3"]) resolverOf("a")(name);
  await Promise.all([1, 2, 3].map(() => resolverOf("b")("quick")));
  expect(asked).toEqual(["slow1", "quick"]);
});

test("idle upstream connections count against the org's sockets until they close", async () => {
  const hosts = [await upstream((_request, response) => response.end()), await upstream(() => {})];
  let free = 1;
  const agent = upstreams({
    sockets: { take: () => free > 0 && free-- > 0, give: () => free++ },
    mayBePrivate: true,
  });
  const request = (host) => agent.request({ origin: `http://${host}`, path: "/", method: "GET" });
  await (await request(hosts[0])).body.dump();
  await expect(request(hosts[1])).rejects.toThrow("too many connections");
  await agent.destroy();
  await expect.poll(() => free).toBe(1);
});
