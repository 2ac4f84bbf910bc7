import { afterEach, describe, expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/client/client.js";
import { runElection } from "../../src/coordination/election/election.js";
import { leaseStore } from "../../src/coordination/lease/store.js";
import { runShards } from "../../src/coordination/shards/shards.js";
import { electionVerbs, shardingVerbs } from "../../src/coordination/verbs.js";
import { systemClock } from "../../src/core/clock.js";
import { ConflictError, LeaseLostError, UsageError } from "../../src/core/errors.js";
import { Lease, Namespace, Role, RoleBinding, ServiceAccount } from "../../src/kinds/index.js";
import { startRelay } from "../../src/testing/index.js";
import { useCluster } from "../support/cluster.js";
import { Ledger } from "./fleet.js";
import { MemoryLeases } from "./memory-leases.js";
import { patient, startReplica } from "./real-replica.js";

const cluster = useCluster();
let ledger = new Ledger();
afterEach(() => {
  const { overlaps } = ledger;
  ledger = new Ledger();
  expect(overlaps).toEqual([]);
});

const elect = (options, client = cluster.client) =>
  startReplica(runElection, { name: "app", ...patient, ...options }, client, ledger);
const shard = (options, client = cluster.client) =>
  startReplica(runShards, { name: "app", shards: 6, ...patient, ...options }, client, ledger);
const shares = (...replicas) => replicas.map((replica) => replica.held().length);
const brief = { leaseMs: 4_000, renewDeadlineMs: 3_000 };

async function throughRelay() {
  const relay = await startRelay(cluster.config);
  const client = new Client({ config: relay.config });
  onTestFinished(async () => {
    await client.close();
    await relay.stop();
  });
  return { relay, client };
}

test.each([
  ["the server", async () => leaseStore(cluster.client, await cluster.namespace(), systemClock, 60_000)],
  ["the simulations' store", async () => new MemoryLeases()],
])("%s keeps the rules that safety rests on", async (_, open) => {
  const store = await open();
  const conflicts = (call) => expect((async () => call())()).rejects.toThrow(ConflictError);
  const first = await store.create({ metadata: { name: "a" }, spec: { holderIdentity: "x" } });
  await conflicts(() => store.create({ metadata: { name: "a" } }));
  const second = await store.update({ ...first, spec: { holderIdentity: "y" } });
  await conflicts(() => store.update({ ...first, spec: { holderIdentity: "z" } }));
  await conflicts(() => store.delete("a", first.metadata.resourceVersion));
  await store.delete("a", second.metadata.resourceVersion);
  // The server creates a Lease on update unless the body has a UID.
  await conflicts(() => store.update(second));
  expect(await store.get("a")).toBeUndefined();
});

describe("election", () => {
  test("a standby takes over from a leader that stops, in the config's namespace", async () => {
    const namespace = await cluster.namespace();
    const client = new Client({ config: { ...cluster.config, namespace } });
    onTestFinished(() => client.close());
    const leader = elect({}, client);
    await expect.poll(leader.held).toEqual(["app"]);
    const standby = elect({}, client);
    await expect.poll(() => standby.logger.text()).toContain("Standing by");
    await leader.stop();
    await expect.poll(standby.held).toEqual(["app"]);
    expect((await cluster.client.get(Lease, { namespace, name: "app" })).spec.leaseTransitions).toBe(1);
  });

  test("a leader that is cut off rejects before the standby leads", async () => {
    const namespace = await cluster.namespace();
    const { relay, client } = await throughRelay();
    const leader = elect({ namespace, ...brief }, client);
    await expect.poll(() => ledger.gains).toEqual(["app"]);
    relay.blackHole();
    const standby = elect({ namespace });
    await expect(leader.done).rejects.toThrow(LeaseLostError);
    await expect.poll(standby.held).toEqual(["app"]);
  });

  test("renewals do not queue for the client's rate limit", async () => {
    const namespace = await cluster.namespace();
    const client = new Client({ config: cluster.config, qps: 0.001 });
    onTestFinished(() => client.close());
    await client.get(Lease, { namespace, name: "spends-the-only-token" });
    await expect.poll(elect({ namespace }, client).held).toEqual(["app"]);
  });
});

describe("sharding", () => {
  test("replicas join, one is cut off and returns, and all leave", async () => {
    const namespace = await cluster.namespace();
    const { relay, client } = await throughRelay();
    const [a, b] = [shard({ namespace }), shard({ namespace })];
    const c = shard({ namespace, ...brief }, client);
    await expect.poll(() => shares(a, b, c)).toEqual([2, 2, 2]);

    const heal = relay.blackHole();
    await expect.poll(() => shares(a, b, c)).toEqual([3, 3, 0]);
    heal();
    await expect.poll(() => shares(a, b, c)).toEqual([2, 2, 2]);

    await a.stop();
    await expect.poll(() => shares(b, c)).toEqual([3, 3]);
    await c.stop();
    await expect.poll(() => shares(b)).toEqual([6]);
    // If c ran out of time to delete its member Lease, b does so once that expires.
    await expect.poll(() => cluster.client.list(Lease, { namespace })).toHaveLength(7);
    await b.stop();
    const leases = await cluster.client.list(Lease, { namespace });
    expect(leases.map(({ spec }) => spec.holderIdentity)).toEqual(Array(6).fill(""));
  });

  test("a stalled watch is replaced", async () => {
    const namespace = await cluster.namespace();
    const { relay, client } = await throughRelay();
    const a = shard({ namespace }, client);
    await expect.poll(() => shares(a)).toEqual([6]);
    relay.stallWatches();
    const b = shard({ namespace });
    await expect.poll(() => shares(a, b)).toEqual([3, 3]);
    expect(ledger.gains).toHaveLength(9);
  });

  test("another shard count is refused, and accepted after the stated steps", async () => {
    const namespace = await cluster.namespace();
    const old = shard({ namespace });
    await expect.poll(() => shares(old)).toEqual([6]);
    await old.stop();
    const error = await shard({ namespace, shards: 4 }).done.catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    const [, named, labels] = /kubectl delete leases -n (\S+) -l ([^"]+)"/.exec(error.message);
    await cluster.client.deleteAll(Lease, { namespace: named, labels });
    const migrated = shard({ namespace, shards: 4 });
    await expect.poll(() => shares(migrated)).toEqual([4]);
  });
});

describe.each([
  ["election", elect, electionVerbs, 1],
  ["sharding", shard, shardingVerbs, 6],
])("%s", (_, start, verbs, leases) => {
  const errors = ({ logger }) => logger.lines.filter(({ level }) => level === "error");

  test("names a missing namespace, and recovers", async () => {
    const namespace = `${await cluster.namespace()}-later`;
    const replica = start({ namespace });
    await expect.poll(() => replica.logger.text("error")).toContain(`"${namespace}" does not exist`);
    await cluster.client.create(Namespace, { metadata: { name: namespace } });
    await expect.poll(() => shares(replica)).toEqual([leases]);
    expect(errors(replica)).toHaveLength(1);
  });

  test("names the missing verbs, and works with just those", async () => {
    const namespace = await cluster.namespace();
    const metadata = { namespace, name: "app" };
    await cluster.client.create(ServiceAccount, { metadata });
    const client = cluster.client.derive({ serviceAccount: metadata });
    onTestFinished(() => client.close());
    const replica = start({ namespace }, client);
    await expect.poll(() => replica.logger.text("error")).toContain(`Grant ${verbs.join(", ")} on leases`);

    const rules = [{ apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs }];
    await cluster.client.create(Role, { metadata, rules });
    await cluster.client.create(RoleBinding, {
      metadata,
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "app" },
      subjects: [{ kind: "ServiceAccount", ...metadata }],
    });
    await expect.poll(() => shares(replica)).toEqual([leases]);
    await replica.stop();
    expect(errors(replica)).toHaveLength(1);
    const left = await cluster.client.list(Lease, { namespace });
    expect(left.map(({ spec }) => spec.holderIdentity)).toEqual(Array(leases).fill(""));
  });
});
