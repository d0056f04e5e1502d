import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // The tests start real servers and read their CPU, so they take turns.
    fileParallelism: false,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 25 } },
    env: { AWS_EC2_METADATA_DISABLED: "true" },
    reporters: ["default", "./test/support/tally.ts"],
    setupFiles: ["./test/support/setup.ts"],
  },
});
