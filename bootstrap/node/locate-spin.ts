/**
 * Loads a bundle that is known to spin, and prints where it is after a while.
 * workerd can't be asked: a spinning isolate blocks its inspector too.
 */
import { writeSync } from "node:fs";
import { Session } from "node:inspector";
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread, Worker } from "node:worker_threads";

const HEAD_START_MS = 700;

if (isMainThread) {
  new Worker(new URL(import.meta.url)).once(
    "online",
    () => import(new URL(process.argv[2] ?? "", import.meta.url).href),
  );
} else {
  await sleep(HEAD_START_MS);
  const session = new Session();
  const urls = new Map<string, string>();
  session.connectToMainThread();
  session.on("Debugger.scriptParsed", ({ params }) => urls.set(params.scriptId, params.url));
  session.on("Debugger.paused", ({ params }) => {
    const frames = params.callFrames.map(
      ({ functionName, location: { scriptId, lineNumber, columnNumber = 0 } }) => {
        const place = `${urls.get(scriptId)}:${lineNumber + 1}:${columnNumber + 1}`;
        return `    at ${functionName ? `${functionName} (${place})` : place}\n`;
      },
    );
    writeSync(1, `${frames.join("")}\n`);
  });
  session.post("Debugger.enable");
  session.post("Debugger.pause");
  // A worker that only waits for the inspector would exit. The node stops this program.
  setInterval(() => {}, HEAD_START_MS);
}
