import { linearPattern, nativePattern } from "../../model/typed/patterns.ts";

/** Takes the place of `new RegExp` in the code that ajv generates. */
export function patternOf(source: string): { test(text: string): boolean } {
  return linearPattern(source) ?? nativePattern(source);
}
