import { beforeAll, describe } from "vitest";
import { processRunner } from "../../runners/process/process.ts";
import { supervisor } from "../../runners/supervisor/supervisor.ts";
import { residentHost } from "../support/host.ts";
import { startCluster } from "../support/knative/cluster.ts";
import { lacksCluster } from "../support/knative/kubernetes.ts";
import { LOCAL_LAMBDA, lambdaRunner, localLambda, TWO_PROCESSORS } from "../support/lambda.ts";
import { lacks } from "../support/machine.ts";
import { appContract } from "./app.ts";
import { runnerContract } from "./contract.ts";
import { httpContract } from "./http.ts";

for (const isolation of ["bubblewrap", "runsc"]) {
  describe.skipIf(lacks(isolation))(`supervisor in ${isolation}`, () => {
    runnerContract(async () => supervisor(await residentHost(), isolation));
    // gVisor shows that a host socket has closed only at the next read or write.
    httpContract("supervisor", ["--sandbox", isolation], { signalsHangUp: isolation !== "runsc" });
    appContract("supervisor", ["--sandbox", isolation]);
  });
}

describe("process", () => {
  runnerContract(async () => processRunner(await residentHost()));
  httpContract("process", ["--allow-unsandboxed"]);
  appContract("process", ["--allow-unsandboxed"], { confined: false });
});

for (const streams of [true, false]) {
  describe(`lambda, ${streams ? "streamed" : "buffered"}`, () => {
    const traits = { settings: TWO_PROCESSORS, resident: false, duplex: false, streams, atOnce: 16 };
    runnerContract(async () => lambdaRunner((await localLambda()).connection, { streams }), traits);
    if (streams) httpContract("lambda", LOCAL_LAMBDA, traits);
  });
}

describe.skipIf(lacksCluster())("knative", () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startCluster();
  });
  const traits = { resident: false, metered: false };
  runnerContract(() => cluster.runner(), traits);
  httpContract("knative", () => cluster.serving(), traits);
  appContract("knative", () => cluster.serving(), {
    ...traits,
    confined: false,
    settings: { knative: { widen_hosts: true } },
  });
});
