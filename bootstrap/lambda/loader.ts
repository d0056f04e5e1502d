import { messageOf } from "../../model/errors.ts";
import type { Config, LambdaEvent, LambdaRequest, Message } from "../../model/lambda-protocol.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Ask } from "../env/ask.ts";
import type { FindAccess } from "../remote/access.ts";
import { askRemotely } from "../remote/ask.ts";
import type { Answer } from "./answer.ts";
import { CpuMeter } from "./cpu.ts";
import { Inbox } from "./inbox.ts";
import type { Delivery, Next } from "./receive.ts";
import { prepareRestart, type Restart, takeHandover } from "./restart.ts";
import { isPassing } from "./secrets/cache.ts";
import { redactOutput } from "./secrets/output.ts";
import { Secrets } from "./secrets/secrets.ts";
import { spoil } from "./spoiled.ts";

/** Resolves when the call has nothing more to do, since Lambda freezes what is left. */
export type Serve = (event: LambdaEvent, request: LambdaRequest, answer: Answer) => Promise<void>;

/** What the code's environment is made of. */
export interface Means {
  /** With the values of the secrets. They are in `process.env` already. */
  vars: Record<string, string>;
  ask: Ask;
  findAccess: FindAccess;
}

/** Gives the way to serve a call, or the stack of what kept the code from loading. */
export type Load = (means: Means) => Promise<Serve | string>;

type Obstacle = Extract<Message, { type: "unloadable" | "unready" }>;

/**
 * Has the code loaded, with the secrets as they are now, before the runtime client sees an event.
 * Code that declares none loads before Lambda is asked for one. To be made before `fetch` is wrapped.
 */
export class Loader {
  readonly inbox = new Inbox();
  readonly meter: CpuMeter;
  /** How the event in hand is to be answered. */
  serve: Serve | Obstacle = { type: "unready", reason: "the code has not been loaded", isPassing: true };
  readonly #config: Config;
  readonly #secrets: Secrets | undefined;
  readonly #means: Omit<Means, "vars">;
  readonly #restart: Restart | undefined;
  #handed: Delivery | undefined;
  #loaded: { values: Record<string, string>; serve: Serve | Obstacle } | undefined;

  constructor(config: Config) {
    const handover = takeHandover();
    const findAccess = () => this.inbox.access();
    const ask = askRemotely(findAccess);
    this.#config = config;
    this.#handed = handover?.delivery;
    this.meter = new CpuMeter(handover?.reading);
    this.#secrets = config.secrets?.length ? new Secrets(config.secrets, this.inbox, ask) : undefined;
    if (this.#secrets) redactOutput(this.#secrets.redactor);
    this.#restart = this.#secrets && prepareRestart();
    this.#means = { findAccess, ask: this.#secrets?.ask ?? ask };
  }

  redact(text: string): string {
    return this.#secrets?.redactor.redact(text) ?? text;
  }

  async receive(next: Next, load: Load, loadCpuMs: number): Promise<Delivery> {
    if (this.#loaded && !this.#secrets) return next();
    const handed = this.#handed;
    this.#handed = undefined;
    const delivery = this.inbox.expect(handed ? async () => handed : next);
    try {
      if (this.#loaded) {
        this.meter.betweenCalls(LIMITS.startCpuMs);
        await this.#keepUp(this.#loaded.values, delivery);
      }
      this.#loaded ??= await this.#load(load, loadCpuMs);
      this.serve = this.#loaded.serve;
    } catch (error) {
      this.serve = { type: "unready", reason: messageOf(error), isPassing: isPassing(error) };
    }
    return delivery();
  }

  async #load(load: Load, loadCpuMs: number) {
    this.meter.loading(loadCpuMs);
    const values = (await this.#secrets?.readAll()) ?? {};
    const vars = { ...this.#config.vars, ...values };
    Object.assign(process.env, vars);
    const serve = await load({ ...this.#means, vars });
    this.meter.loading(this.#config.cpuMs);
    if (typeof serve !== "string") return { values, serve };
    const stack = this.redact(serve).slice(0, LIMITS.logLineLength);
    return { values, serve: { type: "unloadable", stack } as const };
  }

  /** Modules have copied the values, so only a new process can have others. */
  async #keepUp(loadedWith: Record<string, string>, delivery: Next): Promise<void> {
    const values = (await this.#secrets?.readAll()) ?? {};
    if (Object.entries(values).every(([name, value]) => loadedWith[name] === value)) return;
    this.meter.betweenCalls(LIMITS.startCpuMs);
    // This counts only if the restart fails.
    spoil();
    this.#restart?.({ delivery: await delivery(), reading: this.meter.reading });
  }
}
