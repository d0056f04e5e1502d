/** The manifest of a folder that has a Wrangler config and no `loams.toml`. */
import { z } from "zod";
import { sha256 } from "../digest.ts";
import { parseAs } from "../problems.ts";
import { WorkerName } from "./worker.ts";

const FUNCTION = "worker";

/** What a host name's 63 characters leave beside `worker-assets--` and `--dev`. */
const MOST_LENGTH = 43;

const Named = z.object({
  name: WorkerName,
  /** These two are in a config that a build has generated. */
  topLevelName: WorkerName.optional(),
  targetEnvironment: z.string().optional(),
});

/** Each environment that is chosen by name is a project of its own, as it is a Worker of its own on Cloudflare. */
export function impliedManifest(
  document: Record<string, unknown>,
  file: string,
  environment: string | undefined,
): Record<string, unknown> {
  const { name, topLevelName = name, targetEnvironment = environment } = parseAs(Named, document, file);
  return {
    project: projectNameOf([topLevelName, targetEnvironment].filter(Boolean).join("-")),
    functions: { [FUNCTION]: { wrangler: ".", wrangler_env: environment } },
  };
}

export function projectNameOf(worker: string): string {
  const name = (/^[a-z]/i.test(worker) ? worker : `w-${worker}`)
    .toLowerCase()
    .replace(/[-_]{2,}/g, "-")
    .replace(/[-_]$/, "");
  if (name.length <= MOST_LENGTH) return name;
  return `${name.slice(0, MOST_LENGTH - 7).replace(/[-_]$/, "")}-${sha256(worker).slice(0, 6)}`;
}
