import type { Loams } from "./loams.ts";
import type { Secrets } from "./secrets.ts";

/**
 * What every function finds in `env`. Extend it with what the manifest declares.
 *
 * @example
 * interface ShopEnv extends Env<"MODEL_KEY"> {
 *   GREETING: string;
 *   SESSIONS: KVNamespace;
 * }
 */
export type Env<Secret extends string = never> = Readonly<Record<Secret, string>> & {
  readonly SECRETS: Secrets<Secret>;
  readonly LOAMS: Loams;
};
