/** Chooses the files that an app takes along. */
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, relative, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { LoamsError } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import { MANIFEST_FILE } from "../model/manifest.ts";
import { statOf } from "./stat.ts";
import type { Item } from "./tree.ts";

const IGNORE_FILE = ".loamsignore";

/** Where people keep credentials. An app may miss these, so the build says that they stay behind. */
const SECRETS = [
  ".env",
  ".env.*",
  "!.env.example",
  ".envrc",
  ".dev.vars*",
  ".netrc",
  ".pgpass",
  "id_rsa",
  "id_ecdsa",
  "id_ed25519",
];
const LEFT_OUT = [
  ...SECRETS,
  ...[".aws", ".docker", ".git-credentials", ".kube", ".npmrc", ".pypirc", ".ssh", ".yarnrc*"],
  ...[".git", ".hg", ".loams", ".DS_Store", "__pycache__", "**/node_modules/.cache", "*.log", "*.swp", "*~"],
  ...[MANIFEST_FILE, IGNORE_FILE],
];

const SERVER_DATA = ["admin-token", "loams.sqlite"];
const MOST_SCRIPT_BYTES = 4096;

export function isWithin(folder: string, path: string): boolean {
  return relative(folder, path).split(sep)[0] !== "..";
}

/** The app's folder, and what is added to it. `items` are by their absolute paths, which pass through no link. */
export class AppFiles {
  readonly items = new Map<string, Item>();
  readonly warnings: string[] = [];
  readonly #root: string;
  readonly #folder: string;
  readonly #unneeded: ReadonlySet<string>;
  readonly #rules: Ignore = ignore().add(LEFT_OUT);
  readonly #secrets: Ignore = ignore().add(SECRETS);
  #bytes = 0;

  constructor(root: string, folder: string, unneeded: ReadonlySet<string>) {
    this.#root = root;
    this.#folder = folder;
    this.#unneeded = unneeded;
    const own = join(folder, IGNORE_FILE);
    if (existsSync(own)) this.#rules.add(new TextDecoder().decode(readFileSync(own)));
    this.#take(folder);
  }

  /** Takes a file or package that the app is known to load, with each link on the way there. */
  add(path: string): void {
    if (this.items.has(path) || this.#isLeftOut(path, lstatSync(path).isDirectory())) return;
    const parent = dirname(path);
    if (realpathSync(parent) === parent) return void this.#take(path);
    let link = parent;
    while (realpathSync(dirname(link)) !== dirname(link)) link = dirname(link);
    this.#link(link, realpathSync(link));
    this.add(join(realpathSync(link), relative(link, path)));
  }

  put(path: string, bytes: Uint8Array): void {
    this.items.set(path, { type: "file", from: bytes, isExecutable: false });
  }

  #take(path: string): void {
    const stat = lstatSync(path);
    if (stat.isSymbolicLink()) this.#takeLink(path);
    if (stat.isFile()) {
      const isExecutable = (stat.mode & 0o100) !== 0;
      const from = isExecutable && stat.size <= MOST_SCRIPT_BYTES ? this.#portable(readFileSync(path)) : path;
      this.items.set(path, { type: "file", from, isExecutable });
      this.#bytes += stat.size;
    }
    if (this.items.size >= LIMITS.appFiles || this.#bytes > LIMITS.appBytes) {
      const limit = `${LIMITS.appFiles} files or ${LIMITS.appBytes / MIB} MiB`;
      throw new LoamsError(
        "PAYLOAD_TOO_LARGE",
        `the app is over ${limit}; list what it can do without in ${IGNORE_FILE}`,
      );
    }
    if (!stat.isDirectory()) return;
    const entries = readdirSync(path, { withFileTypes: true });
    if (path !== this.#folder && SERVER_DATA.every((name) => entries.some((it) => it.name === name))) {
      this.warnings.push(
        `warning: ${relative(this.#root, path)} is a server's data folder, and stays behind`,
      );
      return;
    }
    this.items.set(path, { type: "folder" });
    for (const entry of entries) {
      const child = join(path, entry.name);
      if (!this.#unneeded.has(child) && !this.#isLeftOut(child, entry.isDirectory())) this.#take(child);
    }
  }

  /** A virtual environment's scripts name their Python by its path on this machine. The app runs in its own folder. */
  #portable(script: Buffer): Buffer {
    const start = Buffer.from(`#!${this.#folder}/`);
    const isBound = start.equals(script.subarray(0, start.length));
    return isBound ? Buffer.concat([Buffer.from("#!./"), script.subarray(start.length)]) : script;
  }

  #takeLink(path: string): void {
    const target = statOf(path) && realpathSync(path);
    if (target === undefined) return;
    if (isWithin(this.#folder, target) || `${path}/`.includes("/node_modules/"))
      return void this.#link(path, target);
    // Such as a virtual environment's `python`, which is meant to be the machine's.
    const isOfTheSystem = /^\/(?:usr|opt|bin|lib)\//.test(target);
    this.items.set(path, { type: "link", target: isOfTheSystem ? target : readlinkSync(path) });
    if (!isOfTheSystem)
      this.warnings.push(
        `warning: ${relative(this.#root, path)} is a link out of the app, and its target stays behind; the server must have it among its app_paths`,
      );
  }

  #link(path: string, target: string): void {
    this.items.set(path, { type: "link", target: relative(dirname(path), target) || "." });
  }

  /** Outside the app's folder, only a file's own name counts. */
  #isLeftOut(path: string, isFolder: boolean): boolean {
    const name = isWithin(this.#folder, path) ? relative(this.#folder, path) : basename(path);
    if (!this.#rules.ignores(isFolder ? `${name}/` : name)) return false;
    if (this.#secrets.ignores(name) && !path.includes("/node_modules/"))
      this.warnings.push(
        `warning: ${relative(this.#root, path)} may hold secrets, and stays behind; use vars and secrets for what the app needs`,
      );
    return true;
  }
}
