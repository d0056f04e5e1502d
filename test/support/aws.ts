/**
 * A customer's AWS account: STS, and in front of the local Lambda the policy that the stack synthesizes.
 * It notes what it is asked, and `intercept` lets a test answer in its place.
 */
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { request as send } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { scratch } from "./cleanup.ts";
import { upstream } from "./http.ts";
import { localLambda } from "./lambda.ts";
import { serve } from "./loams.ts";
import { gatewayStatements } from "./stack.ts";

const ACCOUNT = "123456789012";
export const REGION = "eu-west-1";
const LAMBDA = `arn:aws:lambda:${REGION}:${ACCOUNT}`;

const ACTIONS = {
  "POST functions": "lambda:CreateFunction",
  "DELETE functions/": "lambda:DeleteFunction",
  "GET functions/configuration": "lambda:GetFunctionConfiguration",
  "PUT functions/configuration": "lambda:UpdateFunctionConfiguration",
  "PUT functions/code": "lambda:UpdateFunctionCode",
  "GET functions/versions": "lambda:ListVersionsByFunction",
  "POST functions/versions": "lambda:PublishVersion",
  "POST functions/invocations": "lambda:InvokeFunction",
  "POST functions/response-streaming-invocations": "lambda:InvokeFunction",
  "GET layers/versions": "lambda:GetLayerVersion",
  "POST layers/versions": "lambda:PublishLayerVersion",
};
const S3_ACTIONS = { PUT: "s3:PutObject", GET: "s3:GetObject", DELETE: "s3:DeleteObject" };

/** The rights that a request needs, as IAM would see them: its own first, then those for what it refers to. */
function needsOf(method, url, body) {
  const [, first, kind, name, rest = "", number] = url.pathname.split("/");
  if (!/^\d{4}-/.test(first)) return [[S3_ACTIONS[method], `arn:aws:s3:::${url.pathname.slice(1)}`]];
  const action = ACTIONS[`${method} ${kind}${name ? `/${rest}` : ""}`] ?? `unknown:${method} ${url.pathname}`;
  const qualifier = number ?? url.searchParams.get("Qualifier");
  const {
    FunctionName,
    Role,
    Layers = [],
    ...fields
  } = action === "lambda:InvokeFunction" ? {} : JSON.parse(String(body) || "{}");
  const { S3Bucket, S3Key } = fields.Code ?? fields.Content ?? fields;
  return [
    [action, `${LAMBDA}:${kind.slice(0, -1)}:${name ?? FunctionName}${qualifier ? `:${qualifier}` : ""}`],
    ...(Role ? [["iam:PassRole", Role]] : []),
    ...Layers.map((arn) => ["lambda:GetLayerVersion", `${LAMBDA}${arn.slice(arn.indexOf(":layer:"))}`]),
    ...(S3Key ? [["s3:GetObject", `arn:aws:s3:::${S3Bucket}/${S3Key}`]] : []),
  ];
}

export function refuse(response, status, name, message) {
  response.writeHead(status, { "x-amzn-errortype": name }).end(JSON.stringify({ message }));
}

function answerXml(response, status, root, fields) {
  const xml = (value) =>
    typeof value === "string"
      ? value
      : Object.entries(value)
          .map(([key, it]) => `<${key}>${xml(it)}</${key}>`)
          .join("");
  response.writeHead(status, { "content-type": "text/xml" }).end(xml({ [root]: fields }));
}

/** `runNode` gives the command that stands in for a layer's arm64 Node, which this machine can't start by itself. */
export async function awsAccount({ runNode = () => `'${process.execPath}'`, secretsManager } = {}) {
  const local = await localLambda(undefined, secretsManager);
  const sessions = new Map();
  const aws = {
    local,
    /** Each has `action`, `resource`, `url` and `body`. */
    requests: [],
    /** Every right that a request has needed. */
    needed: new Set(),
    denied: new Set(),
    assumed: 0,
    sessionMs: 3_600_000,
    externalId: undefined,
    statements: [],
    intercept: undefined,
    motoUrl: undefined,
    count: (action) => aws.requests.filter((it) => it.action === action).length,
  };

  function sts(form, response) {
    if (form.get("Action") === "GetCallerIdentity") {
      const Arn = "arn:aws:sts::111122223333:assumed-role/loams-server/i-0abc";
      return answerXml(response, 200, "GetCallerIdentityResponse", { GetCallerIdentityResult: { Arn } });
    }
    if (aws.externalId !== undefined && form.get("ExternalId") !== aws.externalId)
      return answerXml(response, 403, "ErrorResponse", {
        Error: { Code: "AccessDenied", Message: "Not trusted" },
      });
    const [AccessKeyId, expiresAt] = [`ASIA${++aws.assumed}`, Date.now() + aws.sessionMs];
    sessions.set(AccessKeyId, expiresAt);
    const secrets = { SecretAccessKey: "session-secret", SessionToken: "session-token" };
    const Credentials = { AccessKeyId, ...secrets, Expiration: new Date(expiresAt).toISOString() };
    answerXml(response, 200, "AssumeRoleResponse", { AssumeRoleResult: { Credentials } });
  }

  const allows = ([action, resource]) =>
    !aws.denied.has(action) &&
    aws.statements.some(
      ({ actions, resources }) =>
        actions.includes(action) &&
        resources.some((it) => (it.endsWith("*") ? resource.startsWith(it.slice(0, -1)) : it === resource)),
    );

  /** Passed on to `aws.motoUrl`. Without that, the account has no secrets. */
  async function secretsManagerCall({ headers }, body, response) {
    const action = headers["x-amz-target"].replace(".", ":");
    const { SecretId, Name } = JSON.parse(body);
    const resource = `arn:aws:secretsmanager:${REGION}:${ACCOUNT}:secret:${SecretId ?? Name}`;
    aws.requests.push({ action, resource, body });
    aws.needed.add(action);
    const hasSession = sessions.get(/Credential=(\w+)/.exec(headers.authorization)[1]) > Date.now();
    if (!hasSession || !allows([action, resource]))
      return refuse(response, 400, "AccessDeniedException", `not authorized to perform: ${action}`);
    if (!aws.motoUrl) return refuse(response, 400, "ResourceNotFoundException", "No such secret");
    send(aws.motoUrl, { method: "POST", headers, agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    )
      .on("error", () => response.destroy())
      .end(body);
  }

  function swapNode() {
    for (const folder of readdirSync(local.folder)) {
      const node = join(local.folder, folder, "loams/node");
      if (!existsSync(node) || existsSync(`${node}.arm64`)) continue;
      renameSync(node, `${node}.arm64`);
      writeFileSync(node, `#!/bin/sh\nexec ${runNode(`${node}.arm64`)} "$@"\n`, { mode: 0o755 });
    }
  }

  const host = await upstream(async (request, response) => {
    const [url, body] = [new URL(request.url, "http://aws"), await buffer(request)];
    if (request.headers["x-amz-target"]) return secretsManagerCall(request, body, response);
    if (url.pathname === "/") return sts(new URLSearchParams(String(body)), response);
    const key = /Credential=(\w+)/.exec(request.headers.authorization)[1];
    if (!(sessions.get(key) > Date.now()))
      return refuse(response, 403, "ExpiredTokenException", "No such session");

    const needs = needsOf(request.method, url, body);
    const seen = { action: needs[0][0], resource: needs[0][1], url, body };
    aws.requests.push(seen);
    for (const [action] of needs) aws.needed.add(action);
    const [missing] = needs.find((it) => !allows(it)) ?? [];
    const message = `User: gateway is not authorized to perform: ${missing} on the resource`;
    if (missing && seen.action.startsWith("s3:"))
      return answerXml(response, 403, "Error", { Code: "AccessDenied", Message: message });
    if (missing) return refuse(response, 403, "AccessDeniedException", message);

    const authorization = `AWS4-HMAC-SHA256 Credential=${local.connection.credentials.accessKeyId}/`;
    const { expect: _, ...headers } = request.headers;
    const forward = (onAnswer) =>
      send(
        local.connection.endpoint + request.url,
        { method: request.method, headers: { ...headers, authorization }, agent: false },
        onAnswer,
      )
        .on("error", () => response.destroy())
        .end(body);
    if (await aws.intercept?.(seen, response, forward)) return;
    forward((answer) => {
      if (seen.action === "lambda:PublishLayerVersion") swapNode();
      const { connection: _, ...passed } = answer.headers;
      answer.on("error", () => response.destroy()).pipe(response.writeHead(answer.statusCode, passed));
    });
  });

  aws.env = {
    AWS_ACCESS_KEY_ID: "gateway",
    AWS_SECRET_ACCESS_KEY: randomUUID(),
    AWS_ENDPOINT_URL: `http://${host}`,
    AWS_EC2_METADATA_DISABLED: "true",
  };
  /** What `cdk deploy` would do. Returns the outputs file. */
  aws.deployStack = ({ prefix, external_id }) => {
    const { statements, output } = gatewayStatements({ prefix, account: ACCOUNT, region: REGION });
    Object.assign(aws, { statements, externalId: external_id });
    return join(
      scratch({ "out.json": JSON.stringify({ Stack: { Out: JSON.stringify(output) } }) }),
      "out.json",
    );
  };
  return aws;
}

/** Enough of an ELF head to pass for `lambda_node`, so that no test but the one of arm64 need zip 120 MB. */
export function tinyNode() {
  return join(scratch({ node: Buffer.from(`\x7fELF${"\0".repeat(14)}\xb7\0`, "latin1") }), "node");
}

/** A server whose default org has attached the account. */
export async function serveAttached(aws, { env, ...options } = {}) {
  const all = { ...aws.env, LOAMS_LAMBDA_NODE: tinyNode(), LOAMS_BURST_CPU_PERCENT: "100", ...env };
  const server = await serve({ ...options, env: all });
  const outputs = aws.deployStack(await server.cli("aws", "init"));
  await server.cli("aws", "attach", outputs);
  return { ...server, outputs, env: all };
}
