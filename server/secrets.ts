/** Gives the secrets their stores. */
import { LoamsError } from "../model/errors.ts";
import { AWS_STORE } from "../model/secrets.ts";
import type { StoreOf } from "../services/secrets/outside-store.ts";
import type { AwsSecrets } from "./aws-secrets.ts";

export function outsideStores(aws: AwsSecrets): StoreOf {
  return async (org, name) => {
    if (name === AWS_STORE) return aws.of(org);
    throw new LoamsError("CONFLICT", `The org has no secret store "${name}"`);
  };
}
