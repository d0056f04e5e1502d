/** An org's secrets in Secrets Manager, which all lie under its prefix. Importing this file loads the SDK. */
import {
  CreateSecretCommand,
  DeleteSecretCommand,
  DescribeSecretCommand,
  GetSecretValueCommand,
  PutSecretValueCommand,
  RestoreSecretCommand,
  SecretsManagerClient,
} from "@aws-sdk/client-secrets-manager";
import { LoamsError } from "../../model/errors.ts";
import { isNamed, unlessMissing, wordsOf } from "./aws-errors.ts";
import type { Connection } from "./clients.ts";

const REQUEST_MS = 5000;
const ATTEMPTS = 2;
/** The least that AWS allows. Until then the account's owner can take a deletion back. */
const RECOVERY_DAYS = 7;

export class SecretsManager {
  readonly #client: SecretsManagerClient;
  readonly #prefix: string;

  constructor(connection: Connection, prefix: string) {
    const requestHandler = { requestTimeout: REQUEST_MS, throwOnRequestTimeout: true };
    this.#client = new SecretsManagerClient({ ...connection, maxAttempts: ATTEMPTS, requestHandler });
    this.#prefix = prefix;
  }

  fullKeyOf(key: string): string {
    if (/^[\w/+=.@-]+$/.test(key)) return key.startsWith(this.#prefix) ? key : this.#prefix + key;
    const message = `A key in the store "aws" is a secret's name, not its ARN, and starts with ${this.#prefix}`;
    throw new LoamsError("VALIDATION_ERROR", message);
  }

  async read(SecretId: string): Promise<string | undefined> {
    const secret = await this.#client.send(new GetSecretValueCommand({ SecretId })).catch((error) => {
      // Which is how AWS answers for one that waits to be deleted.
      if (isNamed(error, "InvalidRequestException")) return undefined;
      return failed(error);
    });
    if (!secret?.SecretBinary) return secret?.SecretString;
    throw new LoamsError("CONFIGURATION_ERROR", "Secrets Manager has it as binary; store it as text");
  }

  async has(SecretId: string): Promise<boolean> {
    const secret = await this.#client.send(new DescribeSecretCommand({ SecretId })).catch(failed);
    const stages = Object.values(secret?.VersionIdsToStages ?? {}).flat();
    return !secret?.DeletedDate && stages.includes("AWSCURRENT");
  }

  readonly writer = {
    put: (id: string, value: string): Promise<void> => this.#put(id, value).catch(unavailable),
    remove: async (SecretId: string): Promise<void> => {
      const command = new DeleteSecretCommand({ SecretId, RecoveryWindowInDays: RECOVERY_DAYS });
      if (await this.has(SecretId)) await this.#client.send(command).catch(failed);
    },
  };

  /** For each action, a request that changes nothing: its secret does not exist, or it has two values. */
  trials(): Record<string, () => Promise<unknown>> {
    const client = this.#client;
    const SecretId = `${this.#prefix}permission-check`;
    const twoValues = { SecretString: "none", SecretBinary: Buffer.from("none") };
    return {
      "secretsmanager:CreateSecret": () =>
        client.send(new CreateSecretCommand({ Name: SecretId, ...twoValues })),
      "secretsmanager:DescribeSecret": () => client.send(new DescribeSecretCommand({ SecretId })),
      "secretsmanager:GetSecretValue": () => client.send(new GetSecretValueCommand({ SecretId })),
      "secretsmanager:PutSecretValue": () =>
        client.send(new PutSecretValueCommand({ SecretId, ...twoValues })),
      "secretsmanager:RestoreSecret": () => client.send(new RestoreSecretCommand({ SecretId })),
      "secretsmanager:DeleteSecret": () => client.send(new DeleteSecretCommand({ SecretId })),
    };
  }

  close(): void {
    this.#client.destroy();
  }

  async #put(SecretId: string, SecretString: string): Promise<void> {
    const client = this.#client;
    const known = await client.send(new DescribeSecretCommand({ SecretId })).catch(unlessMissing);
    if (known?.DeletedDate) await client.send(new RestoreSecretCommand({ SecretId }));
    if (known) await client.send(new PutSecretValueCommand({ SecretId, SecretString }));
    else await client.send(new CreateSecretCommand({ Name: SecretId, SecretString }));
  }
}

function failed(error: unknown): undefined {
  return isNamed(error, "ResourceNotFoundException") ? undefined : unavailable(error);
}

function unavailable(error: unknown): never {
  const remedy = /AccessDenied/.test(wordsOf(error)) ? "; deploy the org's CDK stack again" : "";
  throw new LoamsError("UNAVAILABLE", `Secrets Manager failed: ${wordsOf(error)}${remedy}`);
}
