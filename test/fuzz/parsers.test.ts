/** One file, since each costs a start of its own. `npm run fuzz` runs it for far longer. */
import { describe } from "vitest";
import { artifacts } from "./artifacts.ts";
import { lambdaFrames } from "./lambda-frames.ts";
import { manifests } from "./manifests.ts";
import { meterFrames } from "./meter-frames.ts";
import { routes } from "./routes.ts";

describe("meter frames", meterFrames);
describe("Lambda's frames", lambdaFrames);
describe("routes", routes);
describe("artifacts", artifacts);
describe("manifests", manifests);
