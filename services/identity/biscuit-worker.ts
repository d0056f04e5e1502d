/** The thread that signs and checks Biscuits. The library leaks on each operation, and Datalog can run for long. */
import { getHeapStatistics } from "node:v8";
import { parentPort } from "node:worker_threads";
import {
  authorizer,
  Biscuit,
  biscuit,
  KeyPair,
  PrivateKey,
  rule,
  SignatureAlgorithm,
} from "@biscuit-auth/biscuit-wasm";
import { MIB } from "../../model/limits.ts";
import { type Check, Claims, type Job, type Mint, type Report, type Verdict } from "./biscuit-jobs.ts";

const SPENT_AT_BYTES = 32 * MIB;
const MOST_BLOCKS = 8;
/** The time is by the wall clock, so it leaves room for a busy machine. */
const RUN_LIMITS = { max_facts: 200, max_iterations: 10, max_time_micro: 500_000 };

function mint({ keyId, seed, claims, expiresAt }: Mint): string {
  using key = PrivateKey.fromBytes(seed, SignatureAlgorithm.Ed25519);
  // The tag passes each value as a parameter.
  const builder = biscuit`
    token(${claims.id});
    org(${claims.org});
    project(${claims.project}, ${claims.projectId});
    environment(${claims.environment});
    function(${claims.function});
    version(${claims.version});
    revision(${claims.revision});
    invocation(${claims.invocation});
    operations(${new Set(claims.operations)});
    check if time($time), $time <= ${new Date(expiresAt)};
    check if operation($operation), operations($allowed), $allowed.contains($operation);`;
  builder.setRootKeyId(keyId);
  using token = builder.build(key);
  return token.toBase64();
}

function check({ seed, biscuit: text, now }: Check): Verdict {
  using key = PrivateKey.fromBytes(seed, SignatureAlgorithm.Ed25519);
  using pair = KeyPair.fromPrivateKey(key);
  using root = pair.getPublicKey();
  using token = unlessRefused(() => Biscuit.fromBase64(text, root));
  if (!token || token.countBlocks() > MOST_BLOCKS) return null;
  const claims = unlessRefused(() => claimsOf(token));
  if (!claims) return null;
  const isAttenuated = token.countBlocks() > 1;
  if (isAttenuated) claims.operations = claims.operations.filter((it) => allows(token, it, now));
  return { claims, isAttenuated };
}

/** A query sees the facts of the first block alone. */
function claimsOf(token: Biscuit): Claims {
  using world = authorizer``.buildAuthenticated(token);
  using query = rule`
    claims($id, $org, $project, $projectId, $environment, $function, $version, $revision, $invocation, $operations) <-
      token($id), org($org), project($project, $projectId), environment($environment), function($function),
      version($version), revision($revision), invocation($invocation), operations($operations)`;
  using found = world.queryWithLimits(query, RUN_LIMITS)[0];
  const terms = found.terms().map((term: unknown) => (term instanceof Set ? [...term] : term));
  return Claims.parse(Object.fromEntries(Object.keys(Claims.shape).map((name, at) => [name, terms[at]])));
}

function allows(token: Biscuit, operation: string, now: number): boolean {
  const request = authorizer`time(${new Date(now)}); operation(${operation}); allow if true;`;
  using world = unlessRefused(() => request.buildAuthenticated(token));
  return unlessRefused(() => world?.authorizeWithLimits(RUN_LIMITS)) !== undefined;
}

/** The library refuses by throwing plain data. An `Error` is a panic, after which this thread is not to be trusted. */
function unlessRefused<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch (thrown) {
    if (thrown instanceof Error) throw thrown;
    return undefined;
  }
}

function report(message: Report): void {
  parentPort?.postMessage(message);
}

parentPort?.on("message", (job: Job) => {
  const answer = "mint" in job ? mint(job.mint) : check(job.check);
  report({ answer, isSpent: getHeapStatistics().external_memory > SPENT_AT_BYTES });
});
report("ready");
