import { defineConfig } from "vitest/config";

/** These read the machine's load or compare CPU times, so nothing runs beside them. */
const MEASURING = [
  "test/conformance/*.test.ts",
  "test/system/{admission,burst,lambda,metering,supervisor}.test.ts",
];

export default defineConfig({
  test: {
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 25 } },
    env: { AWS_EC2_METADATA_DISABLED: "true" },
    reporters: ["default", "./test/support/tally.ts"],
    setupFiles: ["./test/support/setup.ts"],
    projects: [
      {
        extends: true,
        test: { name: "together", include: ["test/**/*.test.ts"], exclude: MEASURING, maxWorkers: 3 },
      },
      {
        extends: true,
        test: { name: "alone", include: MEASURING, maxWorkers: 1, sequence: { groupOrder: 1 } },
      },
    ],
  },
});
