import { LoamsError } from "../model/errors.ts";
import { ENVIRONMENTS, type Environment, hostLabel, inHostName, pathPrefix } from "../model/names.ts";
import { functionKey, type Placement } from "../model/revision.ts";
import { endpointsOf, type Site, type SiteEndpoint, type SiteFunction } from "../model/site.ts";

const PATH_URL = /^\/fn(-dev)?\/([a-z0-9_-]+)\/[a-z0-9_-]+(?=[/?]|$)/;
const ENDPOINT_URL =
  /^(?:\/\.well-known\/oauth-protected-resource)?(\/(?:http|mcp)(-dev)?\/([a-z0-9_-]+)\/[a-z0-9_-]+)(?=[/?]|$)/;
const HOST_URL = /^[a-z0-9-]{1,63}?--([a-z0-9-]{1,63}?)(--dev)?\./;

const NO_FUNCTION =
  "No function has this URL. A function is at /fn/PROJECT/FUNCTION once released, and /fn-dev/PROJECT/FUNCTION once deployed";
const NO_ENDPOINT =
  "No endpoint has this URL. One is at /http/PROJECT/ENDPOINT or /mcp/PROJECT/ENDPOINT once released, and under /http-dev or /mcp-dev once deployed";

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
  readonly #servesRoot: boolean;
  readonly #onChange: (functions: SiteFunction[]) => void;
  readonly #sites = new Map<string, Site>();
  #byKey = new Map<string, SiteFunction>();
  #byPrefix = new Map<string, SiteFunction>();
  #byHost = new Map<string, SiteFunction>();
  #endpoints = new Map<string, SiteEndpoint>();
  #atRoot: SiteFunction | undefined;

  /** With `servesRoot`, the only public function of the latest development site also answers at `/`. */
  constructor(domain: string, servesRoot: boolean, onChange: (functions: SiteFunction[]) => void) {
    this.#domainSuffix = `.${domain}`;
    this.#servesRoot = servesRoot;
    this.#onChange = onChange;
  }

  sites(): Site[] {
    return [...this.#sites.values()];
  }

  functions(): SiteFunction[] {
    return this.sites().flatMap((site) => site.functions);
  }

  endpoints(): SiteEndpoint[] {
    return [...this.#endpoints.values()];
  }

  endpointAt(target: string): SiteEndpoint | undefined {
    return this.#endpoints.get(ENDPOINT_URL.exec(target)?.[1] ?? "");
  }

  /** Whether every path of the host is some function's own. */
  isHosted(hostname: string): boolean {
    return this.#byHost.has(hostname) || this.#isFunctionHost(hostname);
  }

  find({ project, environment }: Placement): Site | undefined {
    return this.#sites.get(keyOf(project, environment));
  }

  /** Public or not. */
  functionIn(placement: Placement, name: string): SiteFunction | undefined {
    return this.#byKey.get(functionKey({ ...placement, function: name }));
  }

  set(sites: readonly Site[]): void {
    for (const site of sites) {
      this.#sites.set(keyOf(site.project, site.environment), site);
      if (!this.#servesRoot || site.environment !== "development") continue;
      const reachable = site.functions.filter((fn) => fn.public);
      this.#atRoot = reachable.length === 1 ? reachable[0] : undefined;
    }
    this.#index();
  }

  delete(project: string): void {
    for (const environment of ENVIRONMENTS) this.#sites.delete(keyOf(project, environment));
    if (this.#atRoot?.revision.project === project) this.#atRoot = undefined;
    this.#index();
  }

  /** `hostname` is in lower case and has no port. */
  resolve(hostname: string, target: string): Route {
    const hosted = this.#byHost.get(hostname);
    if (hosted) return { fn: hosted, prefix: "", target };
    if (this.#isFunctionHost(hostname)) {
      const [, project = "", dev] = HOST_URL.exec(hostname) ?? [];
      throw this.#refusal(project, dev);
    }

    const [prefix = "", dev, project = ""] = PATH_URL.exec(target) ?? [];
    const fn = this.#byPrefix.get(prefix);
    if (fn) {
      const rest = target.slice(prefix.length);
      // A site's relative links need the slash after the prefix, so it must see that there was none.
      const isKept = rest.startsWith("/") || fn.revision.contract === "static";
      return { fn, prefix, target: isKept ? rest : `/${rest}` };
    }
    if (this.#atRoot && project !== this.#atRoot.revision.project)
      return { fn: this.#atRoot, prefix: "", target };
    const [, endpoint, endpointDev, endpointProject = ""] = ENDPOINT_URL.exec(target) ?? [];
    throw endpoint ? this.#refusal(endpointProject, endpointDev, NO_ENDPOINT) : this.#refusal(project, dev);
  }

  /** Such a name is never served by path, nor by another function's claim. */
  #isFunctionHost(hostname: string): boolean {
    return (
      hostname.endsWith(this.#domainSuffix) && hostname.slice(0, -this.#domainSuffix.length).includes("--")
    );
  }

  #refusal(project: string, dev: string | undefined, message = NO_FUNCTION): LoamsError {
    if (this.#sites.get(keyOf(project, dev ? "development" : "production"))?.isDamaged) {
      return new LoamsError(
        "CONFIGURATION_ERROR",
        "The project's stored deployment is damaged; deploy or roll back",
      );
    }
    return new LoamsError("NOT_FOUND", message);
  }

  #index(): void {
    const functions = this.functions();
    this.#byKey = new Map(functions.map((fn) => [fn.key, fn]));
    const before = this.#endpoints;
    // One of a site that has not changed stays the same object, and so keeps what was made ready for it.
    const kept = (it: SiteEndpoint): SiteEndpoint =>
      [before.get(it.prefix)].find((old) => old?.site === it.site) ?? it;
    this.#endpoints = new Map(
      this.sites()
        .flatMap(endpointsOf)
        .map((it) => [it.prefix, kept(it)]),
    );
    this.#byPrefix = new Map();
    this.#byHost = new Map();
    for (const fn of functions.filter((it) => it.public)) {
      const { project, function: name, environment } = fn.revision;
      this.#byPrefix.set(pathPrefix(project, name, environment), fn);
      this.#byHost.set(hostLabel(project, name, environment) + this.#domainSuffix, fn);
      for (const host of fn.hosts) if (!this.#isFunctionHost(host)) this.#byHost.set(host, fn);
    }
    this.#onChange(functions);
  }
}

function keyOf(project: string, environment: Environment): string {
  return `${environment}/${inHostName(project)}`;
}
