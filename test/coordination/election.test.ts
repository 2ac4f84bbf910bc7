import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { deferred } from "../../src/core/async.js";
import { LeaseLostError } from "../../src/core/errors.js";
import { Fleet, isHeld } from "./fleet.js";
import { failure } from "./memory-leases.js";

let fleet: Fleet;
beforeEach(() => void (fleet = new Fleet()));
afterEach(() => expect(fleet.overlaps).toEqual([]));

const spec = () => fleet.server.get("app").spec;
const never = () => deferred().promise;

async function leaderAndStandby(options = {}, standbyOptions = {}) {
  const leader = fleet.elect(options);
  await fleet.advance(0);
  const standby = fleet.elect(standbyOptions);
  await fleet.advance(0);
  return [leader, standby];
}

describe("winning", () => {
  test("the first candidate leads at once, and writes client-go's record", async () => {
    const [leader, standby] = await leaderAndStandby();
    expect(spec()).toEqual({
      holderIdentity: "replica-0_0",
      leaseDurationSeconds: 15,
      acquireTime: "2030-01-01T00:00:00.000000Z",
      renewTime: "2030-01-01T00:00:00.000000Z",
      leaseTransitions: 0,
    });
    expect(leader.tenures[0].covers("any/key")).toBe(true);
    expect(standby.tenures).toEqual([]);
  });

  test("leading costs one update for each retryMs, and standing by one get", async () => {
    const [leader, standby] = await leaderAndStandby();
    await fleet.advance(60_000);
    expect(leader.requests.slice(2)).toEqual(Array(30).fill("update app"));
    expect(new Set(standby.requests)).toEqual(new Set(["get app"]));
    expect(standby.requests.length).toBeLessThanOrEqual(31);
    expect(standby.logger.lines.map(({ message }) => message)).toEqual(["Standing by"]);
    expect(spec()).toMatchObject({ acquireTime: "2030-01-01T00:00:00.000000Z", leaseTransitions: 0 });
  });

  test("of candidates that race, one wins and none complains", async () => {
    const all = [fleet.elect(), fleet.elect(), fleet.elect()];
    await fleet.advance(30_000);
    expect(fleet.gains).toEqual(["app"]);
    expect(all.map(({ logger }) => logger.text("warn", "error"))).toEqual(["", "", ""]);
  });

  test.each([-3_600_000, 3_600_000])(
    "expiry ignores a holder's clock that is off by %i ms",
    async (skewMs) => {
      const [leader, standby] = await leaderAndStandby({ skewMs });
      await fleet.advance(60_000);
      leader.freeze();
      await fleet.advance(14_999);
      expect(standby.held).toEqual([]);
      await fleet.advance(2_401);
      expect(standby.held).toEqual(["app"]);
      expect(spec().leaseTransitions).toBe(1);
    },
  );

  test("renewals are seen even if the wall clock stands still", async () => {
    const [leader] = await leaderAndStandby({ date: () => new Date(0) });
    await fleet.advance(60_000);
    expect(leader.held).toEqual(["app"]);
  });

  test("a standby waits for the holder's duration, not its own", async () => {
    const [leader, standby] = await leaderAndStandby({ leaseMs: 60_000, renewDeadlineMs: 50_000 });
    leader.freeze();
    await fleet.advance(59_999);
    expect(standby.held).toEqual([]);
    await fleet.advance(1);
    expect(standby.held).toEqual(["app"]);
  });

  test("a duration under a second is rounded up", async () => {
    const timing = { leaseMs: 400, renewDeadlineMs: 300, retryMs: 50 };
    const [leader, standby] = await leaderAndStandby(timing, timing);
    await fleet.advance(5_000);
    expect(spec()).toMatchObject({ leaseDurationSeconds: 1, leaseTransitions: 0 });
    leader.freeze();
    await fleet.advance(1_100);
    expect(standby.held).toEqual(["app"]);
  });

  test("a win whose reply was lost is picked up at the next try", async () => {
    const replica = fleet.elect();
    replica.fault = (verb) => verb === "create" && "lose reply";
    await fleet.advance(2_400);
    expect(replica.held).toEqual(["app"]);
    expect(spec().leaseTransitions).toBe(0);
  });

  test("fields that others set are kept", async () => {
    fleet.server.create({ metadata: { name: "app", labels: { team: "a" } }, spec: { preferredHolder: "x" } });
    const replica = fleet.elect();
    await fleet.advance(5_000);
    replica.stop();
    await fleet.advance(0);
    expect(fleet.server.get("app")).toMatchObject({
      metadata: { labels: { team: "a" } },
      spec: { preferredHolder: "x", leaseTransitions: 1 },
    });
  });
});

describe("losing", () => {
  test("the deadline counts from before the renewal was sent", async () => {
    const leader = fleet.elect();
    await fleet.advance(0);
    leader.latencyMs = () => 900;
    await fleet.advance(3_900);
    leader.partition();
    await fleet.advance(8_099);
    expect(leader.held).toEqual(["app"]);
    await fleet.advance(1);
    const [{ lost, draining }] = leader.tenures;
    expect(leader.outcome).toBeInstanceOf(LeaseLostError);
    expect(leader.outcome.message).toMatch(/ops\/app was lost.*renewDeadlineMs \(10000\)/);
    expect(leader.outcome.cause.message).toMatch(/no answer/);
    expect(lost.reason).toBe(leader.outcome);
    expect(draining.reason).toBe(leader.outcome);
    expect(leader.measured).toEqual(["app held", "app not held"]);
    expect(fleet.clock.pendingTimers).toBe(0);
  });

  test("a stalled leader refuses writes before any timer fires, and sends nothing more", async () => {
    const leader = fleet.elect();
    await fleet.advance(0);
    fleet.clock.stall(10_000);
    expect(() => leader.tenures[0].assertHeld()).toThrow(LeaseLostError);
    await fleet.advance(0);
    expect(leader.requests).toEqual(["get app", "create app"]);
  });

  test("a reply that arrives after the deadline does not revive the term", async () => {
    const leader = fleet.elect();
    await fleet.advance(0);
    leader.latencyMs = () => 10;
    await fleet.advance(2_005);
    fleet.clock.stall(8_500);
    await fleet.advance(100);
    expect(leader.outcome).toBeInstanceOf(LeaseLostError);
  });

  test("work that hangs delays the rejection only until a standby may take over", async () => {
    const leader = fleet.elect({ work: never });
    await fleet.advance(0);
    leader.partition();
    leader.stop();
    await fleet.advance(14_999);
    expect(leader.held).toEqual([]);
    expect(leader.outcome).toBeUndefined();
    await fleet.advance(1);
    expect(leader.outcome).toBeInstanceOf(LeaseLostError);
  });

  test.each([
    ["intruder", /lost to intruder/],
    ["", /someone else released it/],
  ])("a holder changed to %j ends the term at the next renewal", async (holderIdentity, message) => {
    const leader = fleet.elect();
    await fleet.advance(0);
    const edited = fleet.server.edit("app", { holderIdentity });
    await fleet.advance(2_000);
    expect(leader.outcome.message).toMatch(message);
    expect(fleet.server.get("app")).toBe(edited);
  });

  test("lost replies and a short outage do not end the term", async () => {
    const [leader] = await leaderAndStandby();
    for (const fault of ["lose reply", "hang", failure(500, "InternalError")]) {
      leader.fault = () => fault;
      await fleet.advance(3_000);
      leader.heal();
      await fleet.advance(17_000);
    }
    expect(leader.held).toEqual(["app"]);
    expect(leader.measured).toEqual(["app held", "app slow path"]);
  });

  test("the leader makes a deleted Lease again", async () => {
    const [leader] = await leaderAndStandby();
    fleet.server.delete("app");
    await fleet.advance(60_000);
    expect(leader.held).toEqual(["app"]);
    expect(spec().holderIdentity).toBe("replica-0_0");
  });

  test("a standby waits out the holder of a deleted Lease", async () => {
    const [leader, standby] = await leaderAndStandby();
    leader.partition();
    fleet.server.delete("app");
    await fleet.advance(15_000);
    expect(standby.held).toEqual([]);
    await fleet.advance(2_400);
    expect(standby.held).toEqual(["app"]);
  });
});

describe("stopping", () => {
  test("it renews through a long drain, then releases, and the standby leads at its next try", async () => {
    const [leader, standby] = await leaderAndStandby({ drainMs: 60_000 });
    leader.stop();
    await fleet.advance(59_999);
    expect(leader.tenures[0].draining.aborted).toBe(true);
    expect(leader.held).toEqual(["app"]);
    standby.freeze();
    await fleet.advance(1);
    expect(leader.outcome).toBe("stopped");
    expect(isHeld(leader.tenures[0])).toBe(false);
    expect(spec()).toMatchObject({ holderIdentity: "", leaseDurationSeconds: 1, leaseTransitions: 0 });
    standby.resume();
    await fleet.advance(2_400);
    expect(standby.held).toEqual(["app"]);
  });

  test("it does not release a Lease that has become another's", async () => {
    const leader = fleet.elect();
    await fleet.advance(0);
    fleet.server.edit("app", { holderIdentity: "intruder" });
    leader.stop();
    await fleet.advance(0);
    expect(leader.outcome).toBe("stopped");
    expect(spec().holderIdentity).toBe("intruder");
  });

  test("a renewal that lands during the release does not defeat it", async () => {
    const leader = fleet.elect();
    await fleet.advance(0);
    const delays = [100];
    leader.latencyMs = () => delays.shift() ?? 40;
    await fleet.advance(2_001);
    leader.stop();
    await fleet.advance(1_000);
    expect(leader.requests.slice(3)).toEqual(["get app", "update app", "get app", "update app"]);
    expect(spec().holderIdentity).toBe("");
  });

  test("an unreachable server delays it by one request's time limit", async () => {
    const leader = fleet.elect();
    await fleet.advance(0);
    leader.partition();
    leader.stop();
    await fleet.advance(5_000);
    expect(leader.outcome).toBe("stopped");
    expect(leader.logger.text("warn")).toMatch(/Could not release/);
    expect(fleet.clock.pendingTimers).toBe(0);
  });

  test("a standby stops at once and writes nothing", async () => {
    const [, standby] = await leaderAndStandby();
    standby.stop();
    await fleet.advance(0);
    expect(standby.outcome).toBe("stopped");
    expect(standby.requests).toEqual(["get app"]);
  });

  test("a Lease won as the signal aborts is released unused", async () => {
    const replica = fleet.elect();
    replica.latencyMs = () => 10;
    await fleet.advance(25);
    replica.stop();
    await fleet.advance(100);
    expect(replica.tenures).toEqual([]);
    expect(spec().holderIdentity).toBe("");
  });

  test("failed work releases the Lease and rejects with its error", async () => {
    const error = new Error("broken");
    const replica = fleet.elect({ work: () => Promise.reject(error) });
    await fleet.advance(0);
    expect(replica.outcome).toBe(error);
    expect(spec().holderIdentity).toBe("");
  });

  test("work that ends early keeps the Lease until the signal aborts", async () => {
    const [leader] = await leaderAndStandby({ work: async () => undefined });
    await fleet.advance(60_000);
    expect(leader.held).toEqual(["app"]);
  });
});

test("a missing permission is logged once with its remedy, and recovers", async () => {
  const replica = fleet.elect();
  replica.fault = (verb) => verb === "create" && failure(403, "Forbidden");
  await fleet.advance(60_000);
  expect(replica.logger.lines).toHaveLength(1);
  expect(replica.logger.text("error")).toContain(
    'Grant get, create, update on leases.coordination.k8s.io in the namespace "ops"',
  );
  replica.heal();
  await fleet.advance(2_400);
  expect(replica.held).toEqual(["app"]);
});
