/** A terminal, npm and the launcher may each pass on the same Ctrl-C. */
const ECHO_MS = 1000;

/** `stopped` resolves at the first request to stop, and `impatience` fires at the second. */
export function stopRequests(): { stopped: Promise<void>; impatience: AbortSignal } {
  const { promise, resolve } = Promise.withResolvers<void>();
  const impatience = new AbortController();
  let firstAt: number | undefined;
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(signal, () => {
      firstAt ??= performance.now();
      if (performance.now() - firstAt > ECHO_MS) impatience.abort();
      resolve();
    });
  }
  return { stopped: promise, impatience: impatience.signal };
}
