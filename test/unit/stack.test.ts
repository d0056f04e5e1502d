import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Validations } from "aws-cdk-lib";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { AwsSolutionsChecks } from "cdk-nag";
import { describe, expect, test } from "vitest";
import * as exported from "../../infra/cdk/index.ts";
import {
  deployed,
  EVERY_OPTION,
  gatewayStatements,
  PROPS,
  stackWith,
  statementsOf,
  VPC,
} from "../support/stack.ts";

const { LoamsAccount } = exported;
const { prefix } = PROPS;
const PLACE = { prefix, account: "444455556666", region: "eu-west-1" };

test("the package exports the construct and nothing else", () => {
  expect(Object.keys(exported)).toEqual(["LoamsAccount"]);
});

describe("the gateway's role", () => {
  test.each([
    "arn:aws:iam::111122223333:role/team/gateway",
    "arn:aws:iam::111122223333:user/gateway",
    "arn:aws:iam::111122223333:root",
  ])("trusts only %s, and only with the external id", (principal) => {
    const role = deployed(stackWith({ principal })).role(`${prefix}gateway`);
    expect(role.AssumeRolePolicyDocument.Statement).toEqual([
      {
        Effect: "Allow",
        Action: "sts:AssumeRole",
        Principal: { AWS: principal },
        Condition: { StringEquals: { "sts:ExternalId": PROPS.externalId } },
      },
    ]);
  });

  test("reaches only the org's functions, layers, packages, secrets and execution role", () => {
    expect(gatewayStatements(PLACE).statements).toEqual([
      {
        actions: [
          "lambda:CreateFunction",
          "lambda:GetFunctionConfiguration",
          "lambda:UpdateFunctionCode",
          "lambda:UpdateFunctionConfiguration",
          "lambda:PublishVersion",
          "lambda:ListVersionsByFunction",
          "lambda:DeleteFunction",
          "lambda:InvokeFunction",
        ],
        resources: [`arn:aws:lambda:eu-west-1:444455556666:function:${prefix}*`],
      },
      {
        actions: ["lambda:PublishLayerVersion", "lambda:GetLayerVersion"],
        resources: [`arn:aws:lambda:eu-west-1:444455556666:layer:${prefix}*`],
      },
      {
        actions: ["s3:PutObject", "s3:GetObject", "s3:DeleteObject"],
        resources: [`arn:aws:s3:::${prefix}444455556666-eu-west-1/${prefix}*`],
      },
      {
        actions: [
          "secretsmanager:CreateSecret",
          "secretsmanager:DescribeSecret",
          "secretsmanager:GetSecretValue",
          "secretsmanager:PutSecretValue",
          "secretsmanager:DeleteSecret",
          "secretsmanager:RestoreSecret",
        ],
        resources: [`arn:aws:secretsmanager:eu-west-1:444455556666:secret:${prefix}*`],
      },
      {
        actions: ["iam:PassRole"],
        resources: [`arn:aws:iam::444455556666:role/${prefix}execution`],
        condition: { StringEquals: { "iam:PassedToService": "lambda.amazonaws.com" } },
      },
    ]);
  });

  test("gains only reads of the network in a VPC", () => {
    expect(gatewayStatements({ ...PLACE, vpc: VPC }).statements).toEqual([
      ...gatewayStatements(PLACE).statements,
      {
        actions: [
          "ec2:DescribeSecurityGroups",
          "ec2:DescribeSubnets",
          "ec2:DescribeVpcs",
          "ec2:GetSecurityGroupsForVpc",
        ],
        resources: ["*"],
      },
    ]);
  });
});

describe("the execution role", () => {
  const executionRole = (props) => deployed(stackWith(props), PLACE).role(`${prefix}execution`);

  test("is for Lambda alone, and reaches only its log group and the org's secrets", () => {
    const role = executionRole();
    expect(role.AssumeRolePolicyDocument.Statement).toEqual([
      { Effect: "Allow", Action: "sts:AssumeRole", Principal: { Service: "lambda.amazonaws.com" } },
    ]);
    expect(statementsOf(role)).toEqual([
      {
        actions: ["logs:CreateLogStream", "logs:PutLogEvents"],
        resources: [`arn:aws:logs:eu-west-1:444455556666:log-group:${prefix}functions:*`],
      },
      {
        actions: ["secretsmanager:GetSecretValue"],
        resources: [`arn:aws:secretsmanager:eu-west-1:444455556666:secret:${prefix}*`],
      },
    ]);
  });

  test("denies function code every action that a VPC adds", () => {
    const role = executionRole({ vpc: VPC });
    const added = statementsOf(role)
      .slice(statementsOf(executionRole()).length)
      .flatMap((it) => it.actions);
    expect(added).toContain("ec2:CreateNetworkInterface");
    expect(statementsOf(role, "Deny")).toEqual([
      {
        actions: expect.arrayContaining(added),
        resources: ["*"],
        condition: {
          ArnLike: {
            "lambda:SourceFunctionArn": `arn:aws:lambda:eu-west-1:444455556666:function:${prefix}*`,
          },
        },
      },
    ]);
  });
});

describe("the stack", () => {
  test("has five resources by default, attaches no other policy, and keeps nothing when destroyed", () => {
    const { resources, all } = deployed(stackWith());
    expect(resources.map((it) => it.Type).sort()).toEqual([
      "AWS::IAM::Role",
      "AWS::IAM::Role",
      "AWS::Logs::LogGroup",
      "AWS::S3::Bucket",
      "AWS::S3::BucketPolicy",
    ]);
    expect(all("AWS::IAM::Role").flatMap((it) => it.ManagedPolicyArns ?? [])).toEqual([]);
    expect(resources.filter((it) => (it.DeletionPolicy ?? "Delete") !== "Delete")).toEqual([]);
  });

  test("has a private, encrypted, TLS-only bucket that empties itself after a day", () => {
    const { all, outputs } = deployed(stackWith());
    const arn = `arn:aws:s3:::${outputs[0].bucket}`;
    expect(all("AWS::S3::Bucket")[0]).toMatchObject({
      PublicAccessBlockConfiguration: {
        BlockPublicAcls: true,
        BlockPublicPolicy: true,
        IgnorePublicAcls: true,
        RestrictPublicBuckets: true,
      },
      BucketEncryption: {
        ServerSideEncryptionConfiguration: [{ ServerSideEncryptionByDefault: { SSEAlgorithm: "AES256" } }],
      },
      LifecycleConfiguration: {
        Rules: [
          {
            Status: "Enabled",
            ExpirationInDays: 1,
            AbortIncompleteMultipartUpload: { DaysAfterInitiation: 1 },
          },
        ],
      },
    });
    expect(all("AWS::S3::BucketPolicy")[0].PolicyDocument.Statement).toEqual([
      {
        Effect: "Deny",
        Action: "s3:*",
        Principal: { AWS: "*" },
        Resource: [arn, `${arn}/*`],
        Condition: { Bool: { "aws:SecureTransport": "false" } },
      },
    ]);
  });

  test.each([
    [undefined, 30],
    [7, 7],
  ])("with a log retention of %s keeps logs for %i days", (logRetention, days) => {
    const [group] = deployed(stackWith({ logRetention })).all("AWS::Logs::LogGroup");
    expect(group.RetentionInDays).toBe(days);
  });

  test("serves two orgs, each with an output and names of its own", () => {
    const other = "loams-fedcba9876543210-";
    const stack = stackWith(EVERY_OPTION);
    new LoamsAccount(stack, "Other", { ...PROPS, ...EVERY_OPTION, prefix: other });
    const { outputs, all } = deployed(stack, PLACE);
    expect(outputs).toEqual(
      [prefix, other].map((it) => ({
        loams_account: 1,
        prefix: it,
        region: "eu-west-1",
        role_arn: `arn:aws:iam::444455556666:role/${it}gateway`,
        execution_role_arn: `arn:aws:iam::444455556666:role/${it}execution`,
        bucket: `${it}444455556666-eu-west-1`,
        log_group: `${it}functions`,
        vpc: { subnet_ids: VPC.subnetIds, security_group_ids: VPC.securityGroupIds },
      })),
    );
    expect(new Set(all("AWS::CloudWatch::Alarm").map((it) => it.AlarmName)).size).toBe(8);
  });
});

describe("alarms", () => {
  test("count what their filters find in the log group, and the region's throttles", () => {
    const { all } = deployed(stackWith({ alarms: true }));
    const sourceOf = ({ Namespace, MetricName }) => {
      const filter = all("AWS::Logs::MetricFilter").find(
        ({ MetricTransformations: [it] }) => it.MetricNamespace === Namespace && it.MetricName === MetricName,
      );
      return filter ? [filter.LogGroupName, filter.FilterPattern] : [Namespace, MetricName];
    };
    const alarms = all("AWS::CloudWatch::Alarm");
    expect(Object.fromEntries(alarms.map((it) => [it.AlarmName, sourceOf(it)]))).toEqual({
      [`${prefix}timeouts`]: [
        `${prefix}functions`,
        '?"Status: timeout" ?"The call was stopped at its wall_ms limit"',
      ],
      [`${prefix}crashes`]: [`${prefix}functions`, '"REPORT RequestId:" "Status: error"'],
      [`${prefix}errors`]: [`${prefix}functions`, '{ $.level = "error" }'],
      [`${prefix}throttles`]: ["AWS/Lambda", "Throttles"],
    });
    for (const alarm of alarms) {
      expect(alarm).toMatchObject({ Statistic: "Sum", Threshold: 0, TreatMissingData: "notBreaching" });
      expect(alarm.AlarmActions).toBeUndefined();
    }
  });

  test("all notify the topic", () => {
    const alarms = deployed(stackWith(EVERY_OPTION)).all("AWS::CloudWatch::Alarm");
    expect(alarms.map((it) => it.AlarmActions)).toEqual(Array(4).fill([EVERY_OPTION.alarmTopicArn]));
  });
});

describe("cdk-nag's AwsSolutions pack, with CDK's own template checks,", () => {
  function reportsOn(stack) {
    const app = stack.node.root;
    Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
    return JSON.parse(readFileSync(join(app.synth().directory, "validation-report.json"), "utf8"))
      .pluginReports;
  }

  test.each([
    ["by default", {}],
    ["with every option", EVERY_OPTION],
  ])("finds nothing %s", (_name, props) => {
    expect(reportsOn(stackWith(props))).toEqual([]);
  });

  test("still finds a fault in the user's own bucket beside the construct", () => {
    const stack = stackWith();
    new Bucket(stack, "Mine", { enforceSSL: true });
    expect(new AwsSolutionsChecks().validateScope(stack).violations).toMatchObject([
      { ruleName: "AwsSolutions-S1", violatingResources: [{ constructPath: "Customer/Mine/Resource" }] },
    ]);
  });
});
