import { expect, test, vi } from "vitest";
import { ServiceError } from "../../bootstrap/env/ask.ts";
import { SecretCache } from "../../bootstrap/lambda/secrets/cache.ts";

function cached() {
  const clock = { now: 0 };
  const cache = new SecretCache(() => clock.now);
  const fetch = vi.fn(async () => `value ${fetch.mock.calls.length}`);
  const readAt = (now, stamp = "first") => {
    clock.now = now;
    return cache.read("KEY", stamp, fetch).catch((error) => error.code);
  };
  return { fetch, readAt };
}

test("misses at once share a fetch, whose value holds for a minute or until the secret is set", async () => {
  const { readAt } = cached();
  expect(await Promise.all([readAt(0), readAt(0)])).toEqual(["value 1", "value 1"]);
  expect([await readAt(59_999), await readAt(60_000)]).toEqual(["value 1", "value 2"]);
  expect(await readAt(60_001, "second")).toBe("value 3");
});

test("a failure holds for five seconds", async () => {
  const { fetch, readAt } = cached();
  fetch.mockRejectedValueOnce(new ServiceError("NOT_FOUND", "gone"));
  expect([await readAt(0), await readAt(4999), await readAt(5000)]).toEqual([
    "NOT_FOUND",
    "NOT_FOUND",
    "value 2",
  ]);
});

test.each([
  ["UNAVAILABLE", "first", "value 1"],
  ["UNAVAILABLE", "second", "UNAVAILABLE"],
  ["FORBIDDEN", "first", "FORBIDDEN"],
])("when a renewal is %s and the stamp is the %s, a read gives %s", async (code, stamp, result) => {
  const { fetch, readAt } = cached();
  await readAt(0);
  fetch.mockRejectedValue(new ServiceError(code, "failed"));
  expect(await readAt(60_000, stamp)).toBe(result);
});
