/** A bundle of its own, since the SDK takes longer to load than all the rest. */
import { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { type ErrorCode, messageOf, systemCodeOf } from "../../../model/errors.ts";

/** It is no error, since this bundle would have a class of its own for that. */
type Outcome =
  { value: string; refusal?: never } | { value?: never; refusal: { code: ErrorCode; message: string } };

const CODES: Record<string, ErrorCode> = {
  ResourceNotFoundException: "NOT_FOUND",
  // Which is how AWS answers for one that waits to be deleted.
  InvalidRequestException: "NOT_FOUND",
  AccessDeniedException: "FORBIDDEN",
  DecryptionFailure: "FORBIDDEN",
};

/** Reads as the execution role. `env` is what Lambda set, as `process.env` is the function's by now. */
export async function readSecret(
  SecretId: string,
  env: NodeJS.ProcessEnv,
  abortSignal: AbortSignal,
): Promise<Outcome> {
  const { AWS_ACCESS_KEY_ID: accessKeyId = "", AWS_SECRET_ACCESS_KEY: secretAccessKey = "" } = env;
  // A connection is not kept, as it would be frozen for a minute before the next read.
  const client = new SecretsManagerClient({
    region: env.AWS_REGION,
    endpoint: env.AWS_ENDPOINT_URL_SECRETS_MANAGER,
    credentials: { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN },
    ignoreConfiguredEndpointUrls: true,
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
    defaultsMode: "standard",
    retryMode: "standard",
    maxAttempts: 3,
  });
  try {
    const { SecretString: value } = await client.send(new GetSecretValueCommand({ SecretId }), {
      abortSignal,
    });
    if (value !== undefined) return { value };
    return refused("CONFIGURATION_ERROR", "Secrets Manager has it as binary; store it as text");
  } catch (error) {
    if (abortSignal.aborted)
      return refused("UNAVAILABLE", "Secrets Manager did not answer; in a VPC it needs an endpoint or a NAT");
    const name = systemCodeOf(error) ?? (error instanceof Error ? error.name : "Error");
    const code = CODES[name];
    // The words of other errors may quote the request or the response.
    const words = code ? `: ${messageOf(error).split("\n", 1).join()}` : "";
    return refused(code ?? "UNAVAILABLE", `Secrets Manager failed on ${SecretId} with ${name}${words}`);
  } finally {
    client.destroy();
  }
}

function refused(code: ErrorCode, message: string): Outcome {
  return { refusal: { code, message } };
}
