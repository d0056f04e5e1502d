/**
 * Finds out what the role may do by trying each action on something that does not exist or is not valid.
 * AWS authorizes a request before it looks at it, so any refusal but a 403 shows the right, and nothing changes.
 */
import {
  CreateFunctionCommand,
  DeleteFunctionCommand,
  GetFunctionConfigurationCommand,
  GetLayerVersionCommand,
  InvokeCommand,
  InvokeWithResponseStreamCommand,
  ListVersionsByFunctionCommand,
  PublishLayerVersionCommand,
  PublishVersionCommand,
  UpdateFunctionCodeCommand,
  UpdateFunctionConfigurationCommand,
} from "@aws-sdk/client-lambda";
import { DeleteObjectCommand, GetObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import type { PermissionCheck } from "../../model/aws.ts";
import type { StackOutput } from "../../model/aws-names.ts";
import { messageOf } from "../../model/errors.ts";
import { isNamed, statusOf, wordsOf } from "./aws-errors.ts";
import { type Clients, clientsFor } from "./clients.ts";
import { assumeRole } from "./role.ts";
import { SecretsManager } from "./secrets-manager.ts";
import { stagingPlace } from "./staging.ts";

const ATTEMPTS = 3;
const ASSUME = "sts:AssumeRole";
const FINE = { problem: null, blocking: false };

export interface Inspection {
  checks: PermissionCheck[];
  streams: boolean;
}

export async function inspect(stack: StackOutput, externalId: string): Promise<Inspection> {
  const credentials = await assumeRole(stack, externalId).catch(wordsOf);
  if (typeof credentials === "string")
    return { checks: [{ action: ASSUME, problem: credentials, blocking: true }], streams: false };

  const trustsAnyOrg = await assumeRole(stack).then(Boolean, () => false);
  // Not blocking, since the role's name already ties it to one org.
  const lax = { problem: "the role does not require the external id", blocking: false };
  const checks: PermissionCheck[] = [
    { action: ASSUME, ...FINE },
    { action: "sts:ExternalId", ...(trustsAnyOrg ? lax : FINE) },
  ];
  const clients = clientsFor({ region: stack.region, credentials }, ATTEMPTS);
  const secrets = new SecretsManager({ region: stack.region, credentials }, stack.prefix);
  try {
    for (const [action, attempt] of Object.entries({ ...trialsOf(clients, stack), ...secrets.trials() }))
      checks.push({
        action,
        ...(await attempt().then(
          () => FINE,
          (error) => verdictOn(error, action),
        )),
      });
    const refusal = await clients.control
      .send(new InvokeWithResponseStreamCommand({ FunctionName: absentIn(stack) }))
      .catch((error: unknown) => error);
    // A region that can't stream does not know the operation, and so does not miss the function.
    const isUnknown =
      [400, 403, 404].includes(statusOf(refusal) ?? 0) && !isNamed(refusal, "ResourceNotFoundException");
    return { checks, streams: !isUnknown };
  } finally {
    clients.close();
    secrets.close();
  }
}

/** Every real function's name ends in a hash. */
function absentIn({ prefix }: StackOutput): string {
  return `${prefix}permission-check`;
}

function trialsOf({ control, s3 }: Clients, stack: StackOutput): Record<string, () => Promise<unknown>> {
  const FunctionName = absentIn(stack);
  const LayerName = FunctionName;
  const noZip = { ZipFile: Buffer.from("no zip") };
  const place = stagingPlace(stack);
  const create = (): Promise<unknown> =>
    control.send(
      new CreateFunctionCommand({
        FunctionName,
        Role: stack.execution_role_arn,
        Runtime: "provided.al2023",
        Handler: "none",
        Code: noZip,
      }),
    );
  return {
    "lambda:InvokeFunction": () => control.send(new InvokeCommand({ FunctionName })),
    "lambda:GetFunctionConfiguration": () =>
      control.send(new GetFunctionConfigurationCommand({ FunctionName })),
    "lambda:ListVersionsByFunction": () => control.send(new ListVersionsByFunctionCommand({ FunctionName })),
    "lambda:UpdateFunctionCode": () =>
      control.send(new UpdateFunctionCodeCommand({ FunctionName, ...noZip })),
    "lambda:UpdateFunctionConfiguration": () =>
      control.send(new UpdateFunctionConfigurationCommand({ FunctionName })),
    "lambda:PublishVersion": () => control.send(new PublishVersionCommand({ FunctionName })),
    "lambda:CreateFunction": create,
    "iam:PassRole": create,
    "lambda:DeleteFunction": () => control.send(new DeleteFunctionCommand({ FunctionName })),
    "lambda:GetLayerVersion": () => control.send(new GetLayerVersionCommand({ LayerName, VersionNumber: 1 })),
    "lambda:PublishLayerVersion": () =>
      control.send(new PublishLayerVersionCommand({ LayerName, Content: noZip })),
    "s3:PutObject": () => s3.send(new PutObjectCommand({ ...place, Body: "permission check" })),
    "s3:GetObject": async () => (await s3.send(new GetObjectCommand(place))).Body?.transformToString(),
    "s3:DeleteObject": () => s3.send(new DeleteObjectCommand(place)),
  };
}

function verdictOn(error: unknown, action: string): Omit<PermissionCheck, "action"> {
  const status = statusOf(error);
  if (isNamed(error, "NoSuchBucket")) return { problem: "the stack's bucket is gone", blocking: true };
  // Secrets Manager denies with a 400. Only the store "aws" needs it, so the runner works without.
  if (action.startsWith("secretsmanager:") && isNamed(error, "AccessDeniedException"))
    return { problem: "the role is denied it", blocking: false };
  if (status === 400 || status === 404) return FINE;
  if (status !== 403) return { problem: `could not be tried: ${wordsOf(error)}`, blocking: false };
  // One request may need two rights, and AWS names the one that it missed.
  const missed = /not authorized to perform: ([\w:]+)/.exec(messageOf(error))?.[1] ?? action;
  return missed === action ? { problem: "the role is denied it", blocking: true } : FINE;
}
