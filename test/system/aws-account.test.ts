/** What the Lambda runner does in an attached account. */
import { randomBytes } from "node:crypto";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { awsAccount, REGION, refuse, serveAttached } from "../support/aws.ts";
import { write } from "../support/cleanup.ts";
import { gate, get, open } from "../support/http.ts";
import { answering, project, serve, tail } from "../support/loams.ts";

const onLambda = (text, more) => ({ app: { ...answering(text), runner: "lambda", ...more } });
const bodiesOf = (aws, action) =>
  aws.requests.filter((it) => it.action === action).map((it) => JSON.parse(it.body));

describe("in an attached account", () => {
  let aws;
  let server;
  let meter;
  const lastActionOn = (name) => aws.requests.findLast((it) => it.resource.includes(name))?.action;

  beforeAll(async () => {
    aws = await awsAccount();
    server = await serveAttached(aws, { env: { LOAMS_KEEP_DEPLOYMENTS: "2" } });
    meter = await tail(server.socket);
    aws.needed.clear();
  });
  beforeEach(() => {
    aws.requests.length = 0;
    aws.intercept = undefined;
  });

  test("a deploy makes an arm64 function with its own memory and a timeout that follows wall_ms", async () => {
    const { app } = await server.deploy(
      project("first", onLambda("one", { limits: { wall_ms: 4500, memory_mb: 64 } })),
    );
    expect(bodiesOf(aws, "lambda:CreateFunction")).toMatchObject([
      { Runtime: "provided.al2023", Architectures: ["arm64"], MemorySize: 1024, Timeout: 10 },
    ]);
    const { text, id } = await get(app);
    const record = await meter.recordOf(id);
    expect([text, record]).toMatchObject(["one", { runner: "lambda", region: REGION, namespace: "first" }]);
    expect(record.provider_billed_ms).toBeGreaterThan(0);
    expect(record.cpu_usec).toBeLessThanOrEqual((record.provider_billed_ms * 1000 * 1024) / 1769);
  });

  test("the same revision again, and a rollback, upload nothing; the layer is published once", async () => {
    const [one, two] = [project("again", onLambda("one")), project("again", onLambda("two"))];
    await server.deploy(one);
    const { app } = await server.deploy(two);
    aws.requests.length = 0;
    await server.cli("rollback", "--project", "again", "--env", "development");
    expect((await get(app)).text).toBe("one");
    await server.deploy(one);
    expect(new Set(aws.requests.map((it) => it.action))).toEqual(
      new Set(["lambda:ListVersionsByFunction", "lambda:InvokeFunction"]),
    );
  });

  test("a large function goes through S3, and leaves nothing there", async () => {
    const source =
      'import bytes from "./big.bin"; export default { fetch: () => new Response(String(bytes.length)) };';
    const folder = project("large", { app: { source, runner: "lambda" } });
    write(folder, { "src/big.bin": randomBytes(9 << 20) });
    expect((await get((await server.deploy(folder)).app)).text).toBe(String(9 << 20));
    const [{ Code }] = bodiesOf(aws, "lambda:CreateFunction");
    expect(Object.keys(Code)).toEqual(["S3Bucket", "S3Key"]);
    expect([
      aws.count("s3:PutObject"),
      aws.count("s3:DeleteObject"),
      aws.count("lambda:PublishLayerVersion"),
    ]).toEqual([1, 1, 0]);
  });

  test("retention deletes old versions, and deleting the project its function", async () => {
    for (const text of ["1", "2", "3"]) await server.deploy(project("kept", onLambda(text)));
    const deleted = () =>
      aws.requests.filter((it) => it.action === "lambda:DeleteFunction").map((it) => it.url.search);
    await expect.poll(deleted).toEqual(["?Qualifier=1"]);
    await server.cli("delete", "--project", "kept");
    await expect.poll(() => deleted().at(-1)).toBe("");
  });

  test("a role that Lambda can't see yet, and a throttled control plane, are waited out", async () => {
    const refusals = [
      [
        400,
        "InvalidParameterValueException",
        "The role defined for the function cannot be assumed by Lambda.",
      ],
      [429, "TooManyRequestsException", "Rate exceeded"],
      [
        400,
        "InvalidParameterValueException",
        "The role defined for the function cannot be assumed by Lambda.",
      ],
    ];
    aws.intercept = ({ action }, response) =>
      action === "lambda:CreateFunction" && refusals.length > 0 && !refuse(response, ...refusals.shift());
    expect((await get((await server.deploy(project("fresh", onLambda("seen")))).app)).text).toBe("seen");
    expect(aws.count("lambda:CreateFunction")).toBe(4);
  });

  test("a function that Lambda can't set up fails the deploy with the reason, and is removed", async () => {
    aws.intercept = ({ action }, response) =>
      action === "lambda:GetFunctionConfiguration" &&
      response.end('{"State": "Failed", "StateReason": "No free address"}');
    expect((await server.attempt("deploy", project("stuck", onLambda("x")))).stderr).toContain(
      "No free address",
    );
    await expect.poll(() => aws.count("lambda:DeleteFunction")).toBe(1);
  });

  test("what AWS says of a bad signature never shows the session's token", async () => {
    const message = "The signature does not match.\n\nx-amz-security-token:session-token";
    aws.intercept = (_, response) => !refuse(response, 403, "InvalidSignatureException", message);
    const { stderr } = await server.attempt("deploy", project("signed", onLambda("x")));
    expect(stderr).toMatch(/InvalidSignatureException: The signature does not match.*loams doctor/);
    await server.says("could not be undeployed");
    expect(stderr + server.output.stderr).not.toMatch(/session-(token|secret)/);
  });

  test.each([
    [
      "before any answer",
      (response, forward) => forward((answer) => answer.resume().on("end", () => response.destroy())),
    ],
    [
      "with a 500",
      (response, forward) =>
        forward((answer) => answer.resume().on("end", () => refuse(response, 500, "ServiceException", "?"))),
    ],
  ])("a call that is lost %s is not sent again, and has one estimated record", async (_how, lose) => {
    const { app } = await server.deploy(project("lost", onLambda("x")));
    aws.requests.length = 0;
    aws.intercept = (_, response, forward) => lose(response, forward);
    const { status, json, id } = await get(app, { method: "POST", body: "order" });
    expect([status, json.error.retryable]).toEqual([502, false]);
    expect(await meter.recordOf(id)).toMatchObject({ cpu_estimated: true, provider_billed_ms: 0 });
    expect(aws.requests).toHaveLength(1);
  });

  test("a throttled call is a 429 that never started, and an inactive version a 503", async () => {
    const { app } = await server.deploy(project("refused", onLambda("x")));
    aws.intercept = (_, response) => !refuse(response, 429, "TooManyRequestsException", "Rate Exceeded.");
    expect(await get(app)).toMatchObject({ status: 429, json: { error: { retryable: true } } });
    aws.intercept = (_, response) => !refuse(response, 502, "ResourceNotReadyException", "Being restored");
    const inactive = await get(app);
    expect(inactive).toMatchObject({ status: 503, json: { error: { retryable: true } } });
    await expect.poll(async () => (await server.logs("refused")).at(-1)?.message).toContain("Being restored");
    aws.intercept = undefined;
    await meter.recordOf((await get(app)).id);
    expect(meter.records().filter((it) => it.namespace === "refused")).toHaveLength(1);
  });

  test("a function that someone deleted in AWS is published again, and the call runs once", async () => {
    const { app } = await server.deploy(project("erased", { app: { runner: "lambda" } }));
    const [{ FunctionName }] = bodiesOf(aws, "lambda:CreateFunction");
    const { endpoint, credentials } = aws.local.connection;
    const headers = { authorization: `X Credential=${credentials.accessKeyId}/` };
    await get(`${endpoint}/2015-03-31/functions/${FunctionName}`, { method: "DELETE", headers });
    expect((await get(`${app}/echo`, { method: "POST", body: "still here" })).text).toBe("still here");
    expect(aws.count("lambda:CreateFunction")).toBe(2);
  });

  test("a call that was let in before a delete does not bring the function back", async () => {
    const { app } = await server.deploy(project("gone", { app: { runner: "lambda" } }));
    const { outgoing, head } = open(`${app}/count`, { method: "POST", headers: { "content-length": 2 } });
    outgoing.write("a");
    await expect.poll(async () => (await server.activity("gone", "app")).in_flight).toBe(1);
    await server.cli("delete", "--project", "gone");
    await expect.poll(() => aws.count("lambda:DeleteFunction")).toBe(1);
    outgoing.end("b");
    expect([(await head).statusCode, aws.count("lambda:CreateFunction")]).toEqual([503, 1]);
  });

  test("the runner has by now used every action that the policy allows it, and no other", () => {
    // secrets-aws.test.ts holds the store "aws" to the rest.
    const actions = aws.statements.flatMap((it) => it.actions);
    expect(aws.needed).toEqual(new Set(actions.filter((it) => !it.startsWith("secretsmanager:"))));
  });

  test("detaching is refused while functions are served, and by force removes them", async () => {
    expect((await server.attempt("aws", "detach")).stderr).toMatch(/uses Lambda in development; .*--force/);
    await server.cli("aws", "detach", "--force");
    for (const name of ["first", "again", "large", "erased"])
      expect(lastActionOn(`dev-${name}-app`)).toBe("lambda:DeleteFunction");
    expect((await get(`${server.url}/fn-dev/first/app`)).status).toBe(503);
    await server.cli("aws", "attach", server.outputs);
    await expect.poll(async () => (await get(`${server.url}/fn-dev/again/app`)).text).toBe("one");
  });
});

test("after a restart, a call finds its version without an upload", async () => {
  const aws = await awsAccount();
  const first = await serveAttached(aws);
  await first.deploy(project("shop", onLambda("kept")));
  await first.stop();
  aws.requests.length = 0;
  const second = await serve({ data: first.data, env: first.env });
  expect((await get(`${second.url}/fn-dev/shop/app`)).text).toBe("kept");
  expect(aws.requests.map((it) => it.action).filter((it) => !/:(Get|List|Invoke)/.test(it))).toEqual([]);
});

test("a session is reused while it lasts, and renewed before it ends", async () => {
  const aws = await awsAccount();
  const assumedBy = async (server, name) => {
    const { app } = await server.deploy(project(name, onLambda("x")));
    const before = aws.assumed;
    for (let i = 0; i < 3; i++) expect((await get(app)).text).toBe("x");
    return aws.assumed - before;
  };
  expect(await assumedBy(await serveAttached(aws), "long")).toBe(0);
  aws.sessionMs = 240_000;
  expect(await assumedBy(await serveAttached(aws), "short")).toBeGreaterThanOrEqual(3);
});

test("a region that does not stream is found out at attach, and its calls are buffered", async () => {
  const aws = await awsAccount();
  aws.intercept = ({ url }, response) =>
    url.pathname.includes("streaming") &&
    !refuse(response, 403, "AccessDeniedException", "Unable to determine operation");
  const server = await serveAttached(aws);
  const { app } = await server.deploy(project("shop", { app: { runner: "lambda" } }));
  const body = randomBytes(4_400_000);
  expect((await get(`${app}/echo`, { method: "POST", body })).bytes.equals(body)).toBe(true);
  const { status, json } = await get(`${app}/endless`);
  expect([status, json.error.message]).toEqual([502, "The response is over the 4.5 MB that Lambda returns"]);
  expect(await server.cli("aws", "list")).toMatchObject([{ streams: false }]);
});

describe("when Lambda is in trouble", () => {
  async function overflowing(aws, restart = async (server) => server) {
    const [first, held] = [await serveAttached(aws), await gate()];
    await first.cli("org", "update", "default", "--egress", held.host);
    await first.deploy(
      project("shop", {
        app: { burst: "lambda", limits: { concurrency: 1 }, network: { allow: [held.host] } },
      }),
    );
    const app = `${(await restart(first)).url}/fn-dev/shop/app`;
    open(`${app}/proxy?url=http://${held.host}`).outgoing.end();
    await expect.poll(() => held.waiting).toHaveLength(1);
    return { held, call: () => get(`${app}/hello`) };
  }

  test("overflow does not wait for a revision that can't be made ready after a restart", async () => {
    const aws = await awsAccount();
    const { call, held } = await overflowing(aws, async (first) => {
      await first.stop();
      aws.intercept = () => true;
      return serve({ data: first.data, env: { ...first.env, LOAMS_SHUTDOWN_SECONDS: "0" } });
    });
    expect((await call()).json.error).toMatchObject({
      code: "RATE_LIMITED",
      message: expect.stringContaining("unavailable"),
    });
    held.open();
  });

  test("a deploy that hangs on it does not hold up a shutdown", async () => {
    const aws = await awsAccount();
    const server = await serveAttached(aws, { env: { LOAMS_SHUTDOWN_SECONDS: "0" } });
    aws.requests.length = 0;
    aws.intercept = () => true;
    const deploying = server.attempt("deploy", project("shop", onLambda("x")));
    await expect.poll(() => aws.requests).toHaveLength(1);
    expect([(await server.stop()).status, (await deploying).status]).toEqual([0, 1]);
  });

  test("overflow stops going there after three calls in a row have been lost", async () => {
    const aws = await awsAccount();
    const { call, held } = await overflowing(aws);
    aws.intercept = (_, response) => !refuse(response, 503, "ServiceException", "Unavailable");
    const statuses = [];
    for (let i = 0; i < 4; i++) statuses.push((await call()).status);
    expect(statuses).toEqual([502, 502, 502, 429]);
    held.open();
  });
});
