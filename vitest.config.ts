import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { FEWER_COLLECTIONS } from "./test/support/machine.ts";

/** These bound times loosely, so each has a processor to itself. */
const MEASURING = [
  "test/conformance/*.test.ts",
  "test/system/{admission,burst,lambda,meter-delivery,supervisor}.test.ts",
];

/** These read the machine's load or compare CPU times closely, so nothing runs beside them. */
const EXACTING = ["test/system/{burst-load,durable-metering,metering,wasm-metering}.test.ts"];

/** Each takes half a minute or more. With no earlier run to go by, Vitest would start the small ones last. */
const LONG = [
  /conformance\/|console\/|system\/(?:knative|cluster-faults|lambda-services|apps|supervisor|admission)\.test/,
  /\/(?:cdk|aws-moto|aws-attach|lambda-arm64|cluster-outside|store-outside|durable-objects|deployments)\.test/,
];

class LongFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rankOf = ({ moduleId }: TestSpecification): number =>
      LONG.some((it) => it.test(moduleId)) ? 0 : 1;
    return (await super.sort(files)).sort((a, b) => rankOf(a) - rankOf(b));
  }
}

export default defineConfig({
  test: {
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 50 } },
    // esbuild, Kubernetes and the other Go programs live briefly here, and memory is less scarce than CPU time.
    env: { AWS_EC2_METADATA_DISABLED: "true", GOGC: "400" },
    execArgv: FEWER_COLLECTIONS,
    reporters: ["default", "./test/support/tally.ts"],
    sequence: { sequencer: LongFirst },
    setupFiles: ["./test/support/setup.ts"],
    projects: [
      {
        extends: true,
        test: {
          name: "together",
          include: ["test/**/*.test.ts"],
          exclude: [...MEASURING, ...EXACTING, "test/frameworks/**"],
          maxWorkers: 3,
        },
      },
      {
        extends: true,
        test: { name: "in pairs", include: MEASURING, maxWorkers: 2, sequence: { groupOrder: 1 } },
      },
      {
        extends: true,
        test: { name: "alone", include: EXACTING, maxWorkers: 1, sequence: { groupOrder: 2 } },
      },
    ],
  },
});
