/** Which `http-port` apps Lambda can hold, and what to tell the authors of the others. */
import { posix } from "node:path";
import { type App, TREE_FILE } from "../../model/app.ts";
import type { Artifact } from "../../model/artifact.ts";
import { LAMBDA_LIMITS, type NodeStart, TREE_FOLDER } from "../../model/lambda-protocol.ts";
import { MIB } from "../../model/limits.ts";
import { readTree } from "../../model/tree.ts";
import { RunnerError } from "../runner.ts";
import { type Architecture, ELF_HEAD_BYTES, runsOn } from "./elf.ts";

const ELSEWHERE = "or run it on the supervisor or Knative";
const MOST_NAMED = 3;
const PLACE = new RegExp(`/${TREE_FOLDER}/([^\\n]{1,1024}?):(\\d+(?::\\d+)?)`, "g");

export interface NodeApp {
  start: NodeStart;
  tree: Uint8Array;
}

export function nodeAppIn({ index, files }: Artifact): NodeApp | undefined {
  const [start, tree] = [index.app?.start, files.get(TREE_FILE)];
  return start && "entry" in start && tree ? { start, tree } : undefined;
}

/** Completes "the lambda runner …". */
export function unfitnessOf({ protocol, start }: App): string | undefined {
  if (!start) return "can't run an image; give the app a Node `entry`, or run it on Knative";
  if ("command" in start)
    return `has only Node, and runs no \`command\`; give the app an \`entry\`, ${ELSEWHERE}`;
  if (protocol === "h2c") return `calls an app only over HTTP/1.1; remove protocol = "h2c", ${ELSEWHERE}`;
  return undefined;
}

/**
 * Rejects if the files pass `roomBytes`. An addon for another machine is only warned of, since it may
 * never be loaded; and not even that if its package has one that fits, as many carry one for each machine.
 */
export async function examine(
  { tree }: NodeApp,
  roomBytes: number,
  architecture: Architecture,
): Promise<string | undefined> {
  const foreign = new Map<string, string>();
  const served = new Set<string>();
  let bytes = 0;
  for await (const entry of readTree(tree)) {
    if (entry.type === "link") bytes += Buffer.byteLength(entry.target);
    if (entry.type !== "file") continue;
    bytes += entry.size;
    if (bytes > roomBytes) break;
    if (!entry.path.endsWith(".node")) continue;
    if (runsOn(await headOf(entry.content), architecture)) served.add(packageOf(entry.path));
    else foreign.set(packageOf(entry.path), entry.path);
  }
  if (bytes > roomBytes) {
    const room = `${Math.floor(roomBytes / MIB)} MB that Node and the bootstrap leave of Lambda's ${LAMBDA_LIMITS.unzippedBytes / MIB} MB`;
    const message = `its files come to more than the ${room}; list what it can do without in .loamsignore, ${ELSEWHERE}`;
    throw new RunnerError("Unsupported", message, { started: false });
  }
  const paths = [...foreign].flatMap(([name, path]) => (served.has(name) ? [] : path));
  if (paths.length === 0) return undefined;
  const named = [...paths.slice(0, MOST_NAMED), ...(paths.length > MOST_NAMED ? ["more"] : [])].join(", ");
  const install = `npm install --os=linux --libc=glibc --cpu=${architecture === "arm64" ? "arm64" : "x64"}`;
  return `Lambda is Linux on ${architecture}, and can't load the native code in ${named}. If the app needs it, install with \`${install}\`, or on such a machine`;
}

async function headOf(content: AsyncIterable<Uint8Array>): Promise<Buffer> {
  let head = Buffer.alloc(0);
  for await (const chunk of content) if (head.length < ELF_HEAD_BYTES) head = Buffer.concat([head, chunk]);
  return head;
}

/** Packages such as `sharp-linux-x64` and `sharp-darwin-arm64` count as one. */
function packageOf(path: string): string {
  const name = /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? "";
  return name.replace(/\b(?:linux|darwin|win32).*/, "");
}

/** The topmost place in the app's own files, or else in a dependency, as a path from its folder. */
export function originIn(stack: string, { cwd }: NodeStart): string | undefined {
  const places = [...stack.matchAll(PLACE)].map(
    ([, path, position]) => `${posix.relative(`/${cwd}`, `/${path}`)}:${position}`,
  );
  return places.find((place) => !place.includes("node_modules/")) ?? places[0];
}
