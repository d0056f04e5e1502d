/** The older syntax of Workers, in which a script listens for events. */

type Listener = (event: object) => unknown;

interface Context {
  waitUntil(work: unknown): void;
}

/** Takes over `addEventListener`. Returns what makes a handler of the listeners that have been added by then. */
export function catchEvents(): () => object {
  const [onFetch, onScheduled]: [Listener[], Listener[]] = [[], []];
  const listeners = new Map(Object.entries({ fetch: onFetch, scheduled: onScheduled }));
  const original = Reflect.get(globalThis, "addEventListener")?.bind(globalThis);
  Reflect.set(globalThis, "addEventListener", (type: string, listener: Listener, ...rest: unknown[]) =>
    listeners.has(type) ? void listeners.get(type)?.push(listener) : original?.(type, listener, ...rest),
  );

  function fetch(request: Request, _env: unknown, context: Context): unknown {
    const answers: unknown[] = [];
    const event = {
      type: "fetch",
      request,
      respondWith: (answer: unknown) => void answers.push(answer),
      waitUntil: (work: unknown) => context.waitUntil(work),
      passThroughOnException() {},
    };
    for (const listener of onFetch) if (answers.length === 0) listener(event);
    if (answers.length === 0)
      throw new Error("No fetch listener called respondWith(), and there is no origin to ask");
    return answers[0];
  }

  async function scheduled(controller: object): Promise<void> {
    const work: unknown[] = [];
    const event = { ...controller, waitUntil: (more: unknown) => void work.push(more) };
    await Promise.all(onScheduled.map((listener) => listener(event)));
    await Promise.all(work);
  }

  return () => {
    if (onFetch.length + onScheduled.length === 0)
      throw new Error('main has no default export, and no listener for "fetch" or "scheduled"');
    return onScheduled.length > 0 ? { fetch, scheduled } : { fetch };
  };
}
