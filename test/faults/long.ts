/** `npm run faults`. It goes through Vitest, on which the tests' support depends. */
import { randomInt } from "node:crypto";
import { Command, InvalidArgumentError } from "commander";
import { startVitest } from "vitest/node";

function amount(text) {
  if (!/^\d+(?:\.\d+)?$/.test(text)) throw new InvalidArgumentError("It must be a number, 0 or more.");
  return Number(text);
}

const { seed, minutes, ...parts } = new Command("npm run faults --")
  .description("Call functions on every runner while faults befall the server, and check its promises.")
  .option("--seed <number>", "chooses the faults; by default, any", amount, randomInt(1_000_000))
  .option("--minutes <number>", "how long to go on; with 0, each kind of fault occurs once", amount, 10)
  .option("--wasm", "also call a Wasm component")
  .option("--knative", "also call a function on Knative")
  .option("--cluster", "run a gateway, two nodes and a worker in place of one server")
  .parse()
  .opts();

console.log(`Seed ${seed}`);
await startVitest(["test/faults/faults.test.ts"], {
  watch: false,
  disableConsoleIntercept: true,
  provide: { faultRun: { seed, minutes, parts } },
});
