/** `npm run test:limits`. Each area has a server of its own, and `-- -t "^AREA"` picks one. */
import { describe } from "vitest";
import { WITH_HOST } from "../support/components.ts";
import { artifacts, largeBuilds } from "./areas/artifacts.ts";
import { builds } from "./areas/builds.ts";
import { components } from "./areas/components.ts";
import { control, crowdedBodies, secrets } from "./areas/control.ts";
import { dapr } from "./areas/dapr.ts";
import { data } from "./areas/data.ts";
import { durable } from "./areas/durable.ts";
import { events } from "./areas/events.ts";
import { descriptors, gateway } from "./areas/gateway.ts";
import { lambda } from "./areas/lambda.ts";
import { manifests } from "./areas/manifests.ts";
import { largestObject, stores } from "./areas/stores.ts";
import { typed, typedProjects } from "./areas/typed.ts";
import { waits } from "./areas/waits.ts";
import { workers } from "./areas/workers.ts";
import { lacksCap } from "./cap.ts";
import { rigged } from "./rig.ts";

const AREAS = [
  ["manifests", manifests],
  ["Workers", workers],
  ["uploads", artifacts],
  ["large builds", largeBuilds],
  ["the control API", control],
  ["crowded bodies", crowdedBodies],
  ["secrets", secrets],
  // The chart adds 2 GiB for two builds.
  ["builds on the server", builds, { instancesMb: 512 + 2048 }],
  ["the gateway", gateway],
  ["descriptors", descriptors, { descriptors: 1000 }],
  ["state and stores", stores],
  ["the largest object", largestObject],
  ["events", events],
  ["durable functions", durable],
  ["the Dapr API", dapr],
  ["typed calls", typed],
  ["typed projects", typedProjects],
  ["typed data", data],
  ["Lambda", lambda, { env: { LOAMS_LAMBDA: "local", LOAMS_ALLOW_UNSANDBOXED: "true" } }],
  ["Wasm components", components, { env: WITH_HOST, instancesMb: 512 + 2048 }],
  ["waits", waits],
];

const isSkipped = lacksCap();
for (const [name, area, options] of AREAS) describe.skipIf(isSkipped)(name, () => area(rigged(options)));
