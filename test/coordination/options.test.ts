import { expect, test } from "vitest";
import { checkElectionOptions } from "../../src/coordination/election/election.js";
import { checkShardingOptions } from "../../src/coordination/shards/shards.js";
import { UsageError } from "../../src/core/errors.js";

test.each([
  [true, /expected an options object/],
  [{}, /name must be .* but is undefined/],
  [{ name: "My App" }, /name must be .* but is "My App"/],
  [{ name: "a".repeat(254) }, /name must be at most/],
  [{ name: "app", namespace: "" }, /namespace must be/],
  [{ name: "app", leaseSeconds: 15 }, /unknown option "leaseSeconds"/],
  [{ name: "app", retryMs: 0 }, /retryMs must be a finite number of at least 1/],
  [{ name: "app", leaseMs: "15s" }, /leaseMs must be a finite number/],
  [{ name: "app", leaseMs: 1e15 }, /leaseMs must be at most/],
  [{ name: "app", leaseMs: 10_000 }, /leaseMs \(10000\) must be greater than renewDeadlineMs \(10000\)/],
  [{ name: "app", renewDeadlineMs: 2_400 }, /must be greater than 1.2 times retryMs \(2000\)/],
])("election and sharding both refuse case %#", (options, message) => {
  for (const check of [checkElectionOptions, checkShardingOptions]) {
    expect(() => check(options)).toThrow(UsageError);
    expect(() => check(options)).toThrow(message);
  }
});

test.each([
  [{ name: "a".repeat(64) }, /name must be at most 63/],
  [{ shards: 0 }, /shards must be a whole number of at least 1/],
  [{ shards: 1.5 }, /shards must be a whole number/],
  [{ shards: 1025 }, /shards must be at most 1024/],
  [{ by: "uid" }, /by must be "key", "namespace" or "cluster", but is "uid"/],
])("sharding refuses %j", (options, message) => {
  expect(() => checkShardingOptions({ name: "app", ...options })).toThrow(message);
});

test("dotted names and short durations are accepted", () => {
  const options = {
    name: "app.example.com",
    namespace: "ops",
    leaseMs: 600,
    renewDeadlineMs: 400,
    retryMs: 50,
  };
  expect(() => checkElectionOptions(options)).not.toThrow();
  expect(() => checkShardingOptions({ ...options, shards: 1024, by: "namespace" })).not.toThrow();
});
