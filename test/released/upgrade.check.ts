// An operator that was built with a release is upgraded in place, as a Deployment would roll it:
// 1. The old replica makes the children and adds the finalizers. One object is deleted, and its cleanup hangs.
// 2. The new replica starts beside it, and either stands by or takes half of the shards.
// 3. The old replica stops, and the new one takes over everything.
// 4. Every object is deleted.
// The checks name only what the release left, so the present code may add marks and conditions of its own.
import { describe, expect, test } from "vitest";
import { defineKind } from "../../src/index.js";
import { ConfigMap, Namespace, Secret } from "../../src/kinds/index.js";
import { releases } from "./releases.js";
import { type Revision, startRollout } from "./rollout.js";

const Shop = defineKind({ apiVersion: "example.com/v1", kind: "Shop" });

// The Leases are long, so that a busy machine loses none. A replica that stops releases its own at once.
const lease = { name: "shop", namespace: "default", leaseMs: 120_000, renewDeadlineMs: 90_000, retryMs: 300 };
const modes = {
  "leader election": { leaderElection: lease },
  "shards by key": { sharding: { ...lease, shards: 4, by: "key" } },
  "shards by namespace": { sharding: { ...lease, shards: 4, by: "namespace" } },
};

// These names fall into all four shards, by key and by namespace, so each of two replicas always has work.
// The last name is too long for a field manager, and so is stored in its shortened form.
const staying = ["a", "b", "c", "d", "e", "f", "g", "h".repeat(150)].map((name, n) => ({
  metadata: { namespace: `town-${n}`, name },
  spec: { keepsRemoteChild: n % 2 === 0 },
}));
const leaving = { metadata: { namespace: "town-0", name: "leaving" }, spec: { keepsRemoteChild: true } };
const names = staying.map(({ metadata }) => metadata.name);
const [ownFinalizer, childrenFinalizer] = ["example.com/close", "keelson.dev/children-shop"];

describe.for(releases)("an operator built with release %s", (release) => {
  test.for(Object.keys(modes))("is upgraded in place, with %s", async (mode) => {
    const { client, deploy, journal, runsOf } = await startRollout(release, modes[mode]);
    const stored = () => storedBy(client);
    const revisions = async () => {
      const { shops } = await stored();
      return names.map((name) => shops[name].status?.revision);
    };
    const all = (revision: Revision) => names.map(() => revision);

    /** Replicas that fought over an object, or one that fought with itself, would never stop writing. */
    const expectWritesToStop = async (...replicas) => {
      const writesDuringRuns = async () => {
        for (const { relay } of replicas) relay.clearRequests();
        await runsOf(names);
        const writes = replicas.flatMap(({ relay }) => relay.writes());
        return writes
          .filter(({ resource }) => resource !== "leases")
          .map(({ verb, path }) => `${verb} ${path}`);
      };
      await expect.poll(writesDuringRuns, { message: "writes that do not stop" }).toEqual([]);
    };

    // Step 1.
    for (const name of ["remote", ...staying.map(({ metadata }) => metadata.namespace)]) {
      await client.create(Namespace, { metadata: { name } });
    }
    const oldReplica = await deploy("old");
    for (const shop of [...staying, leaving]) await client.create(Shop, shop);
    await runsOf([...names, "leaving"]);
    await expect.poll(revisions).toEqual(all("old"));
    await client.delete(Shop, leaving.metadata);
    await runsOf(["leaving"]);

    const before = await stored();
    for (const shop of Object.values(before.shops)) {
      expect(shop.metadata.finalizers).toEqual(expect.arrayContaining([ownFinalizer, childrenFinalizer]));
    }
    for (const name of names) {
      for (const child of childrenOf(name, "old"))
        expect(before.children[child].data).toHaveProperty("dropped");
    }

    // Step 2.
    const newReplica = await deploy("new");
    if (modes[mode].sharding) {
      await expect.poll(revisions, { message: "the new replica's share" }).toContain("new");
    } else {
      const tries = () => newReplica.relay.requests({ resource: "leases" }).length;
      await expect.poll(tries, { message: "the new replica's tries for the Lease" }).toBeGreaterThan(2);
    }
    await runsOf(names);
    expectOneReplicaAtATime(journal());
    await expectWritesToStop(oldReplica, newReplica);
    expect(new Set(await revisions())).toEqual(new Set(modes[mode].sharding ? ["old", "new"] : ["old"]));

    // Step 3.
    expect(await oldReplica.stop()).toMatchObject({ code: 0 });
    await expect.poll(revisions, { message: "the revision in each status" }).toEqual(all("new"));
    await expectWritesToStop(newReplica);
    await expect
      .poll(async () => Object.keys((await stored()).children).sort(), {
        message: "the children that are left",
      })
      .toEqual([...names.flatMap((name) => childrenOf(name, "new")), ...leftBehindBy("leaving")].sort());

    const after = await stored();
    expect(Object.keys(after.shops).sort()).toEqual(names);
    for (const { metadata, spec } of staying) {
      for (const child of childrenOf(metadata.name, "new")) {
        const { uid, labels = {}, annotations = {}, ownerReferences } = before.children[child].metadata;
        const now = after.children[child];
        expect({ labels: {}, annotations: {}, ...now.metadata }, child).toMatchObject({
          uid,
          labels,
          annotations,
        });
        expect(now.metadata.ownerReferences, child).toEqual(ownerReferences);
        expect(now.data, child).toEqual({ revision: child.startsWith("Secret") ? btoa("new") : "new" });
      }
      const shop = after.shops[metadata.name];
      expect(shop.metadata.finalizers).toContain(ownFinalizer);
      expect(shop.metadata.finalizers.includes(childrenFinalizer)).toBe(spec.keepsRemoteChild);
      expect(readyOf(shop)).toMatchObject(readyOf(before.shops[metadata.name]));
    }

    // Step 4.
    for (const { metadata } of staying) await client.delete(Shop, metadata);
    const finalizers = async () =>
      Object.values((await stored()).shops).map((shop) => shop.metadata.finalizers);
    await expect.poll(finalizers, { message: "finalizers that are not released" }).toEqual([]);
    expect(await client.list(Secret, { namespace: "remote" })).toEqual([]);
    expect(await newReplica.stop()).toMatchObject({ code: 0 });

    const cleanups = journal().filter(({ revision, step }) => revision === "new" && step === "cleanup");
    expect(new Set(cleanups.map(({ name }) => name))).toEqual(new Set([...names, "leaving"]));
    expectOneReplicaAtATime(journal());
  });
});

/** The Shops by name, and the objects made for them by kind and name. */
async function storedBy(client) {
  const [shops, ...children] = await Promise.all([Shop, ConfigMap, Secret].map((kind) => client.list(kind)));
  const made = children.flat().filter(({ metadata }) => metadata.namespace !== "kube-system");
  return {
    shops: Object.fromEntries(shops.map((shop) => [shop.metadata.name, shop])),
    children: Object.fromEntries(made.map((child) => [`${child.kind} ${child.metadata.name}`, child])),
  };
}

/** What a revision of the operator makes for a Shop that stays. */
function childrenOf(name: string, revision: Revision): string[] {
  const { spec } = staying.find(({ metadata }) => metadata.name === name);
  const local = [`ConfigMap ${name}-kept`, `ConfigMap ${name}-unowned`];
  if (revision === "new") return spec.keepsRemoteChild ? [...local, `Secret ${name}-kept`] : local;
  return [...local, `Secret ${name}-kept`, `ConfigMap ${name}-dropped`, `Secret ${name}-dropped`];
}

/** A deleted Shop's ConfigMaps stay, as this cluster has no garbage collector. Its Secrets are keelson's to delete. */
function leftBehindBy(name: string): string[] {
  return ["kept", "dropped", "unowned"].map((suffix) => `ConfigMap ${name}-${suffix}`);
}

function readyOf(shop) {
  return shop.status.conditions.find(({ type }) => type === "Ready");
}

/** No object's runs overlap, and once the new replica has run an object, the old one never runs it again. */
function expectOneReplicaAtATime(journal) {
  for (const name of new Set(journal.map((entry) => entry.name))) {
    const edges = journal
      .filter((entry) => entry.name === name)
      .map(({ revision, edge }) => `${revision} ${edge},`);
    expect(edges.join(""), `the runs of ${name}`).toMatch(
      /^(old start,old end,)*(old start,|(new start,new end,)*(new start,)?)$/,
    );
  }
}
