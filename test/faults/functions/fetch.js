/** Answers `/OPERATION/ID?bytes=N`, after it has told the witness. */
import { VERSION } from "./version.js";

const operations = {
  call: () => null,
  upload: (_env, _id, body) => body.length,
  kv: (env, id, body) => env.KV.put(id, body),
  state: (env, id, body) => env.LOAMS.state.set(id, body),
  bucket: (env, id, body) => env.BUCKET.put(id, body).then(() => null),
  publish: (env, id) => env.LOAMS.publish("news", id).then(() => null),
};

const readers = {
  kv: (env, id) => env.KV.get(id),
  state: (env, id) => env.LOAMS.state.get(id),
  bucket: async (env, id) => (await env.BUCKET.get(id))?.text(),
};

/** Large values are an id repeated, so this says all about one. */
const summary = (id, text) =>
  text ? { bytes: text.length, isIntact: text === id.padEnd(text.length, id) } : null;

operations.read = (env, _id, body) =>
  Promise.all(
    JSON.parse(body).map(async ({ operation, id }) => summary(id, await readers[operation](env, id))),
  );

export default {
  async fetch(request, env) {
    const { pathname, searchParams } = new URL(request.url);
    const [, operation, id] = pathname.split("/");
    if (operation === "news") return fetch(`http://${env.WITNESS}/event/${(await request.json()).data}`);

    await (await fetch(`http://${env.WITNESS}/ran/${id}`)).text();
    const body = await request.text();
    console.log(operation, id);
    try {
      const result = await operations[operation](env, id, body);
      const answer = JSON.stringify({ id, version: VERSION, secret: env.KEY, result });
      return new Response(answer.padEnd(Number(searchParams.get("bytes"))));
    } catch ({ code, message, retryable }) {
      return Response.json({ refusal: { code, message, retryable } }, { status: 507 });
    }
  },
};
