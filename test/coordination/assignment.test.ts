import fc from "fast-check";
import { expect, test } from "vitest";
import { assign } from "../../src/coordination/shards/assignment.js";
import {
  memberLeaseName,
  metadataFor,
  shardLeaseName,
  shardOf,
} from "../../src/coordination/shards/format.js";

const names = ["a", "b", "c", "d", "e", "f"];
const members = fc.shuffledSubarray(names, { minLength: 1 });
const holders = fc.array(fc.constantFrom(undefined, ...names), { minLength: 1, maxLength: 40, size: "max" });
const count = (list, member) => list.filter((holder) => holder === member).length;
const check = (property) => fc.assert(property, { seed: 1, numRuns: 500 });

test("every shard gets a member, shares differ by at most one, and no even plan keeps more in place", () => {
  check(
    fc.property(holders, members, (holders, members) => {
      const plan = assign(holders, members);
      expect(plan.every((member) => members.includes(member))).toBe(true);
      const shares = members.map((member) => count(plan, member));
      expect(Math.max(...shares) - Math.min(...shares)).toBeLessThanOrEqual(1);

      const descending = (a, b) => b - a;
      const had = members.map((member) => count(holders, member)).sort(descending);
      const mostKept = shares.sort(descending).reduce((sum, share, at) => sum + Math.min(share, had[at]), 0);
      expect(plan.filter((member, shard) => member === holders[shard])).toHaveLength(mostKept);
    }),
  );
});

test("replicas agree on the plan at every stage of carrying it out", () => {
  const stages = fc.array(fc.nat(2), { minLength: 40, maxLength: 40 });
  check(
    fc.property(holders, members, stages, (holders, members, stages) => {
      const plan = assign(holders, members);
      const midway = holders.map((holder, shard) =>
        holder === plan[shard] ? holder : [holder, undefined, plan[shard]][stages[shard]],
      );
      expect(assign(midway, members.toReversed())).toEqual(plan);
    }),
  );
});

test("with no members nothing is assigned", () => {
  expect(assign(["a", undefined], [])).toEqual([undefined, undefined]);
});

test("similar names spread evenly over the shards", () => {
  const counts = Array(32).fill(0);
  for (let n = 0; n < 32_000; n++) counts[shardOf({ shards: 32, by: "key" }, `team-${n % 10}/app-${n}`)]++;
  expect(Math.min(...counts)).toBeGreaterThan(900);
  expect(Math.max(...counts)).toBeLessThan(1_100);
});

test("the stored format is as running replicas of every version expect it", () => {
  const layout = { name: "app", shards: 1000, by: "key" } as const;
  const keys = ["default/web", "default/db", "node-1"];
  expect(keys.map((key) => shardOf(layout, key))).toEqual([52, 227, 164]);
  expect(keys.map((key) => shardOf({ ...layout, by: "namespace" }, key))).toEqual([652, 652, 164]);
  expect(memberLeaseName(layout, "host_1")).toBe("app-member-c5afae8293fe903f");
  expect(metadataFor(layout, shardLeaseName(layout, 7))).toEqual({
    name: "app-shard-7",
    labels: { "keelson.dev/sharding": "app" },
    annotations: { "keelson.dev/shards": "1000", "keelson.dev/shard-by": "key" },
  });
});
