import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { Fleet } from "./fleet.js";
import { failure } from "./memory-leases.js";

// Time is simulated and every run is the same, so only the share of a CPU decides how long these take.
vi.setConfig({ testTimeout: 900_000 });

/** Drives a fleet through faults, and knows which replicas should be at work once they have passed. */
function scenario(seed, start) {
  const fleet = new Fleet(seed);
  const { clock } = fleet;
  const below = (limit) => Math.floor(clock.random() * limit);
  const live = [];
  const any = () => live[below(live.length)];
  const remove = () => (live.length > 1 ? live.splice(below(live.length), 1)[0] : undefined);
  const briefly = (begin, end) => {
    const replica = any();
    begin(replica);
    clock.after(below(30_000), () => live.includes(replica) && end(replica));
  };
  const usualLatency = () => 1 + below(20);
  const acts = {
    join() {
      const replica = start(fleet, { drainMs: below(3_000), skewMs: below(7_200_000) - 3_600_000 });
      replica.latencyMs = usualLatency;
      live.push(replica);
    },
    leave: () => remove()?.stop(),
    kill: () => remove()?.freeze(),
    deleteMember() {
      const members = fleet.server.all().filter(({ metadata }) => metadata.name.includes("-member-"));
      fleet.server.delete(members[below(members.length)]?.metadata.name);
    },
    stall: () =>
      briefly(
        (replica) => replica.freeze(),
        (replica) => replica.resume(),
      ),
    partition: () =>
      briefly(
        (replica) => replica.partition(),
        (replica) => replica.heal(),
      ),
    flake: () =>
      briefly(
        (replica) => (replica.fault = () => ["lose reply", "hang", failure(500, "InternalError")][below(6)]),
        (replica) => replica.heal(),
      ),
    lag: () =>
      briefly(
        (replica) => (replica.latencyMs = () => below(below(12_000))),
        (replica) => (replica.latencyMs = usualLatency),
      ),
  };
  const chaos = async (steps, gapMs) => {
    const choices = [acts.join, ...Object.values(acts)];
    for (let step = 0; step < steps; step++) {
      choices[below(choices.length)]();
      await fleet.advance(below(gapMs));
    }
  };
  return { fleet, live, acts, chaos, below };
}

function expectEven({ fleet, live }, shards) {
  expect(fleet.overlaps).toEqual([]);
  const held = live.map((replica) => replica.held);
  expect(new Set(held.flat()).size).toBe(shards);
  const counts = held.map(({ length }) => length);
  expect(Math.max(...counts) - Math.min(...counts)).toBeLessThanOrEqual(1);
  expect(fleet.server.all()).toHaveLength(shards + live.length);
  expect(live.filter(({ outcome, status }) => outcome || status.draining.length > 0)).toEqual([]);
}

test("100 replicas share 150 shards evenly, move the fewest, and never overlap", async () => {
  const run = scenario(1, (fleet, options) => fleet.shard({ shards: 150, ...options }));
  const { fleet, live, acts } = run;
  for (let count = 0; count < 100; count++) acts.join();
  await fleet.advance(10_000);
  expectEven(run, 150);

  /** Only the shards that a newcomer ends with, or that a leaver had, may change hands. */
  const expectFewestMoves = async (act, waitMs) => {
    const before = new Map(live.map((replica) => [replica, replica.held]));
    fleet.gains.length = 0;
    act();
    await fleet.advance(waitMs);
    expectEven(run, 150);
    const needed = [
      ...live.filter((replica) => !before.has(replica)).flatMap(({ held }) => held),
      ...[...before].flatMap(([replica, held]) => (live.includes(replica) ? [] : held)),
    ];
    expect(needed.length).toBeGreaterThan(0);
    expect(fleet.gains.toSorted()).toEqual(needed.toSorted());
  };
  await expectFewestMoves(acts.join, 4_000);
  await expectFewestMoves(acts.leave, 4_000);
  await expectFewestMoves(acts.kill, 18_000);
  await expectFewestMoves(acts.join, 4_000);

  await run.chaos(32, 500);
  await fleet.advance(60_000);
  expectEven(run, 150);
});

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
