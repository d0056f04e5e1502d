import { join } from "node:path";
import { expect, test } from "vitest";
import { Connections } from "../../runners/wire/connections.ts";
import { Exchange } from "../../runners/wire/exchange.ts";
import { scratch } from "../support/cleanup.ts";

test("the failure to reach an instance that has died may at once lead to another request to it", async () => {
  const connections = new Connections({ path: join(scratch(), "gone.sock") });
  const request = { method: "GET", target: "/", headers: [], body: null };
  const send = (onOver) => new Exchange({}, { onOver }).send(connections, request);
  // Were this to go wrong, undici would throw where nobody can catch it, which fails the run of this file.
  const breakage = await new Promise((resolve) => send(() => send(resolve)));
  expect(breakage.code).toBe("ENOENT");
  connections.close();
});
