import { ran, woken } from "./progress.ts";

type Callable = (...args: unknown[]) => unknown;

/** Makes timers points of progress. A proxy keeps the properties that each engine hangs on them. */
export function watchTimers(): void {
  for (const name of ["setTimeout", "setInterval"]) {
    wrap(globalThis, name, (original, [callback, ...rest]) => {
      if (typeof callback !== "function") return original(callback, ...rest);
      const watched = function (this: unknown, ...args: unknown[]): void {
        woken();
        callback.apply(this, args);
        ran();
      };
      return original(watched, ...rest);
    });
  }
  const scheduler: unknown = Reflect.get(globalThis, "scheduler");
  if (scheduler instanceof Object) {
    wrap(scheduler, "wait", (original, args) => Promise.resolve(original(...args)).finally(woken));
  }
}

function wrap(owner: object, name: string, around: (original: Callable, args: unknown[]) => unknown): void {
  const target: Callable = Reflect.get(owner, name);
  const original = target.bind(owner);
  const apply = (_target: Callable, _this: unknown, args: unknown[]): unknown => {
    ran();
    return around(original, args);
  };
  Reflect.set(owner, name, new Proxy(target, { apply }));
}
