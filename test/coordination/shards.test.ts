import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { deferred, whenAborted } from "../../src/core/async.js";
import { LeaseLostError, UsageError } from "../../src/core/errors.js";
import { Fleet } from "./fleet.js";
import { failure } from "./memory-leases.js";

let fleet: Fleet;
beforeEach(() => void (fleet = new Fleet()));
afterEach(() => expect(fleet.overlaps).toEqual([]));

/** Enough for a few rounds of writes, and far less than any Lease timing. */
const momentMs = 100;

const shares = (...replicas) => replicas.map(({ held }) => held.length);
const memberLeases = () => fleet.server.all().filter(({ metadata }) => metadata.name.includes("-member-"));
const memberLeaseOf = ({ status }) =>
  memberLeases().find(({ spec }) => spec.holderIdentity === status.identity).metadata.name;

async function settled(count, options = {}) {
  const replicas = Array.from({ length: count }, () => fleet.shard(options));
  await fleet.advance(20_000 + (options.drainMs ?? 0));
  fleet.gains.length = 0;
  return replicas;
}

describe("sharing", () => {
  test("a lone replica takes every shard at once, and each key has one", async () => {
    const replica = fleet.shard();
    await fleet.advance(momentMs);
    expect(replica.held).toHaveLength(8);
    expect(replica.joins).toBe(1);
    for (const key of ["a/b", "a/c", "node-1", ""]) {
      expect(replica.tenures.filter((tenure) => tenure.covers(key))).toHaveLength(1);
    }
  });

  test("by namespace, a shard covers whole namespaces", async () => {
    const [{ tenures }] = await settled(1, { by: "namespace" });
    const owner = (key) => tenures.find((tenure) => tenure.covers(key)).name;
    expect(new Set(["team/", "team/a", "team/b", "team/c"].map(owner)).size).toBe(1);
    expect(new Set(["a", "b", "c", "d", "e"].map(owner)).size).toBeGreaterThan(1);
  });

  test("a newcomer gets its share only after the holder has drained, and nothing else moves", async () => {
    const [a, b] = await settled(2, { drainMs: 30_000 });
    const c = fleet.shard();
    await fleet.advance(29_999);
    expect(shares(a, b, c)).toEqual([4, 4, 0]);
    expect([a.status.draining.length, b.status.draining.length]).toEqual([1, 1]);
    await fleet.advance(momentMs);
    expect(shares(a, b, c)).toEqual([3, 3, 2]);
    expect(fleet.gains).toHaveLength(2);
  });

  test("replicas beyond the shard count stand by", async () => {
    const [a, b, c] = await settled(3, { shards: 2 });
    expect(shares(a, b, c)).toEqual([1, 1, 0]);
    a.stop();
    await fleet.advance(momentMs);
    expect(shares(b, c)).toEqual([1, 1]);
  });

  test("at rest a replica sends one update for each retryMs, however many shards it holds", async () => {
    const replicas = await settled(3, { shards: 256 });
    for (const replica of replicas) replica.requests.length = 0;
    await fleet.advance(60_000);
    for (const replica of replicas) {
      expect(replica.requests).toEqual(Array(30).fill(`update ${memberLeaseOf(replica)}`));
      expect(replica.logger.text("warn", "error")).toBe("");
    }
  });

  test("the status says who holds what", async () => {
    const [a, b] = await settled(2, { shards: 3 });
    expect(b.status).toEqual({
      name: "app",
      shards: 3,
      by: "key",
      identity: "replica-1_0",
      joined: true,
      held: [2],
      draining: [],
      members: [
        { identity: "replica-0_0", leaving: false, shards: [0, 1] },
        { identity: "replica-1_0", leaving: false, shards: [2] },
      ],
      unassigned: [],
    });
    expect(b.measured).toEqual(["app-shard-2 held"]);
    expect(a.logger.text("info")).toContain("Holding 2 of 3 shards");
    b.partition();
    await fleet.advance(10_000);
    expect(b.status).toMatchObject({ joined: false, held: [] });
  });
});

describe("leaving", () => {
  test("a rolling restart waits for no Lease to expire", async () => {
    let replicas = await settled(3);
    for (const old of replicas) {
      replicas = [...replicas.slice(1), fleet.shard()];
      old.stop();
      await fleet.advance(momentMs);
      expect(old.outcome).toBe("stopped");
      expect(shares(...replicas).sort()).toEqual([2, 3, 3]);
    }
    expect(memberLeases()).toHaveLength(3);
  });

  test("a shard that is slow to drain holds up no other", async () => {
    const slow = deferred();
    const work = (tenure) => (tenure.name === "app-shard-0" ? slow.promise : whenAborted(tenure.draining));
    const [a, b] = await settled(2, { work });
    a.stop();
    await fleet.advance(momentMs);
    expect(shares(a, b)).toEqual([1, 7]);
    await fleet.advance(60_000);
    expect(shares(a, b)).toEqual([1, 7]);
    slow.resolve();
    await fleet.advance(momentMs);
    expect(shares(a, b)).toEqual([0, 8]);
  });

  test("the last replica leaves vacant shards, and no timer or watch", async () => {
    const [replica] = await settled(1);
    replica.stop();
    await fleet.advance(momentMs);
    expect(fleet.server.all().map(({ spec }) => spec.holderIdentity)).toEqual(Array(8).fill(""));
    expect([fleet.clock.pendingTimers, fleet.server.watchers]).toEqual([0, 0]);
  });

  test("an unreachable server delays it by the time limits of two requests", async () => {
    const [replica] = await settled(1);
    replica.partition();
    replica.stop();
    await fleet.advance(10_000 + momentMs);
    expect(replica.outcome).toBe("stopped");
    expect([fleet.clock.pendingTimers, fleet.server.watchers]).toEqual([0, 0]);
  });

  test("stopping at any moment of joining leaves nothing held", async () => {
    for (let ms = 0; ms <= 100; ms += 5) {
      const replica = fleet.shard();
      replica.latencyMs = () => 10;
      await fleet.advance(ms);
      replica.stop();
      await fleet.advance(500);
      expect(replica.outcome).toBe("stopped");
      expect(fleet.server.all().filter(({ spec }) => spec.holderIdentity)).toEqual([]);
    }
  });

  test("failed work hands every shard over and rejects with its error", async () => {
    const [a] = await settled(1);
    const error = new Error("broken");
    const b = fleet.shard({ work: () => Promise.reject(error) });
    await fleet.advance(momentMs);
    expect(b.outcome).toBe(error);
    expect(shares(a)).toEqual([8]);
  });
});

describe("faults", () => {
  test("only a dead replica's shards move, once its Lease has run out, and one replica deletes that", async () => {
    const [a, b, c] = await settled(3);
    const orphans = b.held;
    b.freeze();
    await fleet.advance(14_999);
    expect(fleet.gains).toEqual([]);
    await fleet.advance(momentMs);
    expect(fleet.gains.toSorted()).toEqual(orphans.toSorted());
    expect(shares(a, c)).toEqual([4, 4]);
    expect(memberLeases()).toHaveLength(2);
    expect([...a.requests, ...c.requests].filter((request) => request.startsWith("delete"))).toHaveLength(1);
  });

  test("a replica that was taken for dead refuses writes and rejoins under a new identity", async () => {
    const [a, b] = await settled(2);
    b.freeze();
    await fleet.advance(30_000);
    expect(() => b.tenures[0].assertHeld()).toThrow(LeaseLostError);
    b.resume();
    await fleet.advance(2_000 + momentMs);
    expect(shares(a, b)).toEqual([4, 4]);
    expect(b).toMatchObject({ outcome: undefined, joins: 1, status: { identity: "replica-1_1" } });
  });

  test("after an outage of the server, each replica returns to its own shards", async () => {
    const replicas = await settled(3);
    const before = replicas.map(({ held }) => held.toSorted());
    for (const replica of replicas) replica.partition();
    await fleet.advance(60_000);
    expect(shares(...replicas)).toEqual([0, 0, 0]);
    for (const replica of replicas) {
      replica.heal();
      await fleet.advance(4_000);
    }
    await fleet.advance(10_000);
    expect(replicas.map(({ held }) => held.toSorted())).toEqual(before);
    expect(fleet.gains).toHaveLength(8);
  });

  test.each([
    ["go silent", (replica) => (replica.deaf = true)],
    ["are refused", (replica) => (replica.fault = (verb) => verb === "watch" && failure(403, "Forbidden"))],
  ])("a replica whose watches %s loses nothing and evicts nobody", async (_, breakWatches) => {
    const a = fleet.shard();
    breakWatches(a);
    await fleet.advance(5_000);
    const b = fleet.shard();
    await fleet.advance(60_000);
    expect(shares(a, b)).toEqual([4, 4]);
    expect(fleet.gains).toHaveLength(12);
    expect(a.logger.lines.filter(({ level }) => level === "error").length).toBeLessThanOrEqual(1);
  });

  test("a replica that can write but not read gives way", async () => {
    const [a, b] = await settled(2);
    b.deaf = true;
    b.fault = (verb) => verb === "list" && "hang";
    await fleet.advance(20_000);
    expect(shares(a, b)).toEqual([8, 0]);
  });

  test("a renewal that comes just before the eviction keeps the member", async () => {
    const [a, b] = await settled(2);
    b.freeze();
    await fleet.advance(14_500);
    a.latencyMs = () => 400;
    await fleet.advance(600);
    b.resume();
    await fleet.advance(30_000);
    expect(a.requests).toContain(`delete ${memberLeaseOf(b)}`);
    expect(b.status.identity).toBe("replica-1_0");
    expect(shares(a, b)).toEqual([4, 4]);
  });

  test("lost replies to joins, claims and releases do no harm", async () => {
    const [a] = await settled(1);
    const b = fleet.shard();
    a.fault = b.fault = (verb, name) => (verb === "create" || name.includes("-shard-")) && "lose reply";
    await fleet.advance(5_000);
    expect(shares(a, b)).toEqual([4, 4]);
    expect(memberLeases()).toHaveLength(2);
  });

  test("work does not restart on a shard whose release is still on its way", async () => {
    const [a] = await settled(1, { shards: 2 });
    const delays = [1_500];
    a.latencyMs = () => delays.shift() ?? 0;
    const b = fleet.shard({ shards: 2 });
    await fleet.advance(100);
    b.stop();
    await fleet.advance(1_000);
    expect(shares(a)).toEqual([1]);
    await fleet.advance(400 + momentMs);
    expect(shares(a)).toEqual([2]);
  });

  test("a deleted shard Lease is made again by its holder", async () => {
    const [a, b] = await settled(2);
    const [name] = b.held;
    fleet.server.delete(name);
    await fleet.advance(momentMs);
    expect(b.tenures[0].lost.reason.message).toContain("was deleted");
    expect(fleet.gains).toEqual([name]);
    expect(shares(a, b)).toEqual([4, 4]);
  });

  test("deleting every Lease while a holder is cut off causes no overlap", async () => {
    const [a, b, c] = await settled(3);
    b.partition();
    for (const { metadata } of fleet.server.all()) fleet.server.delete(metadata.name);
    await fleet.advance(15_000 + momentMs);
    expect(shares(a, b, c)).toEqual([4, 0, 4]);
  });

  test("the shards of a member whose Lease someone deleted rest until its last renewal runs out", async () => {
    const [a, b] = await settled(2);
    b.partition();
    fleet.server.delete(memberLeaseOf(b));
    await fleet.advance(14_999);
    expect(shares(a, b)).toEqual([4, 0]);
    await fleet.advance(momentMs);
    expect(shares(a, b)).toEqual([8, 0]);
  });

  test("a shard given to a stranger is lost at once, alone, and comes back", async () => {
    const [replica] = await settled(1);
    fleet.server.edit("app-shard-3", { holderIdentity: "stranger" });
    await fleet.advance(0);
    expect(replica.held).toHaveLength(7);
    expect(replica.logger.text("warn")).toContain("someone else changed its holder");
    await fleet.advance(15_000 + momentMs);
    expect(fleet.gains).toEqual(["app-shard-3"]);
  });

  test("a newcomer waits out a holder whose member Lease it never saw", async () => {
    const [a] = await settled(1);
    a.partition();
    fleet.server.delete(memberLeaseOf(a));
    const b = fleet.shard();
    await fleet.advance(14_999);
    expect(b.status.unassigned).toHaveLength(8);
    await fleet.advance(momentMs);
    expect(shares(a, b)).toEqual([0, 8]);
  });

  test("members that cannot be deleted are reported once and hold up no claim", async () => {
    const forbidDeletes = (verb) => verb === "delete" && failure(403, "Forbidden");
    const a = fleet.shard();
    a.fault = forbidDeletes;
    for (let restarts = 0; restarts < 12; restarts++) {
      const [b] = await settled(1);
      b.fault = forbidDeletes;
      b.stop();
      await fleet.advance(5_000);
      expect(shares(a)).toEqual([8]);
    }
    expect(a.logger.text("error")).toMatch(/^error Cannot delete the Leases of dead replicas. Grant[^\n]*$/);
    a.heal();
    await fleet.advance(20_000);
    expect(memberLeases()).toHaveLength(1);
  });

  test("a shard's name that an unlabelled Lease has taken is reported once", async () => {
    fleet.server.create({ metadata: { name: "app-shard-3" } });
    const [replica] = await settled(1);
    expect(replica.status.unassigned).toEqual([3]);
    expect(replica.logger.text("warn")).toMatch(/^warn Cannot claim shards[^\n]*AlreadyExists[^\n]*$/);
  });
});

describe("a changed layout", () => {
  test.each([
    [{ shards: 16 }, "16 shards by key"],
    [{ shards: 4 }, "4 shards by key"],
    [{ by: "namespace" }, "8 shards by namespace"],
  ])("%j is refused before any write, with the steps to migrate", async (options, words) => {
    await settled(1);
    const replica = fleet.shard(options);
    await fleet.advance(momentMs);
    expect(replica.outcome).toBeInstanceOf(UsageError);
    expect(replica.outcome.message).toContain(`set to ${words}`);
    expect(replica.outcome.message).toContain("records 8 shards by key");
    expect(replica.outcome.message).toContain("kubectl delete leases -n ops -l keelson.dev/sharding=app");
    expect(replica.requests).toEqual(["list", "watch"]);
    expect(replica.joins).toBe(0);
  });

  test("is refused with no replica running, until the Leases are deleted", async () => {
    const [old] = await settled(1);
    old.stop();
    const [early] = await settled(1, { shards: 16 });
    expect(early.outcome).toBeInstanceOf(UsageError);
    for (const { metadata } of fleet.server.all()) fleet.server.delete(metadata.name);
    expect(shares(...(await settled(1, { shards: 16 })))).toEqual([16]);
  });

  test.each([0, 5, 15, 25, 35])("two layouts that start %i ms apart never both work", async (ms) => {
    const a = fleet.shard();
    a.latencyMs = () => 10;
    await fleet.advance(ms);
    const b = fleet.shard({ by: "namespace" });
    b.latencyMs = () => 10;
    await fleet.advance(5_000);
    const refused = [a, b].filter(({ outcome }) => outcome instanceof UsageError);
    expect(refused.length).toBeGreaterThan(0);
    for (const replica of refused) expect(replica).toMatchObject({ joins: 0, tenures: [] });
    expect(memberLeases()).toHaveLength(2 - refused.length);
  });
});
