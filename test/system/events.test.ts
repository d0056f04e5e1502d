import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { scratch } from "../support/cleanup.ts";
import { get } from "../support/http.ts";
import { run, serve } from "../support/loams.ts";

let server;

beforeAll(async () => {
  server = await serve();
});

test("the events template counts each order once", async () => {
  const folder = join(scratch(), "till");
  await run(["init", folder, "--template", "events"]);
  const { shop } = await server.deploy(folder);
  for (const id of ["a", "b", "a", "c"]) {
    const { status } = await get(`${shop}/orders`, {
      method: "POST",
      body: JSON.stringify({ id, cents: 100 }),
    });
    expect(status).toBe(202);
  }
  await expect.poll(async () => (await get(`${shop}/totals`)).json).toEqual({ orders: 3, cents: 300 });
});
