/** The rows of the table that cost little, on one server. `npm run test:limits` has them all. */
import { describe } from "vitest";
import { artifacts } from "./areas/artifacts.ts";
import { control, crowdedBodies } from "./areas/control.ts";
import { events } from "./areas/events.ts";
import { gateway } from "./areas/gateway.ts";
import { stores } from "./areas/stores.ts";
import { typed } from "./areas/typed.ts";
import { lacksCap } from "./cap.ts";
import { rigged } from "./rig.ts";

const AREAS = {
  uploads: artifacts,
  "the control API": control,
  "crowded bodies": crowdedBodies,
  "the gateway": gateway,
  "state and stores": stores,
  events,
  "typed calls": typed,
};

describe.skipIf(lacksCap())("under a memory cap", () => {
  const rig = rigged({ isSlice: true });
  for (const [name, area] of Object.entries(AREAS)) describe(name, () => area(rig));
});
