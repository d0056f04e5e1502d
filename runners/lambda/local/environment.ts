import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { setImmediate as nextTurnOfLoop } from "node:timers/promises";
import { SHARED_PORTS_ENV } from "../../../model/lambda-protocol.ts";
import { MIB } from "../../../model/limits.ts";
import type { Exit, Sandbox } from "../../../sandbox/sandbox.ts";
import type { Sandboxes } from "../../../sandbox/sandboxes.ts";
import { ARN, type FunctionVersion } from "./functions.ts";
import { portOf, type Runtime, serveRuntimeApi } from "./runtime-api.ts";
import type { Turn } from "./turn.ts";

const INIT_MS = 10_000;
const MEMORY_POLL_MS = 50;
/** No org can have this name, so no tenant's cgroup counts what is reported as Lambda's. */
const CGROUP_OWNER = "_lambda";

/** One execution environment: a version's `bootstrap`, which takes one call at a time and is frozen between them. */
export class Environment implements Runtime {
  readonly version: FunctionVersion;
  /** Resolves when its processes are gone. */
  readonly gone: Promise<void>;
  turn: Turn | undefined;
  idleSince = 0;
  isStopping = false;
  #sandbox: Sandbox | undefined;
  #waiting: ServerResponse | undefined;
  #timeout: NodeJS.Timeout | undefined;
  #memoryPoll: NodeJS.Timeout | undefined;
  #passed: "timeout" | "memory" | undefined;
  #isCold = true;
  #mostBytes = 0;

  constructor(
    version: FunctionVersion,
    sandboxes: Pick<Sandboxes, "start">,
    accountEnv: Record<string, string> = {},
  ) {
    this.version = version;
    this.gone = this.#live(sandboxes, accountEnv).then(
      (exit) => this.#ended(exit),
      () => this.#ended({ how: "no process", outOfMemory: false }),
    );
  }

  take(turn: Turn): void {
    this.turn = turn;
    this.#limitTo(INIT_MS + this.#timeoutMs);
    this.#memoryPoll = setInterval(() => this.#watchMemory(), MEMORY_POLL_MS);
    this.#sandbox?.thaw();
    if (this.#waiting) this.#deliver(turn, this.#waiting);
  }

  async next(response: ServerResponse): Promise<void> {
    const { turn } = this;
    if (turn && turn.deliveredAt === undefined) return this.#deliver(turn, response);
    this.#waiting = response;
    this.#sandbox?.freeze();
    // What it printed before it asked is in another pipe, which may not have been read yet.
    await nextTurnOfLoop();
    if (!this.isStopping) this.#finish();
  }

  stop(): void {
    this.isStopping = true;
    this.#sandbox?.kill();
  }

  get #timeoutMs(): number {
    return this.version.settings.Timeout * 1000;
  }

  async #live(sandboxes: Pick<Sandboxes, "start">, accountEnv: Record<string, string>): Promise<Exit> {
    const { name, version, settings, code, layer } = this.version;
    const api = await serveRuntimeApi(this);
    const own = join(code.folder, "bootstrap");
    const env: Record<string, string> = {
      PATH: "/usr/local/bin:/usr/bin:/bin",
      TZ: ":UTC",
      _HANDLER: settings.Handler,
      LAMBDA_TASK_ROOT: code.folder,
      AWS_LAMBDA_RUNTIME_API: `127.0.0.1:${portOf(api)}`,
      AWS_LAMBDA_FUNCTION_NAME: name,
      AWS_LAMBDA_FUNCTION_VERSION: version,
      AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(settings.MemorySize),
      AWS_LAMBDA_LOG_GROUP_NAME: "local",
      AWS_LAMBDA_LOG_STREAM_NAME: "local",
      AWS_REGION: "local",
      AWS_EC2_METADATA_DISABLED: "true",
      [SHARED_PORTS_ENV]: "true",
      ...accountEnv,
    };
    try {
      const sandbox = await sandboxes.start({
        isolation: "none",
        org: CGROUP_OWNER,
        args: [],
        env,
        codeFolder: code.folder,
        program: layer && !existsSync(own) ? join(layer.folder, "bootstrap") : own,
        memoryBytes: settings.MemorySize * MIB,
        async prepare(working) {
          env.TMPDIR = join(working, "tmp");
          await mkdir(env.TMPDIR);
        },
      });
      this.#sandbox = sandbox;
      for (const stream of [sandbox.stdout, sandbox.stderr])
        stream.on("data", (text: Buffer) => this.turn?.log(text)).on("error", () => {});
      if (this.isStopping) sandbox.kill();
      return await sandbox.exited.finally(() => sandbox.release());
    } finally {
      api.close().closeAllConnections();
    }
  }

  #deliver(turn: Turn, response: ServerResponse): void {
    const { name, version } = this.version;
    this.#waiting = undefined;
    this.#limitTo(this.#timeoutMs);
    turn.deliveredAt = performance.now();
    turn.log(`START RequestId: ${turn.requestId} Version: ${version}\n`);
    response.writeHead(200, {
      "content-type": "application/json",
      "lambda-runtime-aws-request-id": turn.requestId,
      "lambda-runtime-deadline-ms": Date.now() + this.#timeoutMs,
      "lambda-runtime-invoked-function-arn": `${ARN}:function:${name}:${version}`,
    });
    response.end(turn.payload);
  }

  #limitTo(ms: number): void {
    clearTimeout(this.#timeout);
    this.#timeout = setTimeout(() => this.#stopFor("timeout"), ms);
  }

  #watchMemory(): void {
    this.#mostBytes = Math.max(this.#mostBytes, this.#sandbox?.gauge.memoryBytes() ?? 0);
    if (this.#mostBytes > this.version.settings.MemorySize * MIB) this.#stopFor("memory");
  }

  #stopFor(limit: "timeout" | "memory"): void {
    this.#passed ??= limit;
    this.stop();
  }

  #ended({ how, outOfMemory }: Exit): void {
    this.isStopping = true;
    if (!this.turn) return;
    if (this.#passed === "timeout") {
      const errorMessage = `Task timed out after ${this.version.settings.Timeout.toFixed(2)} seconds`;
      this.turn.fail({ errorType: "Sandbox.Timedout", errorMessage });
      this.#finish("Status: timeout");
    } else {
      const errorType =
        outOfMemory || this.#passed === "memory" ? "Runtime.OutOfMemory" : "Runtime.ExitError";
      this.turn.fail({ errorType, errorMessage: `Runtime exited with ${how}` });
      this.#finish(`Status: error\tError Type: ${errorType}`);
    }
  }

  #finish(status?: string): void {
    const { turn } = this;
    clearTimeout(this.#timeout);
    clearInterval(this.#memoryPoll);
    this.turn = undefined;
    this.idleSince = performance.now();
    const memoryMb = this.version.settings.MemorySize;
    turn?.finish({ isCold: this.#isCold, memoryMb, usedBytes: this.#mostBytes, status });
    this.#isCold = false;
  }
}
