import { defineController } from "keelson";
import { ClusterRole, ConfigMap, EventsEvent, Namespace, RoleBinding, Role, Secret } from "keelson/kinds";
import { explore, startSandbox } from "keelson/testing";
import { expect, test } from "vitest";
import { NameSwap } from "../../src/testing/relay/name-swap.js";
import { recordingLogger } from "../support/recording-logger.js";
import { child, valueOf } from "../support/stage.js";

const hub = (reconcile) =>
  defineController({ name: "hub", for: ConfigMap, fleet: { owns: [Secret] }, reconcile });

/** Gives each chosen cluster a Secret in the owner's namespace. It throws if one is unreachable. */
const spreader = hub(async ({ data: { labels, value } }, ctx) => {
  const members = await ctx.clusters({ labels });
  const applied = members.map((member) => member.apply(Secret, child("x", `${member.name}:${value}`)));
  await Promise.allSettled(applied);
  await Promise.all(applied);
  await ctx.prune();
});

const put = ({ client }, data) => client.apply(ConfigMap, { metadata: { name: "app" }, data });
const valueIn = async ({ client }) => valueOf(await client.get(Secret, "x"));
const values = (t) => Promise.all(Object.values(t.members).map(valueIn));

test("members on one server keep namesakes apart, and join, leave and change labels", async () => {
  const web = { tier: "web" };
  const members = { east: { labels: web }, west: { labels: web, joined: false } };
  await using t = await startSandbox({ controllers: [spreader], members, logger: recordingLogger() });
  const { east, west } = t.members;
  await put(t, { labels: "tier=web", value: "1" });
  await t.settle();
  expect(t.takeWrites()).toEqual(["patch ConfigMap app", "apply Secret x in east"]);
  west.join();
  await t.settle();
  expect([await valueIn(t), ...(await values(t))]).toEqual([undefined, "east:1", "west:1"]);
  const { metadata } = await west.client.get(Secret, "x");
  expect([metadata.namespace, west.namespace]).toEqual([t.namespace, t.namespace]);
  expect(metadata.annotations["keelson.dev/fleet-owner"]).toContain(`${t.namespace}/app`);

  t.takeWrites();
  await t.restart();
  expect(t.takeWrites()).toEqual([]);
  east.relabel({});
  west.leave();
  await t.settle();
  expect(await values(t)).toEqual([undefined, "west:1"]);

  // A cluster-scoped name that holds the namespace's is each member's own too.
  for (const { client } of [t, east, west])
    await client.create(ClusterRole, { metadata: { name: t.namespace } });
  for (const { client } of [t, east, west]) expect(await client.delete(ClusterRole, t.namespace)).toBe(true);
});

test("members on one server prune only their own Namespaces, and settle waits until those have gone", async () => {
  const controller = defineController({
    name: "tenant",
    for: ConfigMap,
    fleet: { owns: [Namespace, Secret] },
    async reconcile({ metadata }, ctx) {
      const name = `${metadata.namespace}-acme`;
      for (const member of await ctx.clusters({ labels: "tier=web" })) {
        await member.apply(Namespace, { metadata: { name } });
        await member.apply(Secret, child("x", member.name, { namespace: name }));
      }
      await ctx.prune();
    },
  });
  const labels = { tier: "web" };
  await using t = await startSandbox({
    controllers: [controller],
    members: { east: { labels }, west: { labels } },
    manager: { fleet: { namespace: undefined } },
  });
  const { east, west } = t.members;
  const name = `${t.namespace}-acme`;
  await put(t, {});
  await t.settle({ timeoutMs: 10_000 });
  expect(t.takeWrites().filter((line) => line.startsWith("delete"))).toEqual([]);
  const owned = await east.client.list(Secret, { labels: "keelson.dev/controller=tenant" });
  expect(owned.map(valueOf)).toEqual(["east"]);

  // A Namespace that somebody's finalizer holds is at rest.
  const hold = (finalizers) =>
    east.client.patch(Secret, { namespace: name, name: "x" }, { merge: { metadata: { finalizers } } });
  await hold(["other.test/hold"]);
  await t.client.delete(ConfigMap, "app");
  await t.settle();
  expect(await west.client.get(Namespace, name)).toBeUndefined();
  expect((await east.client.get(Namespace, name)).status.phase).toBe("Terminating");
  await hold(null);
  await t.settle();
  expect([await east.client.get(Namespace, name), await t.client.get(ConfigMap, "app")]).toEqual([
    undefined,
    undefined,
  ]);
});

test("members take the place of the sources in a module's own options", async () => {
  const fleet = {
    secrets: { namespace: "fleet", labels: "a" },
    clusterApi: {},
    kubeconfig: "absent",
    home: "hq",
  };
  await using t = await startSandbox({
    controllers: [spreader],
    members: { east: {} },
    manager: { fleet, logger: recordingLogger() },
    rbac: true,
  });
  await put(t, { value: "1" });
  await t.settle();
  const { metadata } = await t.members.east.client.get(Secret, "x");
  expect(metadata.annotations["keelson.dev/fleet-owner"]).toMatch(/^hq:/);
  expect(t.relay.requests({ resource: "secrets" })).toEqual([]);
});

test("an error from a member names the member, and the remedy that holds there", async () => {
  const messages = {};
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" };
  const resources = Array.from({ length: 40 }, (_, at) => `things${at}`);
  const rules = [{ apiGroups: [""], resources, verbs: ["get"] }];
  const controller = defineController({
    name: "hub",
    for: ConfigMap,
    fleet: { owns: [Secret, Role, RoleBinding] },
    async reconcile(_, ctx) {
      const member = await ctx.cluster("east");
      const calls = {
        unwatched: () => member.apply(Secret, child("x", "", { namespace: "default" })),
        undeclared: () => member.get(ConfigMap, "x"),
        taken: () => member.apply(Secret, child("taken")),
        absent: () => member.modify(Secret, "absent", () => undefined),
        invalid: () => member.apply(Secret, child("Not_A_Name")),
        bind: () => member.apply(RoleBinding, { metadata: { name: "x" }, roleRef }),
        escalate: () => member.apply(Role, { metadata: { name: "x" }, rules }),
        forbidden: () => member.client.list(ClusterRole),
      };
      for (const [name, call] of Object.entries(calls))
        await call().catch(({ message }) => (messages[name] = message));
    },
  });
  await using t = await startSandbox({ controllers: [controller], members: { east: {} }, rbac: true });
  await t.members.east.client.create(Secret, child("taken"));
  await put(t, {});
  await expect.soft(t.settle()).rejects.toThrow('"fleet.permissions"');
  await t.settle();
  const expected = {
    unwatched: /"default" of the cluster east\..*fleet\.namespace.*cluster\.client/,
    undeclared: /"fleet.reads", or go through cluster\.client/,
    taken: /taken in the cluster east already exists.*cluster\.apply\(/,
    absent: /absent in the cluster east/,
    invalid: /^Cannot apply Secret \S+ in the cluster east: /,
    bind: /^Cannot apply RoleBinding.* verbs: \["bind"\] }.*"fleet.permissions"/,
    escalate: /^Cannot apply Role .* and 38 more .* verbs: \["escalate"\] }/,
    forbidden: /in the cluster east: .*"keelson manifests --member".* again/,
  };
  for (const [name, pattern] of Object.entries(expected)) expect.soft(messages[name]).toMatch(pattern);
  expect(messages.escalate.length).toBeLessThan(1000);
});

test("settle waits for a member's cache, and not for a member that is down", async () => {
  const members = { east: {}, west: {} };
  await using t = await startSandbox({ controllers: [spreader], members, logger: recordingLogger() });
  const { east, west } = t.members;
  await put(t, { value: "1" });
  await t.settle();
  const release = east.relay.holdEvents();
  await east.client.delete(Secret, "x");
  await expect(t.settle({ timeoutMs: 300 })).rejects.toThrow("in east, the cache of");
  release();
  await t.settle();
  expect(await values(t)).toEqual(["east:1", "west:1"]);

  const heal = west.relay.fail({}, 503);
  await t.settle();
  await put(t, { value: "2" });
  await t.settle();
  expect(await values(t)).toEqual(["east:2", "west:1"]);
  heal();
  await t.settle();
  expect(await values(t)).toEqual(["east:2", "west:2"]);
});

test("a controller that runs in the fleet gets its RBAC there, and a refusal names the member", async () => {
  let strayed;
  const controller = defineController({
    name: "local",
    for: ConfigMap,
    runsIn: "fleet",
    owns: [Secret],
    async reconcile({ data }, ctx) {
      await ctx.apply(Secret, child("x", ctx.clusterName));
      ctx.event("Normal", "Made");
      if (data.strays) strayed = await ctx.get(Secret, { namespace: "default", name: "x" }).catch(String);
      if (data.pries) await ctx.client.list(ClusterRole).catch(() => undefined);
    },
  });
  await using t = await startSandbox({
    controllers: [controller],
    members: { east: {}, west: {} },
    rbac: true,
  });
  const { east, west } = t.members;
  east.relay.delayRequests({ resource: "events" }, 200);
  await Promise.all([put(t, { a: "" }), put(east, { a: "" })]);
  await t.settle();
  expect([await valueIn(t), ...(await values(t))]).toEqual([undefined, "east", undefined]);
  expect(await east.client.list(EventsEvent, { namespace: t.namespace })).toMatchObject([{ reason: "Made" }]);

  await put(west, { pries: "yes", strays: "yes" });
  await expect(t.settle()).rejects.toThrow(/does not allow in west:\n.*cannot list resource "clusterroles"/);
  expect(strayed).toMatch(/of the cluster west\..*fleet\.namespace.*ctx\.client/);
});

test("explore strikes in members, and a sound operator passes", async () => {
  const { passed, skipped } = await explore({
    controllers: [spreader],
    members: { east: {} },
    only: ["outage", "outage-restart", "crash:east", "lost-reply:east", "lag:east", "unseen"],
    onProgress() {},
    async scenario(t) {
      await put(t, { value: "1" });
      await t.settle();
      await t.client.delete(ConfigMap, "app");
    },
  });
  expect(skipped).toEqual([]);
  expect(passed).toEqual(
    expect.arrayContaining([
      ...["outage:east:1", "outage:east:2", "outage-restart:east:1", "outage-restart:east:2"],
      ...["crash:east:apply:secrets:1", "lost-reply:east:delete:secrets:1", "lag:east:secrets:1"],
    ]),
  );
});

test("explore finds the operator that takes an outage for success", async () => {
  const careless = hub(async ({ data }, ctx) => {
    if (data.done) return;
    for (const member of await ctx.clusters()) await member.apply(Secret, child("x")).catch(() => undefined);
    await ctx.patch(ConfigMap, "app", { merge: { data: { done: "yes" } } });
  });
  const scenario = (t) => put(t, { value: "1" });
  await expect(
    explore({ controllers: [careless], members: { east: {} }, only: "outage", scenario, onProgress() {} }),
  ).rejects.toThrow(/east is unreachable during step 1[^]*Secret x in east is missing/);
});

test("a swap finds a name that is split between chunks, and leaves other bytes alone", async () => {
  const stream = new NameSwap("one", "two").inStream();
  for (const chunk of ["é o", "ne\ntw", "o one"]) stream.write(chunk);
  expect(Buffer.concat(await stream.end().toArray()).toString()).toBe("é two\none two");
});

test.each([
  [{ members: ["east"] }, "options for each name"],
  [{ members: { "a b": {} } }, "a member's name"],
  [{ members: { east: { lables: {} } } }, "lables"],
  [{ members: { east: { labels: { a: 1 } } } }, "members.east: labels"],
  [{ members: { east: { cluster: Promise.resolve() } } }, "await startCluster()"],
])("%j is refused", (options, message) => expect(startSandbox(options)).rejects.toThrow(message));
