import { Account } from "../../runners/lambda/account.ts";
import { LambdaRunner } from "../../runners/lambda/lambda.ts";
import { ownNode } from "../../runners/lambda/layer-node.ts";
import { localAttachment, startLocalLambda } from "../../runners/lambda/local/local-lambda.ts";
import { Sandboxes } from "../../sandbox/sandboxes.ts";
import { atEnd, scratch } from "./cleanup.ts";

export const LOCAL_LAMBDA = ["--lambda", "local", "--allow-unsandboxed"];

/** The local Lambda does not slow a function to its memory's share of a processor, so this keeps the cap away. */
export const TWO_PROCESSORS = { lambda: { memory_mb: 3538 } };

export async function localLambda(concurrency = 20, secretsManager = undefined) {
  const folder = scratch();
  const sandboxes = await Sandboxes.open({ owner: folder, useCgroups: true });
  atEnd(sandboxes.close);
  const local = await startLocalLambda({ sandboxes, folder, concurrency, secretsManager });
  atEnd(local.close);
  return { ...local, folder };
}

/** A runner whose orgs all have one account. `logs` grows with what its functions log. */
export function lambdaRunner(connection, { streams }) {
  const account = new Account({ ...localAttachment("acme"), streams }, connection, ownNode());
  const attached = Promise.resolve(account);
  const runner = new LambdaRunner({
    accountOf: () => attached,
    egressOf: () => "open",
    services: { url: undefined },
    codeRoot: scratch(),
    log: () => {},
    describe: () => "a test's",
  });
  atEnd(() => runner.close().then(() => account.close()));
  return runner;
}
