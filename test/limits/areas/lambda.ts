/** On the local Lambda, whose environments are processes within the server's cap. */
import { beforeAll, expect } from "vitest";
import { get, open } from "../../support/http.ts";
import { project } from "../../support/loams.ts";
import { GIB, MIB, ok, padded } from "../requests.ts";

const SIZED = `export default { fetch(request) {
  let left = Number(new URL(request.url).pathname.slice(1));
  return new Response(new ReadableStream({ pull(to) {
    to.enqueue(new Uint8Array(Math.min(left, 65536)));
    if ((left -= 65536) <= 0) to.close();
  } }));
} };`;

export function lambda(rig) {
  let urls;
  beforeAll(async () => {
    urls = await rig.server.deploy(
      project("far", { app: { runner: "lambda" }, sized: { runner: "lambda", source: SIZED } }),
    );
  });

  rig.limit("a request", { under: 4.5e6, over: GIB, refusal: /^413/ }, async (bytes) => {
    expect((await padded(`${urls.app}/count`, "", bytes)).text).toBe(String(bytes));
  });

  rig.limit(
    "a streamed response",
    { under: 199.9e6, over: 100 * GIB, refusal: "aborted", cpuSeconds: 30 },
    async (bytes) => {
      const { outgoing, head } = open(`${urls.sized}/${bytes}`);
      outgoing.end();
      expect(await (await head).reduce((sum, chunk) => sum + chunk.length, 0)).toBe(bytes);
    },
  );

  rig.limit(
    "wall_ms",
    { under: 900_000, over: 86_400_000, refusal: "lower limits.wall_ms to 900000" },
    async (wall_ms) => {
      await ok(
        get(
          `${(await rig.deploy(project("slow", { app: { runner: "lambda", limits: { wall_ms } } }))).url}/hello`,
        ),
      );
    },
  );

  rig.cut(
    "a call's log, in lines of 8,000 characters",
    { under: 500, over: 1900, most: (4 * MIB) / 8000 },
    async (count) => {
      const { app } = await rig.server.deploy(project(`logs${count}`, { app: { runner: "lambda" } }));
      await ok(get(`${app}/log/${count}?text=x&repeat=8000`));
      const lines = async () =>
        (await rig.server.logs(`logs${count}`)).filter((it) => it.message.length > 8000).length;
      await expect.poll(lines).toBeGreaterThanOrEqual(500);
      return lines();
    },
  );
}
