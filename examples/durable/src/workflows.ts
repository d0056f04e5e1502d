import type { Context } from "@resonatehq/sdk";
import type { Env } from "loams-functions/sdk";

const WEEK_MS = 7 * 24 * 3_600_000;
const STAND_IN_MS = 2000;

export interface AgentEnv extends Env {
  FOLLOW_UP_SECONDS: string;
  MODEL_URL?: string;
  MODEL?: string;
}

export interface Draft {
  text: string;
  /** The id of the promise that the run waits for. */
  approval: string;
}

// This runs from the top after each wait. A step that has finished gives its stored result, and does not run again.
export function* answerTicket(ctx: Context, question: string): Generator<unknown, string> {
  const text = yield* ctx.run(askModel, question);

  const approval = yield* ctx.promise<boolean>({ timeout: WEEK_MS });
  yield* ctx.run(showDraft, { text, approval: approval.id });
  if (!(yield* approval)) return "Declined";

  yield* ctx.run(send, text);
  yield* ctx.sleep(1000 * Number(envOf(ctx).FOLLOW_UP_SECONDS));
  yield* ctx.run(send, "Did that help?");
  return "Answered, and followed up";
}

async function askModel(ctx: Context, question: string): Promise<string> {
  const { MODEL_URL, MODEL } = envOf(ctx);
  if (!MODEL_URL) {
    await new Promise((resolve) => setTimeout(resolve, STAND_IN_MS));
    return `A stand-in model's answer to "${question}"`;
  }
  const response = await fetch(MODEL_URL, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: MODEL, messages: [{ role: "user", content: question }] }),
  });
  // A step that throws is tried again.
  if (!response.ok) throw new Error(`The model answered ${response.status}`);
  return JSON.parse(await response.text()).choices[0].message.content;
}

function showDraft(ctx: Context, draft: Draft): Promise<void> {
  return envOf(ctx).LOAMS.state.set(ctx.originId, draft);
}

function send(ctx: Context, text: string): void {
  console.log(`To the customer of ticket ${ctx.originId}: ${text}`);
}

function envOf(ctx: Context): AgentEnv {
  const env = ctx.getDependency<AgentEnv>("env");
  if (!env) throw new Error("This is not running on Loams");
  return env;
}
