/**
 * The secrets that the function declares, as they are now.
 *
 * @example
 * const key = await env.SECRETS.get("MODEL_KEY");
 */
export interface Secrets<Name extends string = string> {
  /** Rejects if the name is not declared or has no value. */
  get(name: Name): Promise<string>;
}
