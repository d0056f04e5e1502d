/** State, KV, buckets and the Cache API, from inside a function. */
import { insideFetch } from "../inside.ts";
import { GIB, inTurn, KIB, list, MIB, text } from "../requests.ts";

export function stores(rig) {
  const inside = insideFetch(rig, "stores", { kv: ["KV"], buckets: ["BUCKET"] });
  const row = (name, bounds, attempt) => rig.limit(name, bounds, inside(attempt));
  const cut = (name, bounds, keep) => rig.cut(name, bounds, inside(keep));

  row("a state key", { under: KIB, over: 1e6, refusal: "1 to 1024 bytes" }, async ({ LOAMS }, n) => {
    await LOAMS.state.set(text(n), 1);
    if ((await LOAMS.state.get(text(n))) !== 1) throw new Error("It was lost");
  });
  row("a state value", { under: MIB, over: 4e6, refusal: "limit of 1 MiB" }, ({ LOAMS }, n) =>
    LOAMS.state.set("a", text(n - 2)),
  );
  row("keys of a state request", { under: 1000, over: 50_000, refusal: "1000 keys" }, ({ LOAMS }, n) =>
    LOAMS.state.transact(list(n, (i) => ({ set: `k${i}`, value: i }))),
  );
  row("its bytes", { under: 4.1e6, over: 50e6, refusal: "limit of 4 MiB", costly: true }, ({ LOAMS }, n) =>
    LOAMS.state.transact(list(100, (i) => ({ set: `k${i}`, value: text(n / 100) }))),
  );

  row("a KV key", { under: 512, over: 1e6, refusal: /414.*512/ }, ({ KV }, n) => KV.put(text(n), "v"));
  row(
    "a KV value",
    { under: 25 * MIB, over: 100 * MIB, refusal: /413.*25 MiB/, costly: true },
    async ({ KV }, n) => {
      await KV.put("large", new Uint8Array(n));
      if ((await KV.get("large", "arrayBuffer")).byteLength !== n) throw new Error("It was cut");
    },
  );
  row("KV metadata", { under: KIB, over: 60_000, refusal: /413.*1 KiB/ }, ({ KV }, n) =>
    KV.put("a", "v", { metadata: text(n - 2) }),
  );
  row("a page of KV's list", { under: 1000, over: 1e6, refusal: "from 1 to 1000" }, ({ KV }, limit) =>
    KV.list({ limit }),
  );
  row("keys in one get", { under: 100, over: 10_000, refusal: "from 1 to 100" }, ({ KV }, n) =>
    KV.get(list(n, String)),
  );
  row(
    "their values",
    { under: 25, over: 100, refusal: "limit of 25 MiB", costly: true },
    async ({ KV }, n) => {
      await inTurn(n, (i) => KV.put(`m${i}`, text(1 << 20)));
      await KV.get(list(n, (i) => `m${i}`));
    },
  );
  row("the nearest expiry", { under: 60, over: 1, refusal: "from 60" }, ({ KV }, expirationTtl) =>
    KV.put("a", "v", { expirationTtl }),
  );

  row("an object's key", { under: KIB, over: 50_000, refusal: "may have 1024" }, ({ BUCKET }, n) =>
    BUCKET.put(text(n), "v"),
  );
  row(
    "its custom and its HTTP metadata",
    { under: 8 * KIB, over: 1e6, refusal: "limit of 8 KiB" },
    async ({ BUCKET }, n) => {
      await BUCKET.put("a", "v", {
        customMetadata: { k: text(n - 1) },
        httpMetadata: { cacheControl: text(n) },
      });
      await BUCKET.get("a");
    },
  );
  row(
    "a page of a bucket's list",
    { under: 1000, over: 1e6, refusal: "from 1 to 1000" },
    ({ BUCKET }, limit) => BUCKET.list({ limit }),
  );
  cut("the same with include", { under: 100, over: 400, costly: true }, async ({ BUCKET }, n) => {
    await inTurn(n, (i) => BUCKET.put(`light/${i}`, ""));
    return (await BUCKET.list({ prefix: "light/", include: ["customMetadata"] })).objects.length;
  });
  cut(
    "the same in objects of 8 KiB",
    { under: 60, over: 100, most: 65, costly: true },
    async ({ BUCKET }, n) => {
      await inTurn(n, (i) => BUCKET.put(`heavy/${i}`, "", { customMetadata: { k: text(8000) } }));
      return (await BUCKET.list({ prefix: "heavy/", include: ["customMetadata"] })).objects.length;
    },
  );
  row("keys in one delete", { under: 1000, over: 100_000, refusal: "may name 1000 keys" }, ({ BUCKET }, n) =>
    BUCKET.delete(list(n, (i) => String(i).padEnd(1e6 / n, "x"))),
  );
  row("a part's number", { under: 10_000, over: 1e9, refusal: /1.*10000/ }, async ({ BUCKET }, n) => {
    const upload = await BUCKET.createMultipartUpload("parts");
    await upload.complete([await upload.uploadPart(n, "v")]);
  });
  row(
    "the least part",
    { under: 5 * MIB, over: 1, refusal: "under 5 MiB", costly: true },
    async ({ BUCKET }, n) => {
      const upload = await BUCKET.createMultipartUpload("parts");
      await upload.complete([await upload.uploadPart(1, new Uint8Array(n)), await upload.uploadPart(2, "v")]);
    },
  );

  const KEPT = { most: 0, costly: true };
  cut("a response in the cache", { under: 8 * MIB - KIB, over: 100 * MIB, ...KEPT }, async (_, n) => {
    const url = `https://shop.example/${n}`;
    await caches.default.put(
      url,
      new Response(new Uint8Array(n), { headers: { "cache-control": "max-age=600" } }),
    );
    return (await (await caches.default.match(url))?.arrayBuffer())?.byteLength ?? 0;
  });
  cut("an org's, in responses of 1 MiB", { under: 62, over: 256, most: 64, costly: true }, async (_, n) => {
    const response = () =>
      new Response(new Uint8Array(1 << 20), { headers: { "cache-control": "max-age=600" } });
    await inTurn(n, (i) => caches.default.put(`https://shop.example/many/${i}`, response()));
    let kept = 0;
    await inTurn(n, async (i) => {
      if (await (await caches.default.match(`https://shop.example/many/${i}`))?.arrayBuffer()) kept += 1;
    });
    return kept;
  });
}

/** Apart from the rest, as it writes 5 GiB to the disk. */
export function largestObject(rig) {
  const inside = insideFetch(rig, "largest", { buckets: ["BUCKET"], limits: { cpu_ms: 300_000 } });
  const row = (name, bounds, attempt) => rig.limit(name, bounds, inside(attempt));

  row(
    "an object",
    { under: 5 * GIB, over: 10 * GIB, refusal: /5120 MiB/, cpuSeconds: 60 },
    async ({ BUCKET }, n) => {
      const { readable, writable } = new FixedLengthStream(n);
      const [writer, chunk] = [writable.getWriter(), new Uint8Array(1 << 20)];
      inTurn(n / chunk.length, () => writer.write(chunk)).then(
        () => writer.close(),
        () => {},
      );
      await BUCKET.put("large", readable);
      await BUCKET.delete("large");
    },
  );
}
