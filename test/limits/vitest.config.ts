import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    dir: import.meta.dirname,
    include: ["whole-table.ts"],
    testTimeout: 300_000,
    maxConcurrency: 10,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
    reporters: ["verbose", "./test/support/tally.ts"],
    setupFiles: ["./test/support/setup.ts"],
  },
});
