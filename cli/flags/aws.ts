/** The commands for an org's AWS account. */
import type { Command } from "commander";
import { inOrg } from "./shared.ts";

const aws = () => import("../commands/aws.ts");

export function addAwsCommands(program: Command): void {
  const account = program.command("aws").description("attach an AWS account to an org, for Lambda");
  inOrg(account, "init", "print the `cdk deploy` command that sets the account up")
    .option("--dir <dir>", "also write a CDK project that needs nothing of Loams")
    .option("--principal <arn>", "the gateway's IAM role or user (default: the server asks AWS)")
    .action(async (options) => (await aws()).init(options));
  inOrg(account, "attach <outputs-file>", "check the stack's role, and attach its account")
    .option("--no-streaming", "buffer responses even if the region can stream them")
    .action(async (file, options) => (await aws()).attach(file, options));
  inOrg(account, "list", "list attached accounts").action(async (options) => (await aws()).list(options));
  inOrg(account, "detach", "remove the org's Lambda functions, and forget its account")
    .option("--force", "even if functions use it, or can't be removed")
    .action(async (options) => (await aws()).detach(options));
}
