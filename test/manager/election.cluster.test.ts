import { LeaseLostError } from "keelson";
import { ConfigMap, Lease, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { systemClock } from "../../src/core/clock.js";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { deferred, recorder, sturdyLease, whenAborted } from "./support.js";

const cluster = useCluster();
const leaderElection = { name: "lease", ...sturdyLease };

/** A clock that can jump ahead without firing timers, as it does for a process that was paused. */
function pausable() {
  let offset = 0;
  return { ...systemClock, now: () => systemClock.now() + offset, jump: (ms) => (offset += ms) };
}

test("a standby keeps warm caches and does nothing, until the leader has drained and released", async () => {
  const { newManager, put, relay, namespace, direct, client } = await stage(cluster);
  await put("a");
  const finish = deferred();
  const leading = recorder("one", { reconcile: () => finish.promise });
  const leader = newManager({ config: direct, leaderElection, drainMs: 600_000 }).add(leading.controller);
  await leader.start();
  await leading.sees("a");

  const work = [];
  const standby = newManager({ leaderElection }).add(
    recorder("one", { reconcile: () => work.push("added") }).controller,
    { name: "task", run: () => work.push("task") },
  );
  standby.handlers.add(ConfigMap, "h", () => work.push("handler"));
  await standby.start();
  const handle = standby.engine.start(recorder("two", { reconcile: () => work.push("engine") }).controller);
  await handle.informer(ConfigMap).synced;
  expect([standby.engine.isRunning("two"), handle.informer(ConfigMap).list().length]).toEqual([true, 1]);

  const stopping = leader.stop();
  const lease = async () => (await client.get(Lease, { namespace, name: "lease" })).spec;
  const tries = () => relay.requests({ resource: "leases", namespace }).length;
  const [{ renewTime, holderIdentity }, triesBefore] = [await lease(), tries()];
  await expect.poll(async () => (await lease()).renewTime).not.toBe(renewTime);
  await expect.poll(tries).toBeGreaterThan(triesBefore + 1);
  expect([(await lease()).holderIdentity, work]).toEqual([holderIdentity, []]);

  finish.resolve();
  await stopping;
  await expect.poll(() => work.toSorted()).toEqual(["added", "engine", "handler", "task"]);
});

test("a new leader whose cache lags makes no second child", async () => {
  const { newManager, put, relay, namespace, direct, client } = await stage(cluster);
  await put("a");
  const allowed = deferred();
  const parent = (done) =>
    recorder("parent", {
      owns: [Secret],
      async reconcile(_, ctx) {
        await allowed.promise;
        if ((await ctx.owned(Secret)).length === 0)
          await ctx.create(Secret, { metadata: { generateName: "child-" } });
        done.resolve();
      },
    });
  const [firstDone, secondDone] = [deferred(), deferred()];
  const first = parent(firstDone);
  const leader = newManager({ config: direct, leaderElection }).add(first.controller);
  await leader.start();
  await first.sees("a");
  const standby = newManager({ leaderElection }).add(parent(secondDone).controller);
  await standby.start();
  await expect.poll(() => relay.openWatches({ resource: "secrets", namespace })).toHaveLength(1);

  relay.holdEvents({ resource: "secrets", namespace, times: 1 });
  allowed.resolve();
  await firstDone.promise;
  expect(standby.engine.list()[0].informer(Secret).list()).toEqual([]);
  await leader.stop();
  await secondDone.promise;
  expect(await client.list(Secret, { namespace })).toHaveLength(1);
});

test("a leader that was paused past its deadline writes nothing more, before any timer fires", async () => {
  const { newManager, put, relay, namespace } = await stage(cluster);
  await put("a");
  const clock = pausable();
  const clients = [];
  const stay = ({ client, signal }) => (clients.push(client), whenAborted(signal));
  const manager = newManager({ leaderElection: { ...leaderElection, retryMs: 200_000 }, clock }).add(
    recorder("one", { reconcile: (_, ctx) => stay(ctx) }).controller,
    { name: "task", run: stay },
  );
  manager.handlers.add(ConfigMap, "h", (_key, _object, ctx) => stay(ctx));
  const running = manager.run().catch((error) => error);
  await expect.poll(() => clients).toHaveLength(3);

  clock.jump(sturdyLease.renewDeadlineMs);
  const writes = clients.map((client) => client.create(Secret, { metadata: { generateName: "late-" } }));
  for (const { reason } of await Promise.allSettled(writes)) expect(reason).toBeInstanceOf(LeaseLostError);
  expect(await running).toBeInstanceOf(LeaseLostError);
  expect(relay.writes({ resource: "secrets", namespace })).toEqual([]);
});

test("a leader cut off from its Lease stops its work before a standby starts, though a stop hook hangs", async () => {
  const { newManager, put, relay, namespace, direct } = await stage(cluster);
  await put("a");
  const brief = { name: "lease", leaseMs: 3000, renewDeadlineMs: 2500, retryMs: 100 };
  // Time stands still for the deadline until the cut, so a slow machine cannot lose the Lease early.
  const refusal = deferred();
  const cut = {};
  const clock = { ...systemClock, now: () => (cut.at === undefined ? 0 : systemClock.now() - cut.at) };
  const order = [];
  const hook = deferred();
  const old = recorder("one", {
    async reconcile(_, ctx) {
      await whenAborted(ctx.signal);
      ctx.requeueAfter(0);
      order.push(ctx.signal.reason.name);
    },
  });
  const leader = newManager({ leaderElection: brief, clock }).add(old.controller, {
    name: "hook",
    run: async ({ client }) => {
      await hook.promise;
      await client.create(Secret, { metadata: { name: "late" } }).catch((error) => refusal.resolve(error));
    },
  });
  const running = leader.run().catch((error) => error);
  await old.sees("a");
  relay.holdRequests({ resource: "leases", namespace });
  cut.at = systemClock.now();
  const next = recorder("one", { reconcile: () => order.push("standby works") });
  await newManager({ config: direct, leaderElection }).add(next.controller).start();

  await expect.poll(() => order).toEqual(["LeaseLostError", "standby works"]);
  hook.resolve();
  expect(await refusal.promise).toBeInstanceOf(LeaseLostError);
  expect(await running).toBeInstanceOf(LeaseLostError);
  expect([old.seen, relay.writes({ resource: "secrets", namespace })]).toEqual([["a"], []]);
});
