import * as fc from "fast-check";
import { afterAll } from "vitest";
import { cleanUp } from "./cleanup.ts";

fc.configureGlobal({ seed: 20_261_225, numRuns: 200 });
afterAll(cleanUp);
