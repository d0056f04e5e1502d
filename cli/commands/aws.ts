import { cpSync, existsSync, readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { AwsAccount, AwsAttached, AwsInvitation, AwsStatus, Principal } from "../../model/aws.ts";
import { LoamsError } from "../../model/errors.ts";
import { parseAs } from "../../model/problems.ts";
import { stacksIn } from "../cdk-outputs.ts";
import { Client } from "../client.ts";
import { type InOrg, progress, report, table } from "../terminal.ts";

const STANDALONE_APP = fileURLToPath(import.meta.resolve("#package/dist/cdk-app"));
const OUTPUTS_FILE = "loams-outputs.json";

export async function init(options: InOrg & { dir?: string; principal?: string }): Promise<void> {
  const { dir } = options;
  const body = { principal: parseAs(Principal.optional(), options.principal, "--principal") };
  const { org, prefix, external_id, principal } = await new Client(options).call(
    AwsInvitation,
    "POST",
    ["aws", "invitation"],
    { body },
  );
  if (dir !== undefined) writeApp(dir);

  // None of these can hold a character that a shell would read.
  const context = `-c prefix=${prefix} -c externalId=${external_id} -c principal=${principal}`;
  const command = `npx cdk deploy ${context} --outputs-file ${OUTPUTS_FILE}`;
  const where =
    dir === undefined
      ? "in infra/cdk of the Loams sources, or in the folder that `loams aws init --dir DIR` makes"
      : `in ${dir}, after \`npm install\` there`;
  if (!options.json) progress(`With the AWS account's credentials and region, run this ${where}:\n`);
  report(options, { org, prefix, external_id, principal, command }, () => command);
  if (!options.json) progress(`\nThen: loams aws attach ${OUTPUTS_FILE} --org ${org}`);
}

/** A CDK project that needs nothing of Loams, so that it can be handed to the account's owner. */
function writeApp(dir: string): void {
  const taken = readdirSync(STANDALONE_APP).filter((name) => existsSync(`${dir}/${name}`));
  if (taken.length > 0)
    throw new LoamsError("CONFLICT", `${dir} already has ${taken.join(", ")}; name a new folder`);
  cpSync(STANDALONE_APP, dir, { recursive: true });
}

export async function attach(file: string, options: InOrg & { streaming: boolean }): Promise<void> {
  const body = { stacks: stacksIn(file), streaming: options.streaming };
  const client = new Client(options);
  progress("Checking the role");
  const attached = await client.call(AwsAttached, "POST", ["aws", "attachment"], { body });
  for (const warning of attached.warnings) progress(`warning: ${warning}`);
  report(options, attached, ({ org, attachment }) => {
    const how = attachment?.streams ? "Responses stream." : "Responses are buffered.";
    const next = 'A function can now have burst = "lambda" or runner = "lambda".';
    return `Attached ${attachment?.stack.role_arn} in ${attachment?.stack.region} to ${org}. ${how}\n${next}`;
  });
}

export async function detach(options: InOrg & { force?: boolean }): Promise<void> {
  const query = { force: String(options.force ?? false) };
  const account = await new Client(options).call(AwsAccount, "DELETE", ["aws", "attachment"], { query });
  report(
    options,
    account,
    ({ org }) =>
      `Detached the account of ${org}. To remove its stack, run \`npx cdk destroy\` with the -c options that deployed it.`,
  );
}

export async function list(options: InOrg): Promise<void> {
  report(
    options,
    await new Client(options).call(z.array(AwsStatus), "GET", ["aws", "accounts"]),
    (accounts) =>
      table(
        ["ORG", "ROLE", "REGION", "RESPONSES"],
        accounts.map(({ org, stack, streams }) => [
          org,
          stack.role_arn,
          stack.region,
          streams ? "streamed" : "buffered",
        ]),
      ),
  );
}
