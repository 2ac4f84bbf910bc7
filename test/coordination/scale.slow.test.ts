import { expect, test, vi } from "vitest";
import { expectEven, scenario } from "./scenario.js";

// Time is simulated and every run is the same, so only the share of a CPU decides how long this takes.
vi.setConfig({ testTimeout: 900_000 });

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
