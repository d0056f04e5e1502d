/** Who may see what. Another org's things are answered exactly as if they did not exist. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Http2Bindings, HttpBindings } from "@hono/node-server";
import type { Context, MiddlewareHandler } from "hono";
import { LRUCache } from "lru-cache";
import type { Project } from "../../model/api.ts";
import { sha256 } from "../../model/digest.ts";
import { LoamsError } from "../../model/errors.ts";
import { hasRole, type Org, type Role, type Token } from "../../model/org.ts";
import { CODE_PREFIX, SESSION_PREFIX } from "../../model/session.ts";
import { noSuchOrg } from "../../store/orgs.ts";
import type { Store } from "../../store/store.ts";
import { noSuchProject } from "../not-found.ts";

const WATCHED = ["/metrics", "/v1/status"];
const WATCHER_WAIT_MS = 2000;

export const SESSION_PATH = "/v1/session";

export interface ApiEnv {
  Bindings: HttpBindings | Http2Bindings;
  Variables: { token: Token; isBodyChecked?: true };
}

export function authenticate({ tokens, sessions, orgs }: Store): MiddlewareHandler<ApiEnv> {
  /** An operator wants the metrics and the status most while the database is away. */
  const watchers = new LRUCache<string, Token>({ max: 100 });
  async function tokenOf(secret: string, { method, path }: Context["req"]): Promise<Token | undefined> {
    const isSigningIn = method === "POST" && path === SESSION_PATH;
    if (secret.startsWith(SESSION_PREFIX) || (isSigningIn && secret.startsWith(CODE_PREFIX)))
      return sessions.authenticate(secret, Date.now());
    if (!WATCHED.includes(path)) return tokens.authenticate(secret);
    const hash = sha256(secret);
    const known = watchers.get(hash);
    const asked = tokens.authenticate(secret);
    const token = await (known
      ? Promise.race([asked.catch(() => known), sleep(WATCHER_WAIT_MS, known, { ref: false })])
      : asked);
    watchers.set(hash, token?.role === "operator" ? token : undefined);
    return token;
  }

  return async (c, next) => {
    const secret = bearerOf(c);
    const token = await tokenOf(secret, c.req);
    if (!token) throw refusalOf(secret);
    if (token.role !== "operator" && orgs.get(token.org).suspended) {
      throw new LoamsError("FORBIDDEN", `The org "${token.org}" is suspended; ask the operator`);
    }
    c.set("token", token);
    await next();
  };
}

export function bearerOf(c: Context): string {
  const secret = /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
  if (secret !== undefined) return secret;
  throw new LoamsError("UNAUTHENTICATED", "Send a token as `Authorization: Bearer TOKEN`");
}

export function refusalOf(secret: string): LoamsError {
  const refusal = (message: string): LoamsError => new LoamsError("UNAUTHENTICATED", message);
  if (secret.startsWith(SESSION_PREFIX)) return refusal("The session has ended; sign in again");
  if (secret.startsWith(CODE_PREFIX))
    return refusal("The sign-in link has been used or has expired; `loams console` prints another");
  return refusal("The token is unknown or has been revoked");
}

export function requireRole({ role }: Token, needed: Role): void {
  if (!hasRole(role, needed))
    throw new LoamsError("FORBIDDEN", `This needs the role ${needed}, and the token's is ${role}`);
}

export function sees(token: Token, org: string): boolean {
  return token.role === "operator" || token.org === org;
}

export function visibleOrg({ orgs }: Store, token: Token, name = token.org): Org {
  if (!sees(token, name)) throw noSuchOrg(name);
  return orgs.get(name);
}

/** The operator sees every org's projects unless it names an org. */
export function visibleProjects(
  store: Store,
  token: Token,
  filter: { org?: string; name?: string },
): Promise<Project[]> {
  const isAll = token.role === "operator" && filter.org === undefined;
  return store.projects.list({
    ...filter,
    org: isAll ? undefined : visibleOrg(store, token, filter.org).name,
  });
}

export async function visibleProject(
  store: Store,
  token: Token,
  name: string,
  org?: string,
): Promise<Project> {
  const [project] = await visibleProjects(store, token, { name, org });
  if (!project) throw noSuchProject(name);
  return project;
}

/** The project in a route's path. */
export function projectIn(store: Store, c: Context<ApiEnv>): Promise<Project> {
  return visibleProject(store, c.var.token, c.req.param("project") ?? "", c.req.query("org"));
}

export async function ownerOf(store: Store, c: Context<ApiEnv>): Promise<{ org: string; project: string }> {
  const { org, name } = await projectIn(store, c);
  return { org, project: name };
}

/** Only the operator can see the other org, and most likely forgot to name it. */
export async function orgToDeployIn(
  store: Store,
  token: Token,
  name: string,
  asked: string | undefined,
): Promise<string> {
  const org = visibleOrg(store, token, asked).name;
  const [existing] = await visibleProjects(store, token, { name });
  if (!existing || existing.org === org) return org;
  throw new LoamsError(
    "CONFLICT",
    `The project "${name}" belongs to the org "${existing.org}"; pass --org ${existing.org}`,
  );
}
