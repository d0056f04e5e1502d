/** Makes one call, politely or not, and notes in it all that a client can know. */
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { open } from "../support/http.ts";
import { WALL_MS } from "./targets.ts";

const GIVE_UP_MS = WALL_MS + 15_000;
const PIECES = 8;
const DAWDLE_MS = 60;

/**
 * `manner` is "slow", "leaves in upload" or "leaves in download", or none. A client also leaves when `leaving` resolves.
 * It never rejects.
 */
export async function makeCall(url, call, { method, body, agent, leaving }) {
  const headers = { "content-length": body.length };
  const { outgoing, head } = open(url, { method, headers, agent });
  const leave = () => outgoing.destroy(new Error("The client left"));
  void leaving?.then(() => call.endedAt ?? leave());
  const timer = setTimeout(() => {
    call.isStuck = true;
    leave();
  }, GIVE_UP_MS);

  call.beganAt = Date.now();
  void send(outgoing, body, call.manner, leave).catch(() => {});
  try {
    const response = await head;
    call.status = response.statusCode;
    call.invocationId = response.headers["x-loams-invocation-id"];
    call.runner = response.headers["x-loams-runner"];
    if (call.manner === "leaves in download") await once(response, "readable").then(leave);
    const text = await receive(response, call.manner);
    call.receivedBytes = text.length;
    call.answer = parsed(text);
  } catch (error) {
    call.breach = error.message;
  }
  clearTimeout(timer);
  call.endedAt = Date.now();
  return call;
}

async function send(outgoing, body, manner, leave) {
  if (manner !== "slow" && manner !== "leaves in upload") return outgoing.end(body);
  const step = Math.ceil(body.length / PIECES);
  for (let at = 0; at < body.length; at += step) {
    if (manner === "leaves in upload" && at >= body.length / 2) return leave();
    outgoing.write(body.slice(at, at + step));
    await sleep(DAWDLE_MS);
  }
  return outgoing.end();
}

async function receive(response, manner) {
  const chunks = [];
  for await (const chunk of response)
    if (chunks.push(chunk) <= PIECES && manner === "slow") await sleep(DAWDLE_MS);
  return Buffer.concat(chunks).toString();
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return { text: text.slice(0, 200) };
  }
}
