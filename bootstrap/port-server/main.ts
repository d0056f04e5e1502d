/** Serves a `fetch` function on `$PORT`. Its one argument is the function's bundle. */
import { resolve } from "node:path";
import { isMainThread } from "node:worker_threads";
import { serve } from "./serve.ts";
import { watchMainThread } from "./watchdog.ts";

// The watchdog's thread runs this file too.
if (isMainThread) await serve(resolve(process.argv[2] ?? ""));
else watchMainThread();
