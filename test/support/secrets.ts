import { expect } from "vitest";

/** `/env/NAME` and `/get/NAME` give a secret each way, `/log/NAME` logs it, and `/hold/NAME` is a response left open. */
export const READER = `
const loadedWith = { ...process.env };
export default {
  async fetch(request, env) {
    const [how, name] = new URL(request.url).pathname.split("/").slice(-2);
    const value = env[name] ?? null;
    if (how === "env") return Response.json(value);
    if (how === "loaded") return Response.json(loadedWith);
    if (how === "get") return Response.json(await env.SECRETS.get(name).catch(({ code }) => ({ code })));
    if (how === "hold") {
      const late = new TransformStream({ flush: (it) => (console.log("late", value), it.enqueue(new TextEncoder().encode(value))) });
      return new Response(request.body.pipeThrough(late));
    }
    console.log("plain " + value);
    console.log({ value });
    for (const line of value.split("\\n")) console.log("line " + line);
    console.log("x".repeat(8180) + value);
    throw new Error("thrown " + JSON.stringify(value));
  },
};`;

/** `change` is a value, or the request's whole body. */
export async function setSecret(server, project, name, change, environment = "development") {
  const path = `/v1/projects/${project}/secrets/${name}?environment=${environment}`;
  const response = await server.api("POST", path, typeof change === "string" ? { value: change } : change);
  expect(response.status, response.text).toBe(200);
  return response.json;
}
