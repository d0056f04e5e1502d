import { type Artifact, unpackArtifact } from "../model/artifact.ts";
import { LoamsError } from "../model/errors.ts";
import { MIB } from "../model/limits.ts";
import type { Org } from "../model/org.ts";
import { Serial } from "../model/serial.ts";
import type { Span } from "../model/static-site.ts";
import type { Objects } from "./objects.ts";
import type { Database } from "./tables.ts";

const PREFIX = "artifacts";

export function artifactKey({ org, digest }: { org: string; digest: string }): string {
  return `${PREFIX}/${org}/${digest}`;
}

/**
 * Each org's artifacts, kept apart so that no org can learn what another has uploaded.
 * An object is written before its row and removed after it, so a row always has its object.
 */
export class Artifacts {
  readonly #database: Database;
  readonly #objects: Objects;
  readonly #changes = new Serial();
  #holds = 0;

  constructor(database: Database, objects: Objects) {
    this.#database = database;
    this.#objects = objects;
  }

  /** Those of the digests that the org has not uploaded. The others are safe from `collect` for a while. */
  async missing(org: string, digests: string[]): Promise<string[]> {
    const found = await this.#database
      .updateTable("artifacts")
      .set({ wanted_at: new Date().toISOString() })
      .where("org", "=", org)
      .where("digest", "in", digests)
      .returning("digest")
      .execute();
    return [...new Set(digests).difference(new Set(found.map((row) => row.digest)))];
  }

  async put({ name: org, policy }: Org, digest: string, bytes: Uint8Array): Promise<void> {
    if (unpackArtifact(bytes).digest !== digest) {
      throw new LoamsError("VALIDATION_ERROR", "The upload does not have the digest that it was sent under");
    }
    await this.#changes.run(org, async () => {
      const { stored } = await this.#database
        .selectFrom("artifacts")
        .select(({ fn }) => fn.sum<number | null>("bytes").as("stored"))
        .where("org", "=", org)
        .where("digest", "!=", digest)
        .executeTakeFirstOrThrow();
      if (Number(stored) + bytes.length > policy.storage_mb * MIB) {
        const remedy = "delete a project, or ask the operator for more";
        throw new LoamsError(
          "FORBIDDEN",
          `The org's artifacts would pass its ${policy.storage_mb} MB; ${remedy}`,
        );
      }
      await this.#objects.put(artifactKey({ org, digest }), bytes);
      const wanted_at = new Date().toISOString();
      await this.#database
        .insertInto("artifacts")
        .values({ org, digest, bytes: bytes.length, wanted_at })
        .onConflict((conflict) => conflict.columns(["org", "digest"]).doUpdateSet({ wanted_at }))
        .execute();
    });
  }

  async get(org: string, digest: string): Promise<Artifact> {
    const artifact = await this.#objects
      .get(artifactKey({ org, digest }))
      .then(unpackArtifact)
      .catch(() => undefined);
    if (artifact?.digest === digest) return artifact;
    const problem = `The stored artifact ${digest.slice(0, 12)} is missing or damaged`;
    throw new LoamsError("CONFIGURATION_ERROR", `${problem}; upload it again with \`loams deploy --force\``);
  }

  /** A part of the packed bytes. Only `get` can check them against their digest. */
  read(
    artifact: { org: string; digest: string },
    span: Span,
    signal: AbortSignal,
  ): AsyncIterable<Uint8Array> {
    return this.#objects.read(artifactKey(artifact), span, signal);
  }

  /** Removes the org's artifacts that no deployment or saved version names and nobody has asked about since `wantedBefore`. */
  collect(org: string, wantedBefore: Date): Promise<void> {
    return this.#changes.run(org, async () => {
      if (this.#holds > 0) return;
      const removed = await this.#database
        .deleteFrom("artifacts")
        .where("org", "=", org)
        .where("wanted_at", "<=", wantedBefore.toISOString())
        .where("digest", "not in", ({ selectFrom }) =>
          selectFrom("deployment_artifacts")
            .select("digest")
            .where("org", "=", org)
            .union(selectFrom("function_versions").select("digest").where("org", "=", org)),
        )
        .returning(["org", "digest"])
        .execute();
      for (const row of removed) await this.#objects.delete(artifactKey(row));
    });
  }

  /** Nothing is collected while `reading` goes on. */
  async *heldFor<T>(reading: AsyncIterable<T>): AsyncGenerator<T> {
    this.#holds += 1;
    try {
      await this.#changes.idle();
      yield* reading;
    } finally {
      this.#holds -= 1;
    }
  }

  /** Removes the objects that a crash left without a row. Only for a time when nothing is being uploaded. */
  async removeStrays(): Promise<void> {
    const rows = await this.#database.selectFrom("artifacts").select(["org", "digest"]).execute();
    const strays = new Set(await this.#objects.list(PREFIX)).difference(new Set(rows.map(artifactKey)));
    for (const key of strays) await this.#objects.delete(key);
  }
}
