import { beforeAll, expect, test } from "vitest";
import { get } from "../support/http.ts";
import { project, serve } from "../support/loams.ts";
import { READER, setSecret } from "../support/secrets.ts";

let server;

beforeAll(async () => {
  server = await serve({ args: ["--allow-unsandboxed"] });
});

test("a function reads the secrets that it declares, and no others", async () => {
  await setSecret(server, "reads", "MINE", "my-own-value");
  await setSecret(server, "reads", "OTHER", "not-my-value");
  const { app } = await server.deploy(project("reads", { app: { source: READER, secrets: ["MINE"] } }));
  expect((await get(`${app}/get/MINE`)).json).toBe("my-own-value");
  expect((await get(`${app}/get/OTHER`)).json).toEqual({ code: "FORBIDDEN" });
});
