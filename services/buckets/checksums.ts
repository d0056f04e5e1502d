import { createHash } from "node:crypto";
import { MIB } from "../../model/limits.ts";
import { BUCKET_LIMITS, CHECKSUMS, type Checksum } from "../../model/stores.ts";
import type { Source } from "../../store/source.ts";
import { limited } from "../stores/transfer.ts";
import { refusal } from "./rules.ts";

interface Summed {
  source: Source;
  /** Once the source has been read. It throws if a sum is not the one that was expected. */
  verify(): { etag: string; checksums: Record<string, string> };
}

/** Holds a body to its limit, and takes its MD5 and any other sum that is expected of it. */
export function summed(body: Source, expected: Partial<Record<Checksum, string | undefined>> = {}): Summed {
  const wanted = CHECKSUMS.filter((name) => name === "md5" || expected[name] !== undefined);
  const hashes = wanted.map((name) => ({ name, hash: createHash(name) }));
  const tooLarge = (): Error => {
    const limit = `${BUCKET_LIMITS.bodyBytes / MIB} MiB`;
    return refusal(
      "tooLarge",
      `The body is over the limit of ${limit}; send it in smaller parts`,
      "PAYLOAD_TOO_LARGE",
    );
  };
  return {
    source: limited(body, BUCKET_LIMITS.bodyBytes, tooLarge, (chunk) => {
      for (const { hash } of hashes) hash.update(chunk);
    }),
    verify() {
      const checksums: Record<string, string> = {};
      for (const { name, hash } of hashes) {
        const sum = hash.digest("hex");
        if (sum !== (expected[name] ?? sum))
          throw refusal("badChecksum", `The body's ${name} is ${sum}, not the one given`);
        checksums[CHECKSUMS.indexOf(name)] = sum;
      }
      return { etag: checksums[0] ?? "", checksums };
    },
  };
}
