import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { lineToBootstrap } from "../../runners/resident/line.ts";
import { atEnd, scratch } from "../support/cleanup.ts";

test("a call on a used connection leaves without waiting a turn of the event loop", async () => {
  const path = join(scratch(), "instance.sock");
  const server = createServer((_request, response) => response.end()).listen(path);
  await once(server, "listening");
  const connections = lineToBootstrap(path);
  atEnd(() => server.close());
  atEnd(() => connections.close());
  await connections.probe();
  await setImmediate();

  let sent = 0;
  subscribe("undici:client:sendHeaders", () => sent++);
  const second = connections.probe();
  expect(sent).toBe(1);
  await second;
});
