/** Names of images, read as Docker and the kubelet read them. */
import { sha256 } from "../../../model/digest.ts";
import type { Placement } from "../../../model/revision.ts";

export const DOCKER_HUB = "docker.io";
const DOCKER_HUBS_OTHER_NAMES = ["index.docker.io", "registry-1.docker.io"];

const HOST = /^(?:[a-z0-9-]+(?:\.[a-z0-9-]+)*|\[[0-9a-f:]+\])(?::\d{1,5})?$/;
const PATH_PART = /^[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*$/;
const REFERENCE = /^([^@]*?)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$/;
const PROJECT_PART = /^([0-9a-f]{16})-[0-9a-f]{16}(?:\/|$)/;

export interface Repository {
  /** With its port, if it has one. */
  host: string;
  path: string;
}

export interface Reference extends Repository {
  /** The digest if there is one, or else the tag. */
  version: string;
}

export function hostOf(text: string): string {
  const host = text.toLowerCase();
  return DOCKER_HUBS_OTHER_NAMES.includes(host) ? DOCKER_HUB : host;
}

/** The start of repositories' names. It may be a host alone. */
export function parsePrefix(text: string): Repository | undefined {
  const [first = "", ...rest] = text.split("/");
  const hasHost = /[.:]/.test(first) || first === "localhost";
  const [host, parts] = hasHost ? [hostOf(first), rest] : [DOCKER_HUB, [first, ...rest]];
  const isValid =
    HOST.test(host) && URL.canParse(`https://${host}`) && parts.every((part) => PATH_PART.test(part));
  return isValid ? { host, path: parts.join("/") } : undefined;
}

export function parseReference(text: string): Reference | undefined {
  const [, name = "", tag = "latest", digest] = REFERENCE.exec(text) ?? [];
  // A name of one part has no host, even with a dot in it.
  const repository = parsePrefix(name.includes("/") ? name : `${DOCKER_HUB}/${name}`);
  if (!repository) return undefined;
  const { host, path } = repository;
  const isOfficial = host === DOCKER_HUB && !path.includes("/");
  return { host, path: isOfficial ? `library/${path}` : path, version: digest ?? tag };
}

export function nameOf({ host, path }: Repository): string {
  return `${host}/${path}`;
}

type Owner = Pick<Placement, "org" | "project">;

function idOf(name: string): string {
  return sha256(name).slice(0, 16);
}

/** One level beneath the prefix, since some registries allow no more. */
export function repositoryOf({ host, path }: Repository, { org, project }: Owner): Repository {
  return { host, path: `${beneath(path)}${idOf(org)}-${idOf(`${org}/${project}`)}` };
}

/** Whether the image is one of those that were pushed beneath the prefix for another org. */
export function isAnotherOrgs(image: Repository, prefix: Repository, org: string): boolean {
  const start = beneath(prefix.path);
  if (serverOf(image.host) !== serverOf(prefix.host) || !image.path.startsWith(start)) return false;
  const owner = PROJECT_PART.exec(image.path.slice(start.length))?.[1];
  return owner !== undefined && owner !== idOf(org);
}

function beneath(path: string): string {
  return path === "" ? "" : `${path}/`;
}

/** The same for every spelling of one host and port. */
function serverOf(host: string): string {
  const { hostname, port } = new URL(`https://${host}`);
  return `${hostOf(hostname)}:${port === "80" ? "" : port}`;
}
