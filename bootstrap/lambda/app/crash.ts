/** An error that the app does not catch ends it, as it would anywhere; but here only after the answer has left. */
import { log } from "../../console.ts";
import { spoil } from "../spoiled.ts";

let fail: ((error: unknown) => void) | undefined;

process.on("uncaughtException", (error) => {
  if (process.listenerCount("uncaughtException") > 1) return;
  spoil();
  if (fail) fail(error);
  else log("error", "Uncaught", error);
  fail = undefined;
});

/** Rejects with what the app throws meanwhile. */
export function unlessCrashed<Result>(work: () => Promise<Result>): Promise<Result> {
  return new Promise<Result>((resolve, reject) => {
    fail = reject;
    work().then(resolve, reject);
  }).finally(() => {
    fail = undefined;
  });
}
