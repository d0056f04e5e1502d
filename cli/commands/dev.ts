import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { manifestDocument } from "../../builder/project.ts";
import type { Activation } from "../../model/api.ts";
import { LoamsError, messageOf } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";
import type { Snapshot } from "../../model/snapshot.ts";
import { STATIC_RUNNER } from "../../model/static-manifest.ts";
import { unpulledEdits } from "../../model/workspace.ts";
import type { Config } from "../../server/config.ts";
import type { DevHooks } from "../../server/dev.ts";
import type { Server } from "../../server/server.ts";
import { startServer } from "../../server/start.ts";
import { type Attempt, buildsOf } from "../builds.ts";
import { DEV_FOLDER } from "../credentials.ts";
import { configOf, type ServerFlags } from "../settings.ts";
import { stopRequests } from "../signals.ts";
import { figure, hanging, print, progress } from "../terminal.ts";
import { COMPILING, hasComponent } from "../upload.ts";
import { unpulledIn } from "../workspace/handover.ts";
import { forgetNotes } from "../workspace/notes.ts";

const LOCAL_RUNNERS = ["supervisor", "process"];

const REPORTS: Pick<DevHooks, "onOutcome" | "onLog"> = {
  onOutcome({ revision, burst, request, status, error, startedAt, endedAt, usage }) {
    const cpu = usage
      ? `, ${usage.cpuEstimated ? "about " : ""}${figure(usage.cpuUsec / 1000, 1)} ms CPU`
      : "";
    const fuel = usage?.fuel === undefined ? "" : `, ${figure(usage.fuel)} fuel`;
    const call = `${revision.function}  ${request.method} ${request.target.split("?")[0]}`;
    const where = burst ? `, burst to ${revision.runner} (${burst})` : "";
    print(
      `${call}  ${error ?? status ?? "cancelled"}  ${figure(endedAt - startedAt)} ms wall${cpu}${fuel}${where}`,
    );
  },
  onLog: (revision, { level, message }) => print(`${revision.function}  ${level}: ${hanging(message)}`),
};

const say = (fields: object, message: string): void =>
  progress("err" in fields ? `${message}: ${messageOf(fields.err)}` : message);
const logger: Logger = { info() {}, warn: say, error: say };

/** Whatever the environment or a file says, code that is being written never joins a cluster or touches its data. */
const ON_THIS_MACHINE = {
  knative: undefined,
  role: undefined,
  database: undefined,
  objects: undefined,
  redis: undefined,
};

export async function dev(folder = ".", flags: ServerFlags): Promise<void> {
  manifestDocument(folder);
  const data = join(folder, DEV_FOLDER);
  const meter_socket = join(configOf(flags, { data }).data, "meter.sock");
  const brief = { shutdown_seconds: 3, keep_deployments: 2, artifact_grace_seconds: 10 };
  const config = configOf(flags, { data, meter_socket, allow_unsandboxed: true, ...brief });
  const { stopped, impatience } = stopRequests();
  const ending = new AbortController();
  const builds = buildsOf(folder, ending.signal);
  const firstBuild = Promise.withResolvers<void>();
  // The bundler is another process, so it works while the server starts.
  const first = builds.next();
  try {
    const hooks = { ...REPORTS, firstBuild: firstBuild.promise };
    const server = await startServer({ ...config, ...ON_THIS_MACHINE }, logger, hooks);
    if (config.data === resolve(data)) writeFileSync(join(data, ".gitignore"), "*\n");
    const serve = serving(server, config);
    const { value } = await first;
    if (value) await serve(value);
    firstBuild.resolve();
    await server.announce();
    print(`Console:  ${await server.consoleLink()}\n`);
    void stopped.then(() => ending.abort());
    for await (const attempt of builds) await serve(attempt);
    await server.close(impatience);
  } finally {
    await builds.return();
  }
}

/** Returns the way to serve a build, which says something only when the result is new. */
function serving(server: Server, config: Config): (attempt: Attempt) => Promise<void> {
  const last = { outcome: "", urls: "", project: "", notice: "", heldBack: "" };
  const complain = (failure: string): void =>
    progress(
      `${server.redact(last.project, failure)}\n${last.urls ? "Still serving the last good build." : "Waiting for a change."}`,
    );

  return async (attempt) => {
    const outcome =
      "failure" in attempt
        ? attempt.failure
        : JSON.stringify([attempt.build.snapshot, [...attempt.secrets.values], attempt.sources]);
    if (outcome === last.outcome) return;
    last.outcome = outcome;
    if ("failure" in attempt) return complain(attempt.failure);
    const { root, build, secrets, startedAt, sources, notice = "" } = attempt;
    try {
      last.project = build.snapshot.project;
      server.lendSecrets(last.project, secrets.values);
      const workspace = await server.workspaceOf(last.project);
      const unpulled = await unpulledIn(root, workspace);
      if (unpulled.length > 0) {
        if (last.heldBack !== outcome)
          progress(`${unpulledEdits(unpulled)}\nStill serving the last deployment at ${server.url}.`);
        // After a pull, even the same build is to be served.
        Object.assign(last, { outcome: "", heldBack: outcome });
        return;
      }
      if (notice !== last.notice && notice) progress(notice);
      Object.assign(last, { notice, heldBack: "" });
      if (secrets.missing.length > 0)
        progress(
          `${secrets.file} has no value for ${secrets.missing.join(", ")}; add a line NAME=value for each`,
        );
      if (build.log) progress(server.redact(last.project, build.log));
      keepOnThisMachine(build.snapshot, config);
      if (hasComponent(build.snapshot)) progress(COMPILING);
      const activation = await server.deploy(build, { sources, workspace_revision: workspace.revision });
      forgetNotes(root, workspace);
      for (const warning of activation.warnings) progress(`warning: ${warning}`);
      const urls = describe(activation, server.url);
      print(urls === last.urls ? `Rebuilt in ${figure(performance.now() - startedAt)} ms` : urls);
      last.urls = urls;
    } catch (error) {
      // An edit may have come in since the check.
      if (error instanceof LoamsError && error.code === "CONFLICT") last.outcome = "";
      complain(messageOf(error));
    }
  };
}

function keepOnThisMachine({ functions }: Snapshot, config: Config): void {
  const runners = [
    ...LOCAL_RUNNERS,
    ...(config.lambda === "local" ? ["lambda"] : []),
    ...Object.keys(config.runners),
  ];
  for (const { contract, environments } of functions) {
    const { development } = environments;
    if (!runners.includes(development.runner))
      development.runner = contract === "static" ? STATIC_RUNNER : "supervisor";
    const { runner, burst = runner } = development;
    if (burst === runner || !runners.includes(burst)) delete development.burst;
  }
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
