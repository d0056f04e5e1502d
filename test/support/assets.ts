/** A Worker's assets, built and put on a static runner in this process. */
import { buildAssets } from "../../builder/workers/assets.ts";
import { unpackArtifact } from "../../model/artifact.ts";
import { pairsOf } from "../../model/headers.ts";
import { MIB } from "../../model/limits.ts";
import { StaticRunner } from "../../runners/static/static.ts";
import { atEnd } from "./cleanup.ts";

const REVISION = { id: "r1", org: "acme" };

export function assetsIn(folder, config = {}, options = {}) {
  const defaults = { shownAs: "public", hasWorker: true, compatibilityDate: "2026-12-01", flags: [] };
  return buildAssets({ folder, config, ...defaults, ...options });
}

/** Gives the way to ask it. An answer is the site's own, and `isTaken` says if the gateway would send it there. */
export async function servedAssets(bytes) {
  const runner = new StaticRunner({
    cacheBytes: MIB,
    logger: console,
    async *readArtifact(_artifact, { start, length }) {
      yield bytes.subarray(start, start + length);
    },
  });
  atEnd(() => runner.close());
  await runner.deploy(REVISION, unpackArtifact(bytes));

  return async (target, { method = "GET", headers = {}, trigger = "http" } = {}) => {
    const request = { method, target, headers: Object.entries(headers).flat(), body: null };
    const answer = { isTaken: await runner.takes(REVISION, request) };
    const chunks = [];
    const context = { revisionId: REVISION.id, trigger: { type: trigger }, deadline: Date.now() + 30_000 };
    await runner.invoke(context, request, {
      head: (status, _text, lines) =>
        Object.assign(answer, { status, lines: pairsOf(lines), headers: Object.fromEntries(pairsOf(lines)) }),
      data: (chunk) => chunks.push(chunk),
      end: () => Object.assign(answer, { text: Buffer.concat(chunks).toString() }),
      fail: (error) => Object.assign(answer, { error }),
    }).settled;
    return answer;
  };
}
