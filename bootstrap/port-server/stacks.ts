import { readFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { pathToFileURL } from "node:url";

const FRAME = /^( +at (?:[^(\n]{0,200} \(|async )?)([^(\n]{1,1000}?):(\d+):(\d+)(.*)$/;

/** Names the user's files and lines in stack traces. Unlike Node's own flag, it reads no map until a trace needs it. */
export class Stacks {
  readonly #bundlePath: string;
  readonly #bundleUrl: string;
  #map: SourceMap | null | undefined;

  constructor(bundlePath: string) {
    this.#bundlePath = bundlePath;
    this.#bundleUrl = pathToFileURL(bundlePath).href;
  }

  /** Frames of Node and of the port server are left out. */
  rewrite(text: string): string {
    if (!text.includes("  at ")) return text;
    const lines = text.split("\n").flatMap((line) => {
      const [, before, file = "", , , after = ""] = FRAME.exec(line) ?? [];
      // An error's own properties open on the line of its last frame.
      if (file === import.meta.url || file.startsWith("node:")) return after.endsWith("{") ? "    {" : [];
      const place = this.#placeOf(line);
      return place ? `${before}${place}${after}` : line;
    });
    return lines.join("\n");
  }

  /** The topmost frame in the user's own files, or else in a dependency, as `file:line:column`. */
  origin(stack: string): string | undefined {
    const places = stack.split("\n").flatMap((line) => this.#placeOf(line) ?? []);
    return places.find((place) => !place.startsWith("node_modules/")) ?? places[0];
  }

  #placeOf(frame: string): string | undefined {
    const [, , file, line, column] = FRAME.exec(frame) ?? [];
    if (file !== this.#bundleUrl) return undefined;
    if (this.#map === undefined) this.#map = readMap(`${this.#bundlePath}.map`);
    const entry = this.#map?.findEntry(Number(line) - 1, Number(column) - 1);
    if (!entry || !("originalSource" in entry)) return undefined;
    return `${entry.originalSource}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
  }
}

function readMap(path: string): SourceMap | null {
  try {
    return new SourceMap(JSON.parse(readFileSync(path, "utf8")));
  } catch {
    // An artifact that was made by hand need not have one.
    return null;
  }
}
