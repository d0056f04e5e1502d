/** Each org's Secrets Manager, reached with its own role. The SDK is loaded only when an org first uses it. */
import type { AwsAccount } from "../model/aws.ts";
import { LoamsError } from "../model/errors.ts";
import type { SecretsManager } from "../runners/lambda/secrets-manager.ts";
import type { AwsAccounts } from "../store/aws-accounts.ts";
import type { Config } from "./config.ts";

export interface AwsSecrets {
  of(org: string): Promise<SecretsManager>;
  close(): Promise<void>;
}

export function awsSecrets({ lambda }: Config, accounts: AwsAccounts): AwsSecrets {
  const open = new Map<string, { from: AwsAccount | undefined; manager: Promise<SecretsManager> }>();
  const close = (manager: Promise<SecretsManager> | undefined): Promise<void> | undefined =>
    manager?.then((it) => it.close()).catch(() => {});
  return {
    of(org) {
      const from = accounts.find(org);
      const known = open.get(org);
      if (known && known.from === from) return known.manager;
      void close(known?.manager);
      const manager = lambda === "local" ? standIn(org) : attached(from);
      open.set(org, { from, manager });
      return manager;
    },
    close: async () => void (await Promise.all(open.values().map((it) => close(it.manager)))),
  };
}

async function attached(account: AwsAccount | undefined): Promise<SecretsManager> {
  if (!account?.attachment) {
    const message = 'The store "aws" needs an attached AWS account; `loams aws init` begins that';
    throw new LoamsError("CONFLICT", message);
  }
  const { stack } = account.attachment;
  const { assumeRole } = await import("../runners/lambda/role.ts");
  const { SecretsManager } = await import("../runners/lambda/secrets-manager.ts");
  const credentials = (): ReturnType<typeof assumeRole> => assumeRole(stack, account.external_id);
  return new SecretsManager({ region: stack.region, credentials }, stack.prefix);
}

/** The local Lambda has no account, so the server writes to the stand-in that its environments read. */
async function standIn(org: string): Promise<SecretsManager> {
  const { localAttachment, localSecretsManager } = await import("../runners/lambda/local/local-lambda.ts");
  const connection = localSecretsManager(process.env);
  if (!connection) {
    const remedy =
      "start the server with a stand-in's URL, such as moto's, in AWS_ENDPOINT_URL_SECRETS_MANAGER";
    throw new LoamsError("CONFLICT", `With \`--lambda local\` the store "aws" has no account; ${remedy}`);
  }
  const { SecretsManager } = await import("../runners/lambda/secrets-manager.ts");
  return new SecretsManager(connection, localAttachment(org).stack.prefix);
}
