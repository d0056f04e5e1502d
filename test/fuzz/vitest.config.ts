import { randomInt } from "node:crypto";
import { defineConfig } from "vitest/config";

const { FUZZ_SEED = String(randomInt(2 ** 31)), FUZZ_TIMES = "100" } = process.env;
console.log(`To run the same cases again: FUZZ_SEED=${FUZZ_SEED} FUZZ_TIMES=${FUZZ_TIMES} npm run fuzz`);

export default defineConfig({
  test: {
    dir: import.meta.dirname,
    env: { FUZZ_SEED, FUZZ_TIMES },
    testTimeout: 0,
    reporters: ["verbose", "./test/support/tally.ts"],
    setupFiles: ["./test/support/setup.ts"],
  },
});
