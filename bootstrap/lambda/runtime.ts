/** What a function and an app have in common on Lambda: their events, deadlines, logs and usage. */
import middy from "@middy/core";
import type { Context, StreamifyHandler } from "aws-lambda";
import { PAST_DEADLINE_LINE } from "../../model/aws-names.ts";
import {
  CONFIG_FILE,
  type Config,
  type LambdaEvent,
  type LambdaRequest,
} from "../../model/lambda-protocol.ts";
import { LIMITS } from "../../model/limits.ts";
import { captureConsole, log } from "../console.ts";
import { divertNotices } from "../progress.ts";
import { Answer } from "./answer.ts";
import { CpuMeter } from "./cpu.ts";
import { Journal } from "./journal.ts";
import { spoil } from "./spoiled.ts";

/** Time to say what was used, before Lambda's own timeout ends the environment without a word. */
const LAST_WORDS_MS = 500;
const PAST_DEADLINE = new Error(PAST_DEADLINE_LINE);

export const TASK_ROOT = process.env.LAMBDA_TASK_ROOT;

/** Resolves when the call has nothing more to do, since Lambda freezes what is left. */
export type Serve = (event: LambdaEvent, request: LambdaRequest, answer: Answer) => Promise<void>;

/** One for each way that Lambda has of answering. */
interface Handlers {
  streamed: StreamifyHandler<LambdaEvent, void>;
  buffered(event: LambdaEvent, context: Context): Promise<string>;
}

export function readConfig<Own extends Config>(): Own {
  return JSON.parse(process.getBuiltinModule("node:fs").readFileSync(`${TASK_ROOT}/${CONFIG_FILE}`, "utf8"));
}

/** `load` gives the way to serve a call, or the stack of what kept the code from loading. */
export async function start(
  { vars, cpuMs }: Config,
  loadCpuMs: number,
  load: () => Promise<Serve | string>,
): Promise<Handlers> {
  const meter = new CpuMeter();
  const journal = new Journal();
  Object.assign(process.env, vars);
  divertNotices((notice) => journal.add(notice));
  captureConsole();

  meter.loading(loadCpuMs);
  const serve = await load();
  meter.loading(cpuMs);

  const handle = middy<LambdaEvent, void, unknown, Context & { answer: Answer }>({
    timeoutEarlyInMillis: 1,
    timeoutEarlyResponse: () => Promise.reject(PAST_DEADLINE),
  })
    .before(({ event, context }) => {
      journal.open(context.answer, event.request && event.invocationId);
      if (event.request) meter.callBegins(cpuMs);
    })
    .handler(async (event, { answer }) => {
      if (typeof serve === "string") {
        answer.send({ type: "unloadable", stack: serve.slice(0, LIMITS.logLineLength) });
        spoil();
      } else if (event.request) await serve(event, event.request, answer);
      else answer.send({ type: "end" });
    })
    .onError((turn) => {
      if (turn.error === PAST_DEADLINE) {
        log("warn", PAST_DEADLINE_LINE);
        spoil();
      } else log("error", "Uncaught", turn.error);
      turn.context.answer.send({ type: "fail", cause: turn.error === PAST_DEADLINE ? "deadline" : "threw" });
      turn.response = null;
    });

  /** A probe reports nothing, so the start-up that it caused rides on the first call. */
  async function answerWith(answer: Answer, event: LambdaEvent, context: Context): Promise<void> {
    const leftMs = Math.min(event.remainingMs, context.getRemainingTimeInMillis() - LAST_WORDS_MS);
    await handle(event, { ...context, answer, getRemainingTimeInMillis: () => leftMs });
    await journal.close();
    answer.close(event.request ? meter.callEnds(cpuMs) : undefined);
  }

  return {
    streamed: awslambda.streamifyResponse<LambdaEvent, void>(async (event, stream, context) => {
      let drained: Promise<void> | undefined;
      stream.on("drain", () => {
        drained = undefined;
      });
      const answer = new Answer("streamed", (frame) => {
        if (!stream.write(frame)) drained ??= new Promise((resolve) => stream.once("drain", resolve));
        return drained;
      });
      await answerWith(answer, event, context);
      await new Promise((resolve) => stream.end(resolve));
    }),
    async buffered(event, context) {
      const frames: Buffer[] = [];
      await answerWith(new Answer("buffered", (frame) => void frames.push(frame)), event, context);
      return Buffer.concat(frames).toString("base64");
    },
  };
}
