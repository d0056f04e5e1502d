import type { PolicyStatementProps } from "aws-cdk-lib/aws-iam";
import { type Place, underPrefix } from "./arns.ts";

interface GatewayScope {
  place: Place;
  bucketArn: string;
  executionRoleArn: string;
  inVpc: boolean;
}

/**
 * Lambda checks a function's subnets and security groups with its caller's permissions.
 * https://docs.aws.amazon.com/lambda/latest/dg/configuration-vpc.html
 */
const CHECK_NETWORK: PolicyStatementProps = {
  sid: "CheckNetwork",
  actions: [
    "ec2:DescribeSecurityGroups",
    "ec2:DescribeSubnets",
    "ec2:DescribeVpcs",
    "ec2:GetSecurityGroupsForVpc",
  ],
  resources: ["*"],
};

/** All that the gateway may do in the account: the runner's calls, and what Lambda does in its name. */
export function gatewayPolicy({
  place,
  bucketArn,
  executionRoleArn,
  inVpc,
}: GatewayScope): PolicyStatementProps[] {
  return [
    {
      sid: "Functions",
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
      resources: [underPrefix(place, "lambda", "function")],
    },
    {
      sid: "Layers",
      actions: ["lambda:PublishLayerVersion", "lambda:GetLayerVersion"],
      resources: [underPrefix(place, "lambda", "layer")],
    },
    {
      sid: "Packages",
      actions: ["s3:PutObject", "s3:GetObject", "s3:DeleteObject"],
      resources: [`${bucketArn}/${place.prefix}*`],
    },
    {
      sid: "Secrets",
      actions: [
        "secretsmanager:CreateSecret",
        "secretsmanager:DescribeSecret",
        "secretsmanager:GetSecretValue",
        "secretsmanager:PutSecretValue",
        "secretsmanager:DeleteSecret",
        "secretsmanager:RestoreSecret",
      ],
      resources: [underPrefix(place, "secretsmanager", "secret")],
    },
    {
      sid: "PassExecutionRole",
      actions: ["iam:PassRole"],
      resources: [executionRoleArn],
      conditions: { StringEquals: { "iam:PassedToService": "lambda.amazonaws.com" } },
    },
    ...(inVpc ? [CHECK_NETWORK] : []),
  ];
}
