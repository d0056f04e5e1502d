import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubernetesListObject } from "@kubernetes/client-node";
import { type Api, ApiError } from "./api.ts";

/** Under the time for which a silent stream is kept. */
const WATCH_SECONDS = "240";
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;

type Listed<Kind> = Pick<KubernetesListObject<object>, "metadata"> & { items: Kind[] };

/**
 * Yields each object as it is now, and again whenever it changes, until the signal fires. However a watch ends
 * (dropped, timed out, or 410 for a version that is gone) the objects are listed anew, so no state is missed.
 */
export async function* watch<Kind>(
  api: Api,
  path: string,
  selector: Record<string, string>,
  signal: AbortSignal,
): AsyncGenerator<Kind> {
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    try {
      const { items, metadata } = await api.get<Listed<Kind>>(path, selector);
      yield* items;
      const from = { resourceVersion: metadata?.resourceVersion ?? "", timeoutSeconds: WATCH_SECONDS };
      const input = await api.stream(path, { ...selector, ...from, watch: "true" }, signal);
      using _closer = { [Symbol.dispose]: () => input.destroy() };
      for await (const line of createInterface({ input }).on("error", () => {})) {
        const { type, object }: { type: string; object: Kind } = JSON.parse(line);
        if (type === "ERROR") break;
        pauseMs = FIRST_PAUSE_MS;
        if (type === "ADDED" || type === "MODIFIED") yield object;
      }
    } catch (error) {
      if (error instanceof ApiError && !error.mayPass && error.status !== 410) throw error;
    }
    await sleep(pauseMs, undefined, { signal });
  }
}
