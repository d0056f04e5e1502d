import { readFileSync } from "node:fs";
import { join } from "node:path";
import { originalPositionFor, TraceMap } from "@jridgewell/trace-mapping";

/** A frame in V8's form, `at name (file:1:2)`, or in that of workerd's load errors, `at file:1:2 in name`. */
const FRAME = /^(\s+at (?:[^(\n]{0,200} \()?)([^(\n]{1,4096}?):(\d+):(\d+)(.*)$/;
const BOOTSTRAP_FILE = /(?:^|\/)_[a-z-]+\.mjs$|^node(?:-internal)?:/;

/** Rewrites stack traces to name the user's files and lines. A map is read when it is first needed. */
export class Stacks {
  readonly #codeFolder: string;
  readonly #maps = new Map<string, TraceMap>();

  constructor(codeFolder: string) {
    this.#codeFolder = codeFolder;
  }

  /** Frames of the platform's own code are left out. */
  rewrite(text: string): string {
    if (!text.includes(" at ")) return text;
    return text
      .split("\n")
      .flatMap((line) => {
        const [, before, file, row, column, after] = FRAME.exec(line) ?? [];
        if (file === undefined) return line;
        if (BOOTSTRAP_FILE.test(file)) return after?.endsWith("{") ? "    {" : [];
        const place = this.#placeOf(file, Number(row), Number(column));
        return place ? `${before}${place}${after}` : line;
      })
      .join("\n");
  }

  /** The topmost frame in the user's own files, or else in a dependency, as `file:line:column`. */
  origin(text: string): string | undefined {
    const places = text.split("\n").flatMap((line) => {
      const [, , file, row, column] = FRAME.exec(line) ?? [];
      return (file && this.#placeOf(file, Number(row), Number(column))) || [];
    });
    return places.find((place) => !place.startsWith("node_modules/")) ?? places[0];
  }

  #placeOf(file: string, line: number, column: number): string | undefined {
    const bundle = /(?:^|[/ ])((?:workerd|node)\.mjs)$/.exec(file)?.[1];
    if (bundle === undefined) return undefined;
    try {
      const found = originalPositionFor(this.#mapOf(bundle), { line, column: Math.max(0, column - 1) });
      return found.source === null ? undefined : `${found.source}:${found.line}:${found.column + 1}`;
    } catch {
      return undefined;
    }
  }

  #mapOf(bundle: string): TraceMap {
    const known = this.#maps.get(bundle);
    if (known) return known;
    // Stands in if the artifact's own is missing or broken, so that it is tried only once.
    this.#maps.set(bundle, new TraceMap({ version: 3, sources: [], names: [], mappings: "" }));
    const map = new TraceMap(readFileSync(join(this.#codeFolder, `${bundle}.map`), "utf8"));
    this.#maps.set(bundle, map);
    return map;
  }
}
