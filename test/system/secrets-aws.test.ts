/** moto keeps the secrets, behind the proxy that holds each request to the org's role and the stack's policy. */
import {
  CreateSecretCommand,
  DescribeSecretCommand,
  SecretsManagerClient,
} from "@aws-sdk/client-secrets-manager";
import { beforeAll, describe, expect, test } from "vitest";
import { awsAccount, REGION, serveAttached } from "../support/aws.ts";
import { get } from "../support/http.ts";
import { answering, project, run } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";
import { moto } from "../support/moto.ts";
import { READER, setSecret } from "../support/secrets.ts";

describe.skipIf(lacks("moto_server"))('the store "aws"', () => {
  let aws;
  let server;
  let owner;
  let prefix;
  let app;
  const described = (SecretId) => owner.send(new DescribeSecretCommand({ SecretId }));
  const secretOf = (name) => `/v1/projects/shop/secrets/${name}`;

  beforeAll(async () => {
    aws = await awsAccount();
    const [manager, attached] = await Promise.all([moto(), serveAttached(aws)]);
    [aws.motoUrl, server] = [manager.url, attached];
    ({ prefix } = (await server.api("GET", "/v1/aws/accounts")).json[0].stack);
    const credentials = { accessKeyId: "testing", secretAccessKey: "testing" };
    owner = new SecretsManagerClient({ region: REGION, endpoint: manager.url, credentials });
    aws.needed.clear();
  }, 60_000);

  test("a value is written under the org's prefix, and read from there at home", async () => {
    const words = ["secret", "set", "KEY", "--project", "shop", "--store", "aws", "--json"];
    const { stdout } = await run(words, { env: server.credentials, input: "kept-in-aws\n" });
    expect(JSON.parse(stdout).key).toBe(`${prefix}shop/development/KEY`);
    ({ app } = await server.deploy(project("shop", { app: { source: READER, secrets: ["KEY"] } })));
    expect((await get(`${app}/env/KEY`)).json).toBe("kept-in-aws");
    await setSecret(server, "shop", "KEY", { store: "aws", value: "set-again" });
    expect((await get(`${app}/env/KEY`)).json).toBe("set-again");
  });

  test("what was deleted can be set again", async () => {
    await server.api("DELETE", `${secretOf("KEY")}?force=true`);
    expect((await described(`${prefix}shop/development/KEY`)).DeletedDate).toBeDefined();
    await setSecret(server, "shop", "KEY", { store: "aws", value: "restored" });
    expect((await get(`${app}/get/KEY`)).json).toBe("restored");
  });

  test("the store has by now used every action that the policy allows it, and no other", () => {
    const actions = aws.statements.flatMap((it) => it.actions);
    expect(aws.needed).toEqual(new Set(actions.filter((it) => it.startsWith("secretsmanager:"))));
  });

  test("a link needs its secret to exist, and a deleted project takes along only what it wrote", async () => {
    const link = { store: "aws", key: "shared" };
    expect((await server.api("POST", secretOf("LINKED"), link)).text).toContain("has no key");
    await owner.send(new CreateSecretCommand({ Name: `${prefix}shared`, SecretString: "the-owners" }));
    await setSecret(server, "shop", "LINKED", link);
    await server.api("DELETE", "/v1/projects/shop");
    expect((await described(`${prefix}shared`)).DeletedDate).toBeUndefined();
    expect((await described(`${prefix}shop/development/KEY`)).DeletedDate).toBeDefined();
  });

  test("the server never reads the value for a function that runs only on Lambda", async () => {
    await setSecret(server, "remote", "KEY", { store: "aws", value: "stays-in-aws" });
    const reads = aws.count("secretsmanager:GetSecretValue");
    // Lambda is made to refuse the function, so that whatever has read the secret by then is the server.
    aws.denied = new Set(["lambda:CreateFunction"]);
    const folder = project("remote", { app: { ...answering("hi"), runner: "lambda", secrets: ["KEY"] } });
    expect((await server.attempt("deploy", folder)).stderr).toContain("lambda:CreateFunction");
    expect(aws.count("secretsmanager:GetSecretValue")).toBe(reads);
  });

  test("an org with no account, or with a stack that lacks the rights, is told what to do", async () => {
    const change = { store: "aws", value: "going-nowhere" };
    await server.api("POST", "/v1/orgs", { name: "bare" });
    const bare = await server.api("POST", "/v1/projects/bare/secrets/KEY?org=bare", change);
    expect(bare.text).toContain("loams aws init");
    aws.denied = new Set(["secretsmanager:CreateSecret"]);
    expect((await server.api("POST", secretOf("NEW"), change)).text).toContain("CDK stack again");
  });
});
