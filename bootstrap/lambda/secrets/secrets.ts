import { messageOf } from "../../../model/errors.ts";
import { SECRETS_MANAGER_BUNDLE } from "../../../model/lambda-protocol.ts";
import { Redactor } from "../../../model/redactor.ts";
import { AWS_STORE, flawOf } from "../../../model/secret-values.ts";
import type { SecretPlace } from "../../../model/secrets.ts";
import { OWN } from "../../../model/services-protocol.ts";
import { type Ask, ServiceError } from "../../env/ask.ts";
import type { Inbox } from "../inbox.ts";
import { isPassing, SecretCache } from "./cache.ts";

type SecretsManager = typeof import("./secrets-manager.ts");

/** A call waits for this, and can still go elsewhere afterwards. */
const READ_MS = 5000;

/** For the two stores that may have a secret which is kept in the account. */
export const SECRETS_ROUTE = new RegExp(`^/v1\\.0/secrets/(${OWN.secrets}|${AWS_STORE})/(\\w+)(?:\\?|$)`);

/** A function's declared secrets. To be made before `vars` are set, which may hold other AWS credentials. */
export class Secrets {
  readonly redactor = new Redactor();
  readonly #names: readonly string[];
  readonly #inbox: Inbox;
  readonly #ask: Ask;
  readonly #cache = new SecretCache(() => Date.now());
  readonly #lambdasEnv = { ...process.env };

  constructor(names: readonly string[], inbox: Inbox, ask: Ask) {
    this.#names = names;
    this.#inbox = inbox;
    this.#ask = ask;
  }

  async readAll(names = this.#names): Promise<Record<string, string>> {
    return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await this.#read(name)])));
  }

  /** As `Ask`, but it answers Dapr's secrets route itself where the server can't, or need not. */
  readonly ask: Ask = async (path, init) => {
    const [, store, name = ""] = SECRETS_ROUTE.exec(path) ?? [];
    const inStore = store === AWS_STORE ? await this.#inAccount() : this.#names;
    if (inStore.includes(name)) return Response.json(await this.readAll([name]));
    if (name !== "bulk") return this.#ask(path, init);
    const all = Object.entries(await this.readAll(inStore));
    return Response.json(Object.fromEntries(all.map(([key, value]) => [key, { [key]: value }])));
  };

  async #inAccount(): Promise<string[]> {
    const { secrets } = await this.#inbox.event();
    return this.#names.filter((name) => secrets?.[name]?.awsId !== undefined);
  }

  async #read(name: string): Promise<string> {
    const place = (await this.#inbox.event()).secrets?.[name];
    return this.#cache.read(name, place?.stamp, async () => {
      const value = await this.#fetch(name, place).catch((error: unknown) => {
        const code = error instanceof ServiceError ? error.code : "UNAVAILABLE";
        const message = `The secret ${name} can't be read on Lambda. ${messageOf(error)}`;
        throw new ServiceError(code, message, isPassing(error));
      });
      this.redactor.add(value);
      return value;
    });
  }

  async #fetch(name: string, place: SecretPlace | undefined): Promise<string> {
    if (place?.awsId === undefined) return this.#fromServer(name);
    const { readSecret }: SecretsManager = await import(
      new URL(SECRETS_MANAGER_BUNDLE, import.meta.url).href
    );
    const { value, refusal } = await readSecret(place.awsId, this.#lambdasEnv, AbortSignal.timeout(READ_MS));
    if (refusal) throw new ServiceError(refusal.code, refusal.message);
    const flaw = flawOf(value);
    if (flaw) throw new ServiceError("CONFIGURATION_ERROR", `It ${flaw}`);
    return value;
  }

  async #fromServer(name: string): Promise<string> {
    const signal = AbortSignal.timeout(READ_MS);
    const response = await this.#ask(`/v1.0/secrets/${OWN.secrets}/${name}`, { signal }).catch((error) => {
      throw signal.aborted ? new Error(`The services did not answer within ${READ_MS / 1000} s`) : error;
    });
    // A parser's error would quote the text.
    const value: unknown = Reflect.get(Object(await response.json().catch(() => {})), name);
    if (response.ok && typeof value === "string") return value;
    throw new Error(`What is at services_url gave no value, with the status ${response.status}`);
  }
}
