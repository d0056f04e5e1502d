/** Builds on the server, and the workspaces that they are made from. */
import { expect } from "vitest";
import { inTurn, list, MIB, text, together } from "../requests.ts";

const MANIFEST = 'project = "built"\n[functions.app]\nentry = "app.ts"';
const SOURCE = 'export default { fetch: () => new Response("") };';
const OWN_BYTES = MANIFEST.length + SOURCE.length;

export function builds(rig) {
  const submit = async (more = [], manifest = MANIFEST, source = SOURCE) => {
    const files = [{ path: "loams.toml", content: manifest }, { path: "app.ts", content: source }, ...more];
    return (await rig.api("POST", "/v1/projects/built/builds", { files })).json.id;
  };
  const ended = async (id) => {
    const read = async () => (await rig.api("GET", `/v1/projects/built/builds/${id}`)).json;
    await expect
      .poll(async () => (await read()).ended_at, { timeout: 150_000, interval: 250 })
      .not.toBeNull();
    const { state, log } = await read();
    if (state !== "succeeded") throw new Error(log);
  };
  const build = async (...sources) => ended(await submit(...sources));
  let edits = 0;
  const edit = (files) =>
    rig.api("PATCH", `/v1/projects/edited${edits++}/workspace`, {
      files: files.map((it) => ({ ...it, replaces: null })),
    });

  const KINDS = [
    ["a build", build, 2, OWN_BYTES],
    ["a workspace", edit, 0, 0],
  ];
  for (const [kind, send, ownFiles, ownBytes] of KINDS) {
    rig.limit(`files of ${kind}`, { under: 1000, over: 50_000, refusal: /^400.*at most 1000/ }, (count) =>
      send(list(count - ownFiles, (i) => ({ path: `${i}.txt`, content: "" }))),
    );
    rig.limit(
      `their bytes in ${kind}`,
      { under: 4 * MIB, over: 8e6, refusal: /^400.*at most 4 MiB/ },
      (bytes) => send([{ path: "a.txt", content: text(bytes - ownBytes) }]),
    );
    rig.limit(`a path in ${kind}`, { under: 255, over: 8e6, refusal: /^400.*at most 255 bytes/ }, (bytes) =>
      send([{ path: `${text(bytes - 4)}.txt`, content: "" }]),
    );
  }

  rig.limit("a build's artifacts together", { under: 120, over: 300, refusal: "128 MiB" }, (megabytes) => {
    // Each function has the megabyte in both of its bundles.
    const entries = list(megabytes / 2, (i) => ({
      path: `f${i}.ts`,
      content: `import it from "./a.txt"; export default { fetch: () => new Response(it + ${i}) };`,
    }));
    const tables = entries.map(({ path }, i) => `[functions.f${i}]\nentry = "${path}"`);
    return build([...entries, { path: "a.txt", content: text(MIB) }], [MANIFEST, ...tables].join("\n"));
  });

  rig.limit("a build's memory", { under: 10, over: 5000, refusal: /memory/i }, (megabytes) => {
    const source = `import { typed } from "loams-functions/sdk"; import * as z from "zod";
      const held = Array.from({ length: ${megabytes} }, () => new Uint8Array(1 << 20).fill(1));
      export default typed({ input: z.object({}) }, () => held.length);`;
    return build([], `${MANIFEST}\ncontract = "typed"`, source);
  });

  rig.limit(
    "unfinished builds of an org",
    { under: 16, over: 200, refusal: /^429.*16 builds/ },
    async (count) => {
      const ids = [];
      await together(count, async () => ids.push(await submit()));
      // After a refusal they are left to the server's stop, so that their work is not taken for its cost.
      await inTurn(ids.length, (i) => ended(ids[i]));
    },
  );
}
