import { LRUCache } from "lru-cache";
import type { Artifact } from "../../../model/artifact.ts";
import { LoamsError } from "../../../model/errors.ts";
import { unlessAborted } from "../../../model/patience.ts";
import { PORT_SERVER_ENV, type PortServerConfig } from "../../../model/port-server.ts";
import type { Revision } from "../../../model/revision.ts";
import { Serial } from "../../../model/serial.ts";
import { varsOf } from "../../../model/workers/protocol.ts";
import { RunnerError } from "../../runner.ts";
import { SIDECAR } from "../names.ts";
import { tagOf, topOf, variantOf } from "./assemble.ts";
import { type Base, readBases } from "./base.ts";
import { RegistryError, unsupported } from "./failures.ts";
import type { Content, Descriptor } from "./oci.ts";
import { type Recipe, recipeOf, SIDECAR_RECIPE } from "./recipe.ts";
import {
  isAnotherOrgs,
  nameOf,
  parsePrefix,
  parseReference,
  type Reference,
  type Repository,
  repositoryOf,
} from "./reference.ts";
import { Registries, Remote } from "./registry.ts";
import { DEFAULT_BASE_IMAGES, DEFAULT_PLAIN_HTTP, DEFAULT_PLATFORMS, type ImageOptions } from "./settings.ts";

const BUILD_MINUTES = 15;
const BASE_KEPT_MS = 600_000;

/** What the pod of a `fetch` function needs in its environment, beside its vars. It holds none of their values. */
export function fetchEnvOf(revision: Revision, access?: string): Record<string, string> {
  const { secrets = [], kv, buckets, network, limits } = revision;
  const vars = varsOf(revision);
  const config: PortServerConfig = {
    vars: [...Object.keys(vars), ...secrets].sort(),
    kv,
    buckets,
    access,
    allow: network.allow,
    wallMs: limits.wall_ms,
    cpuMs: Math.min(limits.cpu_ms, limits.wall_ms),
  };
  return { [PORT_SERVER_ENV]: JSON.stringify(config) };
}

/** Turns artifacts into images in a registry. It talks only to the registries that its options name. */
export class Images {
  readonly #prefix: Repository;
  readonly #baseImages: ReadonlyMap<string, string>;
  readonly #platforms: readonly string[];
  readonly #registries: Registries;
  readonly #bases = new LRUCache<string, Base[]>({ max: 100, ttl: BASE_KEPT_MS });
  /** For a layer of a base, the path of a project's repository that has it. */
  readonly #holders = new LRUCache<string, string>({ max: 10_000 });
  readonly #serial = new Serial();

  constructor({ repository, baseImages, platforms, plainHttp, env }: ImageOptions) {
    this.#prefix = parsePrefix(repository) ?? refuseName(repository);
    this.#baseImages = new Map(Object.entries({ ...DEFAULT_BASE_IMAGES, ...baseImages }));
    this.#platforms = platforms ?? DEFAULT_PLATFORMS;
    this.#registries = new Registries(plainHttp ?? DEFAULT_PLAIN_HTTP, env ?? process.env);
  }

  /** A reference by digest. It rejects with a `RunnerError`. */
  async imageOf(revision: Revision, artifact: Artifact, signal: AbortSignal): Promise<string> {
    const named = artifact.index.app?.image;
    if (named !== undefined) return this.#admit(named, revision.org);
    return this.#publish(revision, revision.function, recipeOf(artifact), signal);
  }

  /** It goes to the project's repository, since the pull secret is known to reach that. */
  sidecarOf(revision: Revision, signal: AbortSignal): Promise<string> {
    return this.#publish(revision, SIDECAR, SIDECAR_RECIPE, signal);
  }

  async #publish(revision: Revision, name: string, recipe: Recipe, signal: AbortSignal): Promise<string> {
    const bounded = AbortSignal.any([signal, AbortSignal.timeout(BUILD_MINUTES * 60_000)]);
    try {
      return await unlessAborted(this.#build(revision, name, recipe, bounded), bounded);
    } catch (error) {
      throw failureOf(error, bounded);
    }
  }

  /** Any answer will do: rights are for a project's repository, so only a push can try them. */
  async reachRegistry(signal: AbortSignal): Promise<void> {
    const { transport } = this.#registries;
    const url = new URL("/v2/", transport.originOf(this.#prefix.host));
    const answer = await transport
      .send({ method: "GET", url }, signal)
      .catch(during("The registry of knative.repository can't be reached"));
    await answer.body.dump();
  }

  /** Every namespace has the same pull secret, so the registry would not refuse another org's image. */
  #admit(image: string, org: string): string {
    if (!isAnotherOrgs(parseReference(image) ?? refuseName(image), this.#prefix, org)) return image;
    throw unsupported(`The image ${image} belongs to another org; name one of your own`);
  }

  async #build(revision: Revision, name: string, recipe: Recipe, signal: AbortSignal): Promise<string> {
    const baseImage = this.#baseImageFor(recipe.program);
    const layers = await recipe.layers(signal);
    const from = new Remote(this.#registries, baseImage, "pull", signal);
    const to = new Remote(this.#registries, repositoryOf(this.#prefix, revision), "push", signal);
    const bases = await this.#basesOf(from, baseImage);
    const variants = bases.map((base) => variantOf(base, recipe, layers));
    const top = topOf(variants);

    const push = async (): Promise<void> => {
      if (await to.has("manifests", tagOf(name, top))) return;
      for (const layer of bases.flatMap((base) => base.layers)) await this.#copy(layer, from, to);
      for (const { descriptor, bytes } of [...layers, ...variants.map((it) => it.config)])
        if (!(await to.has("blobs", descriptor.digest))) await to.putBlob(descriptor, bytes);
      // The top comes last, so that whoever finds its tag finds all the rest.
      for (const manifest of new Set<Content>([...variants.map((it) => it.manifest), top]))
        await to.putManifest(tagOf(name, manifest), manifest);
    };
    const reference = `${nameOf(to.repository)}@${top.descriptor.digest}`;
    await this.#serial.run(reference, push).catch(during("The image could not be pushed"));
    return reference;
  }

  #baseImageFor(program: string): Reference {
    const name = this.#baseImages.get(program);
    if (name !== undefined) return parseReference(name) ?? refuseName(name);
    const known = [...this.#baseImages.keys()].join(", ");
    throw unsupported(
      `This server has no base image for ${JSON.stringify(program.slice(0, 100))}, only for ${known}. ` +
        "Ask its operator to add one to knative.base_images, or give the function an `image`",
    );
  }

  #basesOf(from: Remote, image: Reference): Promise<Base[]> {
    const name = `${nameOf(image)}${image.version.includes(":") ? "@" : ":"}${image.version}`;
    const read = async (): Promise<Base[]> => {
      const known = this.#bases.get(name);
      if (known) return known;
      const bases = await readBases(from, image.version, this.#platforms);
      this.#bases.set(name, bases);
      return bases;
    };
    return this.#serial.run(name, read).catch(during(`The base image ${name} can't be used`));
  }

  /** A layer crosses from another registry once. After that, projects mount it from one another. */
  #copy(layer: Descriptor, from: Remote, to: Remote): Promise<void> {
    const isNear = from.repository.host === to.repository.host;
    return this.#serial.run(layer.digest, async () => {
      const holder = isNear ? from.repository.path : this.#holders.get(layer.digest);
      if (!(await to.has("blobs", layer.digest))) await to.putBlob(layer, () => from.blob(layer), holder);
      this.#holders.set(layer.digest, to.repository.path);
    });
  }
}

function refuseName(text: string): never {
  throw unsupported(`${JSON.stringify(text)} is not a valid name of an image`);
}

function during(step: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof RegistryError)) throw error;
    throw new RunnerError("Provider", `${step}: ${error.message}`, { started: false });
  };
}

function failureOf(error: unknown, signal: AbortSignal): unknown {
  const notStarted = { started: false };
  if (signal.aborted)
    return new RunnerError("DeadlineExceeded", "The deploy ended before its image was pushed", notStarted);
  if (!(error instanceof LoamsError)) return error;
  const kind = error.code === "RATE_LIMITED" ? "Throttled" : "Artifact";
  return new RunnerError(kind, `The image could not be built: ${error.message}`, notStarted);
}
