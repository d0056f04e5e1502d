/** What a function and an app have in common on Lambda: their events, deadlines, logs and usage. */
import middy from "@middy/core";
import type { Context, StreamifyHandler } from "aws-lambda";
import { PAST_DEADLINE_LINE } from "../../model/aws-names.ts";
import { CONFIG_FILE, type Config, type LambdaEvent } from "../../model/lambda-protocol.ts";
import { captureConsole, log } from "../console.ts";
import { divertNotices } from "../progress.ts";
import { Answer } from "./answer.ts";
import { Journal } from "./journal.ts";
import { type Load, Loader } from "./loader.ts";
import { receiveWith } from "./receive.ts";
import { spoil } from "./spoiled.ts";

/** Time to say what was used, before Lambda's own timeout ends the environment without a word. */
const LAST_WORDS_MS = 500;
const PAST_DEADLINE = new Error(PAST_DEADLINE_LINE);

export const TASK_ROOT = process.env.LAMBDA_TASK_ROOT;

/** One for each way that Lambda has of answering. */
interface Handlers {
  streamed: StreamifyHandler<LambdaEvent, void>;
  buffered(event: LambdaEvent, context: Context): Promise<string>;
}

export function readConfig<Own extends Config>(): Own {
  return JSON.parse(process.getBuiltinModule("node:fs").readFileSync(`${TASK_ROOT}/${CONFIG_FILE}`, "utf8"));
}

/** `load` is called when the runtime client first wants an event. */
export function start(config: Config, loadCpuMs: number, load: Load): Handlers {
  const loader = new Loader(config);
  const { inbox, meter } = loader;
  const journal = new Journal((text) => loader.redact(text));
  divertNotices((notice) => journal.add(notice));
  captureConsole();
  receiveWith((next) => loader.receive(next, load, loadCpuMs));

  const handle = middy<LambdaEvent, void, unknown, Context & { answer: Answer }>({
    timeoutEarlyInMillis: 1,
    timeoutEarlyResponse: () => Promise.reject(PAST_DEADLINE),
  })
    .before(({ event, context }) => {
      journal.open(context.answer, event.request && event.invocationId);
      if (event.request) meter.betweenCalls(config.cpuMs);
    })
    .handler(async (event, { answer }) => {
      const { serve } = loader;
      if (typeof serve !== "function") {
        answer.send(serve);
        if (serve.type === "unloadable") spoil();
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

  /** Only a call that ran reports its usage, so start-up rides on the first of those. */
  async function answerWith(answer: Answer, event: LambdaEvent, context: Context): Promise<void> {
    const leftMs = Math.min(event.remainingMs, context.getRemainingTimeInMillis() - LAST_WORDS_MS);
    const isCall = event.request && !("reason" in loader.serve);
    inbox.open(event);
    await handle(event, { ...context, answer, getRemainingTimeInMillis: () => leftMs });
    inbox.close();
    await journal.close();
    answer.close(isCall ? meter.callEnds(config.cpuMs) : undefined);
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
