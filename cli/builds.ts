import { realpathSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { type Build, buildProject } from "../builder/build.ts";
import { loadProject, type Project } from "../builder/project.ts";
import { IGNORE_FILE } from "../builder/workers/assets/published.ts";
import { messageOf } from "../model/errors.ts";
import { type DevSecrets, devSecrets } from "./dev-secrets.ts";
import { foldersOf, type Sources } from "./watched-folders.ts";
import { Watcher } from "./watcher.ts";
import { type Gathered, gatherSources } from "./workspace/sources.ts";

/** How a line of a build's log names a file. */
const PLACE = /^(\S.*?):\d+:\d+: /gm;

interface Success extends Gathered {
  root: string;
  build: Build;
  secrets: DevSecrets;
  startedAt: number;
}

export type Attempt = Success | { failure: string };

/**
 * Builds a project now, and again after each change, until `signal` fires.
 * The next build begins when it is asked for, and whatever has changed meanwhile is in it.
 */
export async function* buildsOf(folder: string, signal: AbortSignal): AsyncGenerator<Attempt, void> {
  const root = realpathSync(folder);
  let changed = Promise.withResolvers<void>();
  const wake = (): void => changed.resolve();
  using watching = new DisposableStack();
  const watcher = watching.adopt(new Watcher(wake), (it) => it.close());
  signal.addEventListener("abort", wake, { once: true });
  let sources: Sources = { files: new Set(), trees: [], isIncomplete: false };

  async function attempt(readAt: number): Promise<Attempt> {
    const startedAt = performance.now();
    try {
      const project = { ...loadProject(root), isDev: true };
      const build = await buildProject(project);
      sources = { files: build.inputs, trees: treesOf(project, build), isIncomplete: false };
      const secrets = devSecrets(root, build.snapshot, build.homes);
      return { root, build, secrets, startedAt, ...gatherSources(project, build, readAt) };
    } catch (error) {
      const failure = messageOf(error);
      // One of these may lie outside the project, and be new to it.
      const named = [...failure.matchAll(PLACE)].map(([, file = ""]) => resolve(root, file));
      sources = { ...sources, files: new Set([...sources.files, ...named]), isIncomplete: true };
      return { failure };
    }
  }

  while (!signal.aborted) {
    changed = Promise.withResolvers();
    watcher.cover(foldersOf(root, sources));
    const readAt = Date.now();
    const result = await attempt(readAt);
    watcher.cover(foldersOf(root, sources), readAt);
    yield result;
    await changed.promise;
  }
}

/** The folders of apps, of sites and of Workers' assets. */
function treesOf({ root, manifest }: Project, { inputs }: Build): string[] {
  const whole = Object.values(manifest.functions).filter(
    ({ contract }) => contract === "static" || contract === "http-port",
  );
  const ofAssets = [...inputs].filter((path) => basename(path) === IGNORE_FILE).map((path) => dirname(path));
  return [...whole.map(({ dir = "." }) => resolve(root, dir)), ...ofAssets];
}
