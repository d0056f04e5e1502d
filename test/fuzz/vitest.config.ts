import { randomInt } from "node:crypto";
import { defineConfig } from "vitest/config";

const { FUZZ_SEED = String(randomInt(2 ** 31)), FUZZ_TIMES = "100" } = process.env;

export default defineConfig({
  test: {
    dir: import.meta.dirname,
    env: { FUZZ_SEED, FUZZ_TIMES },
    testTimeout: 0,
    reporters: ["verbose", "./test/support/tally.ts"],
    setupFiles: ["./test/support/setup.ts"],
  },
});
