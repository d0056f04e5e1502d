import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    dir: import.meta.dirname,
    include: ["*.test.ts"],
    testTimeout: 60_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 20_000, interval: 100 } },
    reporters: ["default", "./test/support/tally.ts"],
    globalSetup: ["./test/frameworks/build.ts"],
    setupFiles: ["./test/support/setup.ts"],
  },
});
