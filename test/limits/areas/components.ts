import { appendFileSync, statSync, truncateSync } from "node:fs";
import { stringify } from "smol-toml";
import { scratch } from "../../support/cleanup.ts";
import { tiny } from "../../support/components.ts";
import { get } from "../../support/http.ts";
import { GIB, MIB } from "../requests.ts";

export function components(rig) {
  /** These give no response, so a call that gets as far as that has done all that it was to. */
  async function run(entry) {
    const { url } = await rig.deploy(
      scratch({ "loams.toml": stringify({ project: "wasm", functions: { app: { entry } } }) }),
    );
    const { message } = (await get(url)).json.error;
    if (!message.includes("without a response")) throw new Error(message);
  }
  const instances = (count, module) =>
    `(core module $more ${module}) ${"(core instance (instantiate $more))".repeat(count)}`;

  rig.limit(
    "a component's bytes",
    { under: 255 * MIB, over: 20 * GIB, refusal: "limit of 256 MiB" },
    async (bytes) => {
      const entry = await tiny();
      // A custom section of zeros, with its length in five bytes.
      const length = Math.min(bytes, GIB);
      appendFileSync(
        entry,
        Buffer.of(0, ...[0, 7, 14, 21].map((bits) => ((length >> bits) & 127) | 128), length >> 28),
      );
      truncateSync(entry, statSync(entry).size + bytes);
      await run(entry);
    },
  );

  for (const [name, module] of [
    ["memories", "(memory 1)"],
    ["tables", "(table 1 funcref)"],
  ])
    rig.limit(`its ${name}`, { under: 256, over: 900, refusal: "256" }, async (count) =>
      run(await tiny({ imports: instances(count, module) })),
    );

  rig.limit("a table that grows", { under: 100_000, over: 1e9, refusal: "unreachable" }, async (elements) => {
    const handle = `(if (i32.lt_s (table.grow (ref.null func) (i32.const ${elements})) (i32.const 0)) (then unreachable))`;
    await run(await tiny({ module: "(table 0 funcref)", handle }));
  });
}
