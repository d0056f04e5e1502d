/**
 * Stands in for the native addon of aws-lambda-ric, which makes these three requests and no others.
 * The addon would have to be compiled for each architecture, with its own copy of curl.
 */
import { Agent, request } from "node:http";
import { type Delivery, received } from "./receive.ts";
import { isSpoiled } from "./spoiled.ts";

const agent = new Agent({ keepAlive: true });
const [host, port] = (process.env.AWS_LAMBDA_RUNTIME_API ?? "").split(":");

let posted: Promise<unknown> | undefined;
let isFirst = true;

export async function next(): Promise<Delivery> {
  await posted;
  // Code that crashed as it loaded still takes one event, to say why.
  if (isSpoiled() && !isFirst) process.exit(0);
  isFirst = false;
  return received(() => send("GET", "next"));
}

export function done(id: string, body: string): void {
  posted = send("POST", `${id}/response`, body);
}

export function error(id: string, body: string): void {
  posted = send("POST", `${id}/error`, body);
}

function send(method: string, path: string, body?: string): Promise<Delivery> {
  return new Promise((resolve) => {
    request({ agent, host, port, method, path: `/2018-06-01/runtime/invocation/${path}` }, (response) => {
      const chunks: Buffer[] = [];
      response.on("data", (chunk: Buffer) => chunks.push(chunk));
      response.on("end", () =>
        resolve({ bodyJson: String(Buffer.concat(chunks)), headers: response.headers }),
      );
    })
      // A runtime that has lost Lambda has nothing left to do.
      .on("error", () => process.exit(1))
      .end(body);
  });
}
