import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, gate, namesOf, stage, valueOf } from "../support/stage.js";
import { crawlingClock } from "./support.js";

const cluster = useCluster();

const secrets = { resource: "secrets" };
const set = (value) => ({ merge: { data: { value: btoa(value) } } });

async function createIfNone(_parent, ctx) {
  if ((await ctx.owned(Secret)).length === 0)
    await ctx.create(Secret, { metadata: { generateName: "child-" } });
}

test("with events 2 s late, a generateName child is made exactly once", async () => {
  const s = await stage(cluster);
  await s.start({
    async reconcile(parent, ctx) {
      await createIfNone(parent, ctx);
      if (s.runs.length < 5) ctx.requeueAfter(0);
    },
  });
  s.relay.delayEvents({}, 2000);
  await s.parent("a");
  await expect.poll(() => s.runs.length).toBe(5);
  await s.settle();
  expect(s.writes()).toEqual(["create secrets"]);
  expect(await s.secrets()).toHaveLength(1);
});

test("a create whose reply is lost is not made again", async () => {
  const s = await stage(cluster);
  await s.start({ reconcile: createIfNone });
  s.relay.holdEvents(secrets);
  s.relay.loseReplies({ ...secrets, times: 1 });
  await s.parent("a");
  await expect.poll(() => s.runs.length).toBeGreaterThan(1);
  await s.idle();
  expect(await s.secrets()).toHaveLength(1);
});

test("a read after a write through ctx.client goes to the server if no event comes, and leaves the store alone", async () => {
  const s = await stage(cluster);
  let seen;
  await s.secret("x", "old");
  await s.start({
    async reconcile(_parent, ctx) {
      await ctx.client.patch(Secret, s.ref("x"), set("new"));
      seen = valueOf(await ctx.get(Secret, "x"));
    },
  });
  s.relay.holdEvents(secrets);
  await s.parent("a");
  await expect.poll(() => seen).toBe("new");
  expect(valueOf(s.manager.cache.informer(Secret, { namespace: s.namespace }).get("x"))).toBe("old");
});

test("a write outside the selectors is not waited for", async () => {
  const s = await stage(cluster);
  let seen;
  await s.start({
    owns: [{ resource: Secret, labels: "watched" }],
    async reconcile(_parent, ctx) {
      await ctx.apply(Secret, child("x"));
      seen = [await ctx.get(Secret, "x"), await ctx.list(Secret)];
    },
  });
  await s.reset();
  await s.parent("a");
  await s.settle();
  expect(seen).toEqual([undefined, []]);
  expect(s.relay.requests(secrets).map(({ verb }) => verb)).toEqual(["apply"]);
  expect(s.log.text("warn")).toContain("outside the selectors of its entry");
});

test.for([
  ["a delete", [], (ctx) => ctx.delete(Secret, "x")],
  [
    "removing the last finalizer",
    ["a.test/b"],
    (ctx) => ctx.patch(Secret, "x", { merge: { metadata: { finalizers: null } } }),
  ],
])("an object is gone from reads after %s", async ([, finalizers, remove]) => {
  const s = await stage(cluster);
  const removed = gate();
  let seen;
  await s.secret("x", "", { finalizers });
  if (finalizers.length > 0) await s.delete(Secret, "x");
  await s.start({
    async reconcile(_parent, ctx) {
      await remove(ctx);
      const reading = Promise.all([ctx.get(Secret, "x"), ctx.list(Secret)]);
      void removed.pass();
      seen ??= await reading;
    },
  });
  const release = s.relay.holdEvents(secrets);
  await s.parent("a");
  await removed.reached;
  release();
  await s.settle();
  expect(seen).toEqual([undefined, []]);
});

test("later writes do not extend a read's wait", async () => {
  const s = await stage(cluster);
  const namespace = await cluster.namespace();
  let seen;
  await s.start(
    {
      owns: [{ resource: Secret, namespace: [s.namespace, namespace] }],
      async reconcile(_parent, ctx) {
        if (seen) return;
        await ctx.apply(Secret, child("earlier"));
        const reading = ctx.list(Secret, { allNamespaces: true });
        await ctx.client.create(Secret, child("later", "", { namespace }));
        release();
        seen = namesOf(await reading);
      },
    },
    { clock: crawlingClock },
  );
  const release = s.relay.holdEvents({ ...secrets, namespace: s.namespace });
  s.relay.holdEvents({ ...secrets, namespace });
  await s.parent("a");
  await expect.poll(() => seen).toEqual(["earlier"]);
});

test("after a conflict, the object is read from the server", async () => {
  const s = await stage(cluster);
  await s.secret("x", "old");
  await s.start({
    async reconcile(_parent, ctx) {
      const secret = await ctx.get(Secret, "x");
      await ctx.update(Secret, {
        ...secret,
        metadata: { ...secret.metadata, labels: { saw: valueOf(secret) } },
      });
    },
  });
  s.relay.holdEvents(secrets);
  await s.setSecret("x", "new");
  await s.parent("a");
  await expect.poll(async () => (await s.get(Secret, "x")).metadata.labels).toEqual({ saw: "new" });
  // The relay may record a reply after the server has shown its effect.
  await expect.poll(() => s.relay.writes(secrets).map(({ status }) => status)).toEqual([409, 200]);
});

test("an echo that overtakes its reply does not wake the writer, but wakes other keys and controllers", async () => {
  const s = await stage(cluster);
  const reply = gate();
  let siblingRuns = 0;
  await s.parent("reader");
  await s.start([
    {
      reconcile: ({ metadata }, ctx) =>
        metadata.name === "a" ? ctx.apply(Secret, child("x")) : ctx.get(Secret, "x"),
    },
    { name: "sibling", reconcile: ({ metadata }) => (siblingRuns += Number(metadata.name === "a")) },
  ]);
  await s.reset();
  const release = s.relay.holdRequests({ verb: "apply" });
  s.relay.afterSuccess({ verb: "apply" }, reply.pass);
  await s.parent("a");
  await expect.poll(() => siblingRuns).toBe(1);
  release();
  await reply.reached;
  await s.caughtUp();
  reply.open();
  await s.settle();
  expect(siblingRuns).toBe(2);
  expect(s.ran().sort()).toEqual(["a", "a", "a", "reader"]);
});

/** A change by somebody else lands just before an unconditional write that changes nothing and returns its version. */
async function withHiddenChange(reconcile) {
  const s = await stage(cluster);
  await s.secret("x", "old");
  await s.start({ reconcile });
  const release = s.relay.holdEvents(secrets);
  s.relay.beforeRequest({ verb: "patch", times: 1 }, () => s.setSecret("x", "theirs"));
  await s.parent("a");
  await expect.poll(() => s.runs.length).toBe(1);
  await s.idle();
  release();
  await s.settle();
}
const noOp = (ctx) => ctx.patch(Secret, "x", { json: [] });

test.for([
  ["a get", (ctx) => ctx.get(Secret, "x")],
  ["a list", (ctx) => ctx.list(Secret).then(([secret]) => secret)],
])("another's change that our write returns is not taken for an echo after %s", async ([, read]) => {
  let seen;
  await withHiddenChange(async (_parent, ctx) => {
    seen = valueOf(await read(ctx));
    await noOp(ctx);
  });
  expect(seen).toBe("theirs");
});

test("nor is it when the read comes while the write is under way", async () => {
  let seen;
  await withHiddenChange(async (_parent, ctx) => {
    const writing = noOp(ctx);
    await new Promise(setImmediate);
    seen = valueOf(await ctx.get(Secret, "x"));
    await writing;
  });
  expect(seen).toBe("theirs");
});

test("nor is it when an apply returns it", async () => {
  const s = await stage(cluster);
  let seen;
  await s.parent("a");
  const controller = {
    async reconcile(_parent, ctx) {
      seen = (await ctx.get(Secret, "x"))?.metadata.labels.theirs;
      await ctx.apply(Secret, child("x"));
    },
  };
  await s.start(controller);
  await s.settle();
  await s.stop();
  // Without its claims keelson cannot tell that the apply changes nothing.
  await s.edit(Secret, "x", { metadata: { managedFields: [{}] } });
  const label = () => s.edit(Secret, "x", { metadata: { labels: { theirs: "yes" } } });
  s.relay.beforeRequest({ verb: "apply", times: 1 }, label);
  await s.start(controller);
  await s.settle();
  expect(seen).toBe("yes");
});

test("the lookup that apply makes for itself is not a sight", async () => {
  const s = await stage(cluster);
  await s.parent("a", { value: "1" });
  await s.start({ reconcile: ({ data }, ctx) => ctx.apply(Secret, child("x", data.value)) });
  await s.reset();
  await s.edit(ConfigMap, "a", { data: { value: "2" } });
  await s.settle();
  expect([s.ran(), s.writes()]).toEqual([["a"], ["apply secrets/x"]]);
});

test("a child that is made and lost while the watch is down is made again", async () => {
  const s = await stage(cluster);
  await s.start({ reconcile: (_parent, ctx) => ctx.apply(Secret, child("x")) });
  await s.relay.forceRelist(secrets, async () => {
    await s.parent("a");
    await expect.poll(s.secrets).toEqual(["x"]);
    await s.idle();
    await s.delete(Secret, "x");
  });
  await expect.poll(s.secrets).toEqual(["x"]);
});

test("an update, patch or delete that would change nothing is not sent", async () => {
  const s = await stage(cluster);
  await Promise.all([s.parent("a"), s.secret("x", "1")]);
  await s.start({
    async reconcile(_parent, ctx) {
      await ctx.update(Secret, await ctx.get(Secret, "x"));
      await ctx.patch(Secret, "x", set("1"));
      await ctx.delete(Secret, "unwanted");
    },
  });
  await s.settle();
  expect(s.writes()).toEqual([]);
  await Promise.all([s.setSecret("x", "2"), s.secret("unwanted")]);
  await s.settle();
  expect([await s.value("x"), namesOf(await s.client.list(Secret, { namespace: s.namespace }))]).toEqual([
    "1",
    ["x"],
  ]);
});

test("a write that fails with nobody awaiting it fails the run", async () => {
  const s = await stage(cluster);
  const failure = s.relay.fail({ verb: "apply", times: 1 }, 403);
  await s.parent("a");
  await s.start({
    async reconcile(_parent, ctx) {
      void ctx.apply(Secret, child("x"));
      await expect.poll(() => failure.hits).toBe(1);
      await ctx.client.get(Secret, s.ref("x"));
    },
  });
  await s.settle();
  expect(await s.secrets()).toEqual(["x"]);
});
