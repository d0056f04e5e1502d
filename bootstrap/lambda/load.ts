import { LIMITS } from "../../model/limits.ts";
import { type Handler, handlerOf } from "../invoke.ts";
import { usedUsec } from "./cpu.ts";

/**
 * The function's handler, or the stack of what kept it from loading. An error that is thrown at the
 * runtime client would come back in a form of Lambda's, and cut short.
 */
export async function load(bundlePath: string): Promise<Handler | string> {
  const { promise: late, reject } = Promise.withResolvers<never>();
  const timer = setTimeout(reject, LIMITS.startWallMs, `still loading after ${LIMITS.startWallMs / 1000} s`);
  try {
    return handlerOf(await Promise.race([import(bundlePath), late]), usedUsec);
  } catch (error) {
    return String(error instanceof Error ? error.stack : error);
  } finally {
    clearTimeout(timer);
  }
}
