/** The control plane's state: functions, their versions, and layers. */
import { z } from "zod";
import { ApiError } from "./api-error.ts";
import { MOST_UNZIPPED_BYTES, type Package, tooLargeUnzipped } from "./packages.ts";

const LATEST = "$LATEST";
export const ARN = "arn:aws:lambda:local:000000000000";
/** AWS takes seconds. This is long enough to catch a caller that does not wait. */
const CHANGE_MS = 20;

export const Settings = z.object({
  Handler: z.string().max(128),
  Role: z.string(),
  Runtime: z.literal("provided.al2023"),
  Description: z.string().max(256).optional(),
  MemorySize: z.int().min(128).max(10_240).optional(),
  Timeout: z.int().min(1).max(900).optional(),
  Layers: z.array(z.string()).max(1, "the local Lambda takes one layer").optional(),
  Architectures: z.tuple([z.enum(["arm64", "x86_64"])]).optional(),
});
type Settings = z.infer<typeof Settings>;

const DEFAULTS = { Description: "", MemorySize: 128, Timeout: 3 };

/** Never changed: an update makes a new `$LATEST`, so no environment of the old one is used again. */
export interface FunctionVersion {
  readonly name: string;
  readonly version: string;
  readonly settings: Settings & typeof DEFAULTS;
  readonly code: Package;
  readonly layer: Package | undefined;
}

interface LambdaFunction {
  /** `$LATEST` comes first. */
  versions: Map<string, FunctionVersion>;
  published: number;
  /** The version that `$LATEST` became, unless it has changed since. */
  unchangedFrom: FunctionVersion | undefined;
  activeAt: number;
  updatedAt: number;
}

export class Functions {
  readonly #byName = new Map<string, LambdaFunction>();
  readonly #layers = new Map<string, Package>();

  all(): FunctionVersion[] {
    return [...this.#byName.values()].flatMap(({ versions }) => [...versions.values()]);
  }

  versionsOf(name: string): FunctionVersion[] {
    return [...this.#function(name).versions.values()];
  }

  get(name: string, qualifier = LATEST): FunctionVersion {
    const found = this.#function(name).versions.get(qualifier);
    if (!found) throw notFound(`function:${name}:${qualifier}`);
    return found;
  }

  /** Throws while the function is still being created. */
  callable(name: string, qualifier?: string): FunctionVersion {
    if (this.#function(name).activeAt > performance.now()) throw busy(name);
    return this.get(name, qualifier);
  }

  /** As the API shows it. */
  describe({ name, version, settings, code }: FunctionVersion): object {
    const { activeAt, updatedAt } = this.#function(name);
    const now = performance.now();
    return {
      ...settings,
      FunctionName: name,
      FunctionArn: `${ARN}:function:${name}:${version}`,
      Version: version,
      CodeSha256: code.sha256,
      Layers: settings.Layers?.map((Arn) => ({ Arn })),
      State: activeAt > now ? "Pending" : "Active",
      LastUpdateStatus: version === LATEST && updatedAt > now ? "InProgress" : "Successful",
    };
  }

  create(name: string, settings: Settings, code: Package): FunctionVersion {
    if (this.#byName.has(name))
      throw new ApiError("ResourceConflictException", `The function ${name} exists`);
    const latest = this.#latest(name, { ...DEFAULTS, ...settings }, code);
    const activeAt = performance.now() + CHANGE_MS;
    const versions = new Map([[LATEST, latest]]);
    this.#byName.set(name, { versions, published: 0, unchangedFrom: undefined, activeAt, updatedAt: 0 });
    return latest;
  }

  update(name: string, change: Partial<Settings>, code?: Package): FunctionVersion {
    const fn = this.#settled(name);
    const old = this.get(name);
    const latest = this.#latest(name, { ...old.settings, ...change }, code ?? old.code);
    fn.versions.set(LATEST, latest);
    fn.unchangedFrom = undefined;
    fn.updatedAt = performance.now() + CHANGE_MS;
    return latest;
  }

  /** With no change since the last version, that one is the answer. */
  publish(
    name: string,
    { Description, CodeSha256 }: { Description?: string; CodeSha256?: string },
  ): FunctionVersion {
    const fn = this.#settled(name);
    const latest = this.get(name);
    if (CodeSha256 !== undefined && CodeSha256 !== latest.code.sha256)
      throw new ApiError("InvalidParameterValueException", "CodeSha256 is not that of $LATEST");
    if (fn.unchangedFrom && fn.versions.has(fn.unchangedFrom.version)) return fn.unchangedFrom;
    const settings = { ...latest.settings, Description: Description ?? latest.settings.Description };
    fn.unchangedFrom = { ...latest, version: String(++fn.published), settings };
    fn.versions.set(fn.unchangedFrom.version, fn.unchangedFrom);
    return fn.unchangedFrom;
  }

  delete(name: string, qualifier: string | undefined): void {
    if (qualifier === LATEST)
      throw new ApiError("InvalidParameterValueException", "$LATEST goes only with its function");
    this.#function(name).versions.delete(qualifier ?? LATEST);
    if (qualifier === undefined) this.#byName.delete(name);
  }

  /** Returns the new version's ARN. */
  addLayer(name: string, content: Package): string {
    const earlier = [...this.#layers.keys()].filter((arn) => arn.startsWith(`${ARN}:layer:${name}:`));
    const arn = `${ARN}:layer:${name}:${earlier.length + 1}`;
    this.#layers.set(arn, content);
    return arn;
  }

  layer(arn: string): Package {
    const found = this.#layers.get(arn);
    if (!found) throw notFound(arn.slice(ARN.length + 1));
    return found;
  }

  #latest(name: string, settings: FunctionVersion["settings"], code: Package): FunctionVersion {
    const [layer] = settings.Layers?.map((arn) => this.layer(arn)) ?? [];
    if (code.unzippedBytes + (layer?.unzippedBytes ?? 0) > MOST_UNZIPPED_BYTES) throw tooLargeUnzipped();
    return { name, version: LATEST, settings, code, layer };
  }

  #settled(name: string): LambdaFunction {
    const fn = this.#function(name);
    if (Math.max(fn.activeAt, fn.updatedAt) > performance.now()) throw busy(name);
    return fn;
  }

  #function(name: string): LambdaFunction {
    const found = this.#byName.get(name);
    if (!found) throw notFound(`function:${name}`);
    return found;
  }
}

function notFound(resource: string): ApiError {
  return new ApiError("ResourceNotFoundException", `Not found: ${ARN}:${resource}`);
}

function busy(name: string): ApiError {
  return new ApiError("ResourceConflictException", `A change to ${name} is still under way`);
}
