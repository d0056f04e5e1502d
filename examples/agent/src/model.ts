import { standInModel } from "./stand-in-model.ts";

export interface ModelSettings {
  MODEL_URL?: string;
  MODEL?: string;
}

interface Completion {
  choices: { message: { content: string } }[];
}

export async function ask(
  { MODEL_URL, MODEL }: ModelSettings,
  question: string,
  signal: AbortSignal,
): Promise<string> {
  if (!MODEL_URL) return standInModel(question);
  const response = await fetch(MODEL_URL, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: MODEL, messages: [{ role: "user", content: question }] }),
    signal,
  });
  if (!response.ok) throw new Error(`The model answered ${response.status}`);
  const { choices }: Completion = JSON.parse(await response.text());
  return choices[0]?.message.content ?? "";
}
