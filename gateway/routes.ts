import { LoamsError } from "../model/errors.ts";
import { ENVIRONMENTS, type Environment, inHostName } from "../model/names.ts";
import type { Placement } from "../model/revision.ts";
import type { Site, SiteFunction } from "../model/site.ts";

const PATH_URL = /^\/fn(-dev)?\/([a-z0-9_-]+)\/([a-z0-9_-]+)(?=[/?]|$)/;
const HOST_LABEL = /^([a-z0-9-]+?)--([a-z0-9-]+?)(--dev)?$/;

export interface Route {
  fn: SiteFunction;
  /** What a path URL had before the function's own path. Empty for a host URL. */
  prefix: string;
  /** The path and query that the function sees. */
  target: string;
}

/** Finds the function that a URL means. A site is replaced in one step, so a call sees one deployment whole. */
export class Routes {
  readonly #domainSuffix: string;
  readonly #sites = new Map<string, { site: Site; byLabel: Map<string, SiteFunction> }>();
  #claimedHosts = new Map<string, SiteFunction>();
  #atRoot: SiteFunction | undefined;
  readonly #servesRoot: boolean;
  readonly #onChange: (functions: SiteFunction[]) => void;

  /** With `servesRoot`, a development site's only public function also answers at `/`. */
  constructor(domain: string, servesRoot: boolean, onChange: (functions: SiteFunction[]) => void) {
    this.#onChange = onChange;
    this.#domainSuffix = `.${domain}`;
    this.#servesRoot = servesRoot;
  }

  sites(): Site[] {
    return [...this.#sites.values()].map(({ site }) => site);
  }

  functions(): SiteFunction[] {
    return this.sites().flatMap((site) => site.functions);
  }

  find({ project, environment }: Omit<Placement, "org">): Site | undefined {
    return this.#sites.get(keyOf(project, environment))?.site;
  }

  set(sites: readonly Site[]): void {
    for (const site of sites) {
      const functions = site.functions.filter((fn) => fn.public);
      const byLabel = new Map(functions.map((fn) => [inHostName(fn.revision.function), fn]));
      this.#sites.set(keyOf(site.project, site.environment), { site, byLabel });
      if (this.#servesRoot && site.environment === "development") {
        this.#atRoot = functions.length === 1 ? functions[0] : undefined;
      }
    }
    this.#changed();
  }

  delete(project: string): void {
    for (const environment of ENVIRONMENTS) this.#sites.delete(keyOf(project, environment));
    if (this.#atRoot?.revision.project === project) this.#atRoot = undefined;
    this.#changed();
  }

  /** `hostname` is in lower case and has no port. */
  resolve(hostname: string, target: string): Route {
    const label = hostname.endsWith(this.#domainSuffix) ? hostname.slice(0, -this.#domainSuffix.length) : "";
    if (label.includes("--")) {
      const [, name = "", project = "", dev] = HOST_LABEL.exec(label) ?? [];
      return { fn: this.#lookUp(project, name, dev) ?? notFound(), prefix: "", target };
    }
    const claimed = this.#claimedHosts.get(hostname);
    if (claimed) return { fn: claimed, prefix: "", target };

    const [prefix, dev, project = "", name = ""] = PATH_URL.exec(target) ?? [];
    const fn = prefix ? this.#lookUp(project, inHostName(name), dev) : undefined;
    if (prefix && fn?.revision.project === project && fn.revision.function === name) {
      const rest = target.slice(prefix.length);
      return { fn, prefix, target: rest.startsWith("/") ? rest : `/${rest}` };
    }
    const isOwnPathUrl = project === this.#atRoot?.revision.project;
    return { fn: (isOwnPathUrl ? undefined : this.#atRoot) ?? notFound(), prefix: "", target };
  }

  #lookUp(project: string, label: string, dev: string | undefined): SiteFunction | undefined {
    const found = this.#sites.get(keyOf(project, dev ? "development" : "production"));
    if (found?.site.isDamaged) {
      throw new LoamsError(
        "CONFIGURATION_ERROR",
        "The project's stored deployment is damaged; deploy or roll back",
      );
    }
    return found?.byLabel.get(label);
  }

  #changed(): void {
    const functions = this.functions();
    const claims = functions
      .filter((fn) => fn.public)
      .flatMap((fn) => fn.hosts.map((host) => [host, fn] as const));
    this.#claimedHosts = new Map(claims);
    this.#onChange(functions);
  }
}

function keyOf(project: string, environment: Environment): string {
  return `${environment}/${inHostName(project)}`;
}

function notFound(): never {
  const forms = "/fn/PROJECT/FUNCTION once released, and /fn-dev/PROJECT/FUNCTION once deployed";
  throw new LoamsError("NOT_FOUND", `No function has this URL. A function is at ${forms}`);
}
