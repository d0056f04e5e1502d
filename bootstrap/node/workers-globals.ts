/** Those of workerd's own globals that Node can have in a few lines, so that code which bursts behaves alike. */
import { emptyCaches as caches } from "./empty-caches.ts";

export function addWorkersGlobals(): void {
  class IdentityTransformStream extends TransformStream<Uint8Array, Uint8Array> {}

  class FixedLengthStream extends TransformStream<Uint8Array, Uint8Array> {
    constructor(length: number | bigint) {
      let left = Number(length);
      super({
        transform(chunk, controller) {
          left -= chunk.byteLength;
          if (left < 0) throw new TypeError("A FixedLengthStream was given more bytes than its length");
          controller.enqueue(chunk);
        },
        flush() {
          if (left > 0) throw new TypeError("A FixedLengthStream was closed short of its length");
        },
      });
    }
  }

  const scheduler = {
    wait: (ms: number, options?: { signal?: AbortSignal }): Promise<void> =>
      process.getBuiltinModule("node:timers/promises").scheduler.wait(ms, options),
  };
  Object.assign(globalThis, {
    self: globalThis,
    caches,
    scheduler,
    IdentityTransformStream,
    FixedLengthStream,
  });

  // Web Crypto takes milliseconds to load, so it waits until something asks for it.
  Object.defineProperty(globalThis, "crypto", {
    configurable: true,
    get() {
      const { webcrypto, timingSafeEqual } = process.getBuiltinModule("node:crypto");
      Reflect.set(webcrypto.subtle, "timingSafeEqual", timingSafeEqual);
      Object.defineProperty(globalThis, "crypto", { value: webcrypto });
      return webcrypto;
    },
  });
}
