import { hash } from "node:crypto";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { isOutOfSpace } from "../../../model/errors.ts";
import { LAMBDA_LIMITS } from "../../../model/lambda-protocol.ts";
import { MIB } from "../../../model/limits.ts";
import { ApiError } from "./api-error.ts";
import { entriesOf, unzipTo } from "./unzip.ts";

const MOST_DIRECT_BYTES = 50 * MIB;
export const MOST_UNZIPPED_BYTES = LAMBDA_LIMITS.unzippedBytes;

export const Code = z.object({ ZipFile: z.base64().optional(), S3Key: z.string().optional() });

/** A zip, unpacked. */
export interface Package {
  folder: string;
  sha256: string;
  unzippedBytes: number;
}

/** The one bucket, and the folders that zips are unpacked to. */
export class Packages {
  readonly bucket = new Map<string, Buffer>();
  readonly #root: string;
  readonly #held = new Set<Package>();

  constructor(root: string) {
    this.#root = root;
  }

  async unpack({ ZipFile, S3Key = "" }: z.infer<typeof Code>): Promise<Package> {
    const zip = ZipFile === undefined ? this.bucket.get(S3Key) : Buffer.from(ZipFile, "base64");
    if (!zip) throw new ApiError("InvalidParameterValueException", "The bucket has no such key");
    if (ZipFile !== undefined && zip.length > MOST_DIRECT_BYTES)
      throw new ApiError("RequestEntityTooLargeException", "A zip over 50 MB must come through S3");

    const entries = await Array.fromAsync(entriesOf(zip)).catch(unreadable);
    const unzippedBytes = entries.reduce((sum, it) => sum + it.size, 0);
    if (unzippedBytes > MOST_UNZIPPED_BYTES) throw tooLargeUnzipped();

    await mkdir(this.#root, { recursive: true, mode: 0o700 }).catch(unwritten);
    const folder = await mkdtemp(join(this.#root, "package-")).catch(unwritten);
    await unzipTo(folder, entries).catch(async (error) => {
      await rm(folder, { recursive: true, force: true });
      if (isOutOfSpace(error)) unwritten(error);
      unreadable();
    });
    return { folder, sha256: hash("sha256", zip, "base64"), unzippedBytes };
  }

  /** Removes the folders of all packages that were in use at an earlier call, and are not now. */
  async keepOnly(used: ReadonlySet<Package>): Promise<void> {
    const unused = this.#held.difference(used);
    for (const it of used) this.#held.add(it);
    for (const it of unused) this.#held.delete(it);
    await Promise.all(unused.values().map(({ folder }) => rm(folder, { recursive: true, force: true })));
  }
}

export function tooLargeUnzipped(): ApiError {
  return new ApiError(
    "InvalidParameterValueException",
    `Unzipped size must be smaller than ${MOST_UNZIPPED_BYTES} bytes`,
  );
}

/** AWS's own name for having no room, which the SDK does not try again. */
function unwritten(error: unknown): never {
  if (!isOutOfSpace(error)) throw error;
  throw new ApiError("CodeStorageExceededException", "The local Lambda's disk is full");
}

function unreadable(): never {
  throw new ApiError("InvalidParameterValueException", "Could not unzip the uploaded file");
}
