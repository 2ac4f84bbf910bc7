import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { expectEven, scenario } from "./scenario.js";

// Time is simulated and every run is the same, so only the share of a CPU decides how long these take.
vi.setConfig({ testTimeout: 900_000 });

test("small groups recover from any run of faults and never overlap", async () => {
  const property = fc.asyncProperty(fc.nat(), fc.integer({ min: 1, max: 12 }), async (seed, shards) => {
    const run = scenario(seed, (fleet, options) => fleet.shard({ shards, ...options }));
    run.acts.join();
    await run.chaos(40, 8_000);
    await run.fleet.advance(90_000);
    expectEven(run, shards);
  });
  await fc.assert(property, { seed: 1, numRuns: 30, endOnFailure: true });
});

test("an election never has two leaders, and ends with one", async () => {
  const property = fc.asyncProperty(fc.nat(), async (seed) => {
    const { fleet, acts, chaos } = scenario(seed, (fleet, options) => fleet.elect(options));
    acts.join();
    await chaos(40, 8_000);
    await fleet.advance(60_000);
    acts.join();
    await fleet.advance(20_000);
    expect(fleet.overlaps).toEqual([]);
    expect(fleet.replicas.flatMap(({ held }) => held)).toEqual(["app"]);
  });
  await fc.assert(property, { seed: 1, numRuns: 30, endOnFailure: true });
});
