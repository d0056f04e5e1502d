/** What fetch.js does without services, as an app that listens on a port. */
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { VERSION } from "./version.js";

async function answer(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://app");
  const [, , id] = pathname.split("/");
  await (await fetch(`http://${process.env.WITNESS}/ran/${id}`)).text();
  const result = (await text(request)).length;
  response.end(JSON.stringify({ id, version: VERSION, result }).padEnd(Number(searchParams.get("bytes"))));
}

createServer((request, response) => answer(request, response).catch(() => response.destroy())).listen(
  process.env.PORT,
);
