/** The calls: a steady stream to each target, and those that a fault asks for. */
import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { atEnd } from "../support/cleanup.ts";
import { makeCall } from "./client.ts";
import { eventually } from "./member.ts";
import { randomOf } from "./random.ts";

/** On both sides of the size past which a value is a file and not a row. */
const BODY_BYTES = [20, 20, 3000, 100_000];

export class Load {
  /** The mean, between the steady calls to one function. */
  pauseMs;
  #world;
  #agent = new Agent({ keepAlive: true, timeout: 2000 });
  #inFlight = new Set();
  #lanes = [];
  #isSteady = false;

  constructor(world) {
    this.#world = world;
    atEnd(() => this.stop().then(() => this.#agent.destroy()));
  }

  /**
   * Returns the call as the history has it, when it has `ended`, and when it has `arrived` at the witness or ended.
   * With `heldUntil` the witness keeps it waiting. While the server is away there is no call.
   */
  send(target, { operation = "call", bodyBytes = 0, body, heldUntil, leavesWhenHeld, ...wishes } = {}) {
    const { gateway, history, witness } = this.#world;
    if (!gateway.address) return {};
    const { name, project, environment, isMetered, isStatic } = target;
    const id = `c${history.calls.length}-`;
    const call = {
      id,
      function: name,
      project,
      environment,
      isMetered,
      isStatic,
      operation,
      bodyBytes,
      ...wishes,
    };
    history.calls.push(call);
    const held = heldUntil && witness.hold(id, heldUntil);
    const ended = makeCall(gateway.address.url + target.pathOf(call), call, {
      method: isStatic ? "GET" : "POST",
      body: body ?? "".padEnd(bodyBytes, id),
      agent: this.#agent,
      leaving: leavesWhenHeld ? held : undefined,
    });
    this.#inFlight.add(ended);
    void ended.then(() => this.#inFlight.delete(ended));
    return { call, ended, arrived: Promise.race([held ?? ended, ended]) };
  }

  /** Resolves once each function has a call waiting at the witness, or has refused it. */
  async holdOnEach(heldUntil, wishes) {
    const sent = this.#world.targets.map((it) => this.send(it, { heldUntil, ...wishes }));
    await Promise.all(sent.map((it) => it.arrived));
    return { ended: Promise.all(sent.map((it) => it.ended)) };
  }

  begin(seed, pauseMs) {
    this.pauseMs = pauseMs;
    this.#isSteady = true;
    this.#lanes = this.#world.targets.map(async (target, lane) => {
      const random = randomOf(seed, "lane", lane);
      while (this.#isSteady) {
        const operation = random.pick(target.operations);
        const bodyBytes = operation === "call" ? 0 : random.pick(BODY_BYTES);
        await this.send(target, { operation, bodyBytes }).ended;
        await sleep(random.below(2 * pauseMs));
      }
    });
  }

  async stop() {
    this.#isSteady = false;
    await Promise.all(this.#lanes);
    await Promise.all(this.#inFlight);
  }

  /** Resolves with the first answer that is good. */
  succeed(target, wishes) {
    return eventually(async () => {
      const call = await this.send(target, wishes).ended;
      if (call?.status !== 200 || !call.answer)
        throw new Error(`${target.name} does not answer: ${JSON.stringify(call)}`);
      return call.answer;
    });
  }
}
