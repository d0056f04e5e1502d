import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Build, buildProject } from "../../builder/build.ts";
import { loadProject, manifestDocument } from "../../builder/project.ts";
import type { Activation } from "../../model/api.ts";
import { messageOf } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";
import { STATIC_RUNNER } from "../../model/static-manifest.ts";
import { type DevHooks, type Server, startServer } from "../../server/server.ts";
import { Client } from "../client.ts";
import { DEV_FOLDER, operatorToken } from "../credentials.ts";
import { devSecrets } from "../dev-secrets.ts";
import { configOf, type ServerFlags } from "../settings.ts";
import { stopRequests } from "../signals.ts";
import { figure, hanging, print, progress } from "../terminal.ts";
import { upload } from "../upload.ts";
import { Watcher } from "../watcher.ts";

const LOCAL_RUNNERS = ["supervisor", "process"];

const hooks: DevHooks = {
  onOutcome({ revision, burst, request, status, error, startedAt, endedAt, usage }) {
    const cpu = usage
      ? `, ${usage.cpuEstimated ? "about " : ""}${figure(usage.cpuUsec / 1000, 1)} ms CPU`
      : "";
    const call = `${revision.function}  ${request.method} ${request.target.split("?")[0]}`;
    const where = burst ? `, burst to ${revision.runner} (${burst})` : "";
    print(`${call}  ${error ?? status ?? "cancelled"}  ${figure(endedAt - startedAt)} ms wall${cpu}${where}`);
  },
  onLog: (revision, { level, message }) => print(`${revision.function}  ${level}: ${hanging(message)}`),
};

const say = (fields: object, message: string): void =>
  progress("err" in fields ? `${message}: ${messageOf(fields.err)}` : message);
const logger: Logger = { info() {}, warn: say, error: say };

export async function dev(folder = ".", flags: ServerFlags): Promise<void> {
  manifestDocument(folder);
  const data = join(folder, DEV_FOLDER);
  const meter_socket = join(configOf(flags, { data }).data, "meter.sock");
  const brief = { shutdown_seconds: 3, keep_deployments: 2, artifact_grace_seconds: 10 };
  const config = configOf(flags, { data, meter_socket, allow_unsandboxed: true, ...brief });
  const { stopped, impatience } = stopRequests();
  const server = await startServer({ ...config, knative: undefined }, logger, hooks);
  if (config.data === resolve(data)) writeFileSync(join(data, ".gitignore"), "*\n");

  const client = new Client({}, { url: server.adminUrl, token: operatorToken(config.data) });
  const runners = [
    ...LOCAL_RUNNERS,
    ...(config.lambda === "local" ? ["lambda"] : []),
    ...Object.keys(config.runners),
  ];
  const stopRebuilding = await rebuildOnSave(resolve(folder), server, async (build) => {
    for (const { contract, environments } of build.snapshot.functions) {
      const { development } = environments;
      if (!runners.includes(development.runner))
        development.runner = contract === "static" ? STATIC_RUNNER : "supervisor";
      const { runner, burst = runner } = development;
      if (burst === runner || !runners.includes(burst)) delete development.burst;
    }
    return describe(await upload(client, build, { onStep() {} }), server.url);
  });
  await server.announce();
  await stopped;
  await stopRebuilding();
  await server.close(impatience);
}

/** Resolves after the first build, with the way to stop. It says something only when the result is new. */
async function rebuildOnSave(
  root: string,
  server: Server,
  serve: (build: Build) => Promise<string>,
): Promise<() => Promise<void>> {
  const last = { inputs: new Set<string>(), attempt: "", urls: "", project: "" };

  async function rebuild(): Promise<void> {
    const startedAt = performance.now();
    watcher.cover(last.inputs);
    const result = await Promise.try(() => buildProject({ ...loadProject(root), isDev: true }))
      .then((build) => ({ build, secrets: devSecrets(root, build.snapshot) }))
      .catch(messageOf);
    const attempt =
      typeof result === "string"
        ? result
        : JSON.stringify([result.build.snapshot, [...result.secrets.values]]);
    if (attempt === last.attempt) return;
    last.attempt = attempt;
    try {
      if (typeof result === "string") throw new Error(result);
      const { build, secrets } = result;
      last.inputs = build.inputs;
      last.project = build.snapshot.project;
      watcher.cover(last.inputs);
      server.lendSecrets(last.project, secrets.values);
      if (secrets.missing.length > 0)
        progress(
          `${secrets.file} has no value for ${secrets.missing.join(", ")}; add a line NAME=value for each`,
        );
      if (build.log) progress(server.redact(last.project, build.log));
      const urls = await serve(build);
      print(urls === last.urls ? `Rebuilt in ${figure(performance.now() - startedAt)} ms` : urls);
      last.urls = urls;
    } catch (error) {
      progress(
        `${server.redact(last.project, messageOf(error))}\n${last.urls ? "Still serving the last good build." : "Waiting for a change."}`,
      );
    }
  }

  let queue = Promise.resolve();
  let isQueued = false;
  const enqueue = (): void => {
    if (isQueued) return;
    isQueued = true;
    queue = queue.then(() => {
      isQueued = false;
      return rebuild();
    });
  };
  const watcher = new Watcher(root, enqueue);
  enqueue();
  await queue;
  return async () => {
    isQueued = true;
    await queue;
    watcher.close();
  };
}

function describe({ project, functions, endpoints }: Activation, root: string): string {
  const reachable = functions.filter((fn) => fn.urls.length > 0);
  const lines = reachable.flatMap(({ name, urls }) => urls.map((url) => `  ${name}  ${url}`));
  lines.push(...endpoints.map(({ name, url }) => `  ${name}  ${url}`));
  const url = reachable.length === 1 ? `${root}/` : reachable[0]?.urls[0];
  const typed = functions.find((fn) => fn.typed);
  const first = url ? `curl ${url}` : typed && `loams invoke ${typed.name} --input '{}'`;
  return [`Serving ${project}`, ...lines, ...(first ? ["", `Try it:  ${first}`, ""] : [])].join("\n");
}
