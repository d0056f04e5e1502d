/** What an upload may hold: a zip, its index, and within it an app's tar or a site's catalogue. */
import { buffer } from "node:stream/consumers";
import { gunzipSync, gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { zipSync } from "fflate";
import { expect, test } from "vitest";
import { packTree } from "../../builder/tree.ts";
import { indexWith, packArtifact, unpackArtifact } from "../../model/artifact.ts";
import { checkCatalogue, fileAt, packCatalogue, RECORD_BYTES } from "../../model/static-site.ts";
import { readTree } from "../../model/tree.ts";
import { byteDamage, damaged, damagedDocument, documentDamage, oddName } from "./damage.ts";
import { forAll, outcomeOf } from "./property.ts";

const BUNDLES = { "workerd.mjs": Buffer.from("export {}"), "node.mjs": Buffer.from("export {}") };
const INDEXES = [
  indexWith({ unsupported: { node: "it imports cloudflare:sockets" } }),
  indexWith({ app: { protocol: "http1", start: { cwd: "web", command: ["python3", "app.py"] } } }),
  indexWith({ site: { spa: true } }),
];
const zipOf = (index, files = {}, level = 0) =>
  zipSync({ "artifact.json": Buffer.from(JSON.stringify(index)), ...BUNDLES, ...files }, { level });

function placesOf(bytes, text) {
  return [...Buffer.from(bytes).toString("latin1").matchAll(text)].map(({ index }) => index);
}

async function expectSound(zip) {
  const { value } = await outcomeOf(() => unpackArtifact(zip));
  if (!value) return;
  let end = 0;
  for (const [name, { start, length }] of value.spans) {
    expect(name).toMatch(/^\w[\w.-]*$/);
    expect(start).toBeGreaterThan(end);
    end = start + length;
  }
  expect(end).toBeLessThan(zip.length);
  return value;
}

async function expectInside(tree) {
  const folders = new Set([""]);
  await outcomeOf(async () => {
    for await (const { type, path, size, content } of readTree(tree)) {
      const names = path.split("/");
      expect(names.filter((name) => /^\.{0,2}$|\0/.test(name))).toEqual([]);
      expect(folders).toContain(names.slice(0, -1).join("/"));
      if (type === "folder") folders.add(path);
      if (type === "file") expect((await buffer(content)).length).toBe(size);
    }
  });
}

export async function artifacts() {
  const file = (text) => ({ type: "file", from: Buffer.from(text), isExecutable: false });
  const tree = await packTree(
    new Map([
      ["lib/a.js", file("a".repeat(600))],
      [`lib/${"é".repeat(80)}`, file("a name that needs a PAX head")],
      ["link", { type: "link", target: "lib" }],
    ]),
  );
  const tar = gunzipSync(tree);

  test("any files come back from a zip, even ones that are zips", () => {
    const content = fc.oneof(fc.uint8Array(), fc.constant(zipOf(INDEXES[0])));
    return forAll(40, [fc.dictionary(fc.stringMatching(/^[a-z0-9][a-z0-9._-]{0,9}$/), content)], (more) => {
      const files = new Map(
        Object.entries({ ...more, ...BUNDLES }).map(([name, it]) => [name, Uint8Array.from(it)]),
      );
      expect(unpackArtifact(packArtifact(indexWith({}), files)).files).toEqual(files);
    });
  });

  test("a damaged zip is refused, or its files have plain names and lie apart within it", () => {
    const zip = zipOf(INDEXES[0], { "a.bin": Buffer.alloc(40), "b.bin": Buffer.alloc(40) });
    return forAll(400, [byteDamage], (damage) => expectSound(damaged(zip, damage, placesOf(zip, /PK/g))));
  });

  test("so is one with an odd name or index, and a compressed one is never expanded", () =>
    forAll(100, [fc.constantFrom(...INDEXES), documentDamage, oddName], async (index, damage, name) => {
      await expectSound(zipOf(damagedDocument(index, damage), { "tree.tar.gz": tree }));
      await expectSound(zipOf(index, { [`${name.slice(0, 1000)}.js`]: tree }));
      expect(await expectSound(zipOf(INDEXES[0], {}, 1))).toBeUndefined();
    }));

  test("a damaged gzip is refused, or its entries stay inside the app", () =>
    forAll(60, [byteDamage], (damage) => expectInside(damaged(tree, damage, [0]))));

  test("so is a damaged tar, though its heads have the right checksums", () => {
    const heads = placesOf(tar, /ustar/g).map((at) => at - 257);
    // A head's name, mode, size, type and link, its name's prefix, and the records that follow a PAX head.
    const fields = heads.flatMap((at) => [0, 100, 124, 156, 345, 512].map((offset) => at + offset));
    return forAll(120, [byteDamage], (damage) => {
      const bytes = damaged(tar, damage, fields);
      for (const at of heads.filter((it) => it + 512 <= bytes.length)) {
        const head = bytes.subarray(at, at + 512).fill(" ", 148, 156);
        head.write(
          `${head
            .reduce((sum, byte) => sum + byte, 0)
            .toString(8)
            .padStart(6, "0")}\0`,
          148,
        );
      }
      return expectInside(gzipSync(bytes, { level: 1 }));
    });
  });

  test("a gigabyte of zeros after any part of a tar is refused", () => {
    const bomb = Buffer.concat(Array(1024).fill(gzipSync(Buffer.alloc(1 << 20))));
    return forAll(8, [fc.noBias(fc.nat(tar.length))], async (length) => {
      const { refusal } = await outcomeOf(() =>
        Array.fromAsync(readTree(Buffer.concat([gzipSync(tar.subarray(0, length)), bomb]))),
      );
      expect(refusal?.code).toBe("VALIDATION_ERROR");
    });
  });

  test("a damaged catalogue is refused, or leads nowhere outside the site's contents", () => {
    const span = { start: 10, length: 90 };
    const entry = { tag: "ab".repeat(32), spans: { identity: span, br: span, gzip: span } };
    const catalogue = packCatalogue(new Map(["a", "b", "c"].map((path) => [path, entry])));
    return forAll(150, [byteDamage], async (damage) => {
      const bytes = damaged(catalogue, damage);
      if ((await outcomeOf(() => checkCatalogue(bytes, 100))).refusal) return;
      for (let position = 0; position < bytes.length / RECORD_BYTES; position++)
        for (const { start, length } of Object.values(
          fileAt(bytes, position, Number.POSITIVE_INFINITY).spans,
        ))
          expect(start + length).toBeLessThanOrEqual(100);
    });
  });
}
