import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

const steps = [];

/** Runs when the test file ends, latest first. */
export function atEnd(step) {
  steps.push(step);
}

export async function cleanUp() {
  while (steps.length > 0) await steps.pop()();
}

export function scratch(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), "lt-"));
  atEnd(() => rmSync(folder, { recursive: true, force: true }));
  write(folder, files);
  return folder;
}

export function write(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}
