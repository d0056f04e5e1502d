const THINKING_MS = 2000;

/** As slow as a real model, and needs no key or network. */
export async function standInModel(question: string): Promise<string> {
  await new Promise((resolve) => setTimeout(resolve, THINKING_MS));
  return `You asked "${question}". A stand-in model kept this call waiting for two seconds, which took no CPU.`;
}
