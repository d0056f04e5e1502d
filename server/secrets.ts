/** Gives the secrets their stores. */
import { AWS_STORE } from "../model/secrets.ts";
import type { StoreOf } from "../services/secrets/outside-store.ts";
import type { AwsSecrets } from "./aws-secrets.ts";

export function outsideStores(aws: AwsSecrets, inDaprd: StoreOf): StoreOf {
  return async (org, name) => (name === AWS_STORE ? aws.of(org) : inDaprd(org, name));
}
