/** A file system of the run's own, which can be filled to its last byte. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { atEnd, scratch } from "../support/cleanup.ts";

const ROOMY = "size=8g,nr_inodes=1m";
const TOP_UP_MS = 20;
const ZEROS = Buffer.alloc(1 << 20);

/** For `skipIf`. */
export function lacksDisks() {
  const isRoot = process.getuid() === 0;
  if (!isRoot) process.stderr.write("Skipping what needs a disk of its own: only root can mount one.\n");
  return !isRoot;
}

export function mountDisk() {
  const path = scratch();
  execFileSync("mount", ["-t", "tmpfs", "-o", `${ROOMY},mode=755`, "loams-faults", path]);
  const remount = (options) => execFileSync("mount", ["-o", `remount,${options}`, path]);
  const ballast = join(path, "ballast");
  let timer;
  // Its input also ends if the run is killed.
  const remover = spawn("/bin/sh", ["-c", 'read -r _; umount --lazy "$0"', path], { detached: true });
  atEnd(() => {
    clearInterval(timer);
    remover.stdin.end();
    return once(remover, "exit");
  });

  return {
    path,
    /** It shrinks first, so that little is to be written. What others free meanwhile is taken too. */
    fill({ ofInodes = false } = {}) {
      mkdirSync(ballast);
      writeFileSync(join(ballast, "bytes"), "");
      const { blocks, bfree, files, ffree } = statfsSync(path);
      remount(`nr_blocks=${blocks - bfree + 16_384},nr_inodes=${files - ffree + 200}`);
      let count = 0;
      const topUp = () => {
        untilRefused(() => appendFileSync(join(ballast, "bytes"), ZEROS));
        if (ofInodes) untilRefused(() => writeFileSync(join(ballast, String(count++)), ""));
      };
      topUp();
      timer = setInterval(topUp, TOP_UP_MS);
    },
    free() {
      clearInterval(timer);
      remount(ROOMY);
      rmSync(ballast, { recursive: true });
    },
  };
}

function untilRefused(take) {
  try {
    for (;;) take();
  } catch (error) {
    if (error.code !== "ENOSPC") throw error;
  }
}
