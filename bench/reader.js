/** Makes `count` reads of one kind, `width` at a time. */
export default {
  async fetch(request, env) {
    const [kind, count, width] = new URL(request.url).pathname.split("/").slice(-3);
    if (kind === "fill") await env.KV.put("key", "x".repeat(64));
    const read = kind === "secret" ? () => env.SECRETS.get("KEY") : () => env.KV.get("key");
    const lane = async () => {
      for (let i = 0; i < count / width; i++)
        if ((await read()).length !== 64) throw new Error("A wrong value");
    };
    await Promise.all(Array.from({ length: Number(width) }, lane));
    return new Response();
  },
};
