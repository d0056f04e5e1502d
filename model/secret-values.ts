/** What the Lambda bootstrap also knows of secrets. It is apart from their schemas, to keep zod out of the layer. */
import { KIB, LIMITS } from "./limits.ts";

/** The store that is Secrets Manager in the org's attached account. `OWN.secrets` is the built-in one. */
export const AWS_STORE = "aws";

/** Why a text can't be a secret's value, if it can't. Each must be fit for an environment variable. */
export function flawOf(value: string): string | undefined {
  if (value === "") return "is empty";
  if (Buffer.byteLength(value) > LIMITS.secretBytes)
    return `is over the limit of ${LIMITS.secretBytes / KIB} KiB`;
  if (value.includes("\0") || !value.isWellFormed())
    return "is not UTF-8 text without NUL characters; encode it, as with base64";
  return undefined;
}
