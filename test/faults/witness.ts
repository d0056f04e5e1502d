/** The upstream that every call tells of itself before it does anything else. */
import { upstream } from "../support/http.ts";

export async function startWitness() {
  /** By call, when it was heard from. */
  const runs = new Map();
  const events = new Set();
  const holds = new Map();

  const host = await upstream(async (request, response) => {
    const [, what, id] = request.url.split("/");
    if (what === "event") events.add(id);
    else runs.set(id, [...(runs.get(id) ?? []), Date.now()]);
    const hold = what === "ran" ? holds.get(id) : undefined;
    hold?.arrive();
    if ((await hold?.ending) === "reset") request.socket.resetAndDestroy();
    else response.end(JSON.stringify({ id }));
  });

  /** The call gets no answer until `ending` resolves, and none at all if with "reset". Resolves when it has come. */
  function hold(id, ending) {
    const { promise, resolve } = Promise.withResolvers();
    holds.set(id, { arrive: resolve, ending });
    return promise;
  }
  return { host, runs, events, hold };
}
