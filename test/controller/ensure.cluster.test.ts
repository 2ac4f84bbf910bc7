import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { expect, test, vi } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, stage, valueOf } from "../support/stage.js";
import { collectorKnows } from "./support.js";

const cluster = useCluster();

/** A reconcile that ensures the Secret "x", with what it has made and been given. */
function ensuring(options, beforeCreate) {
  const [made, given] = [[], []];
  const make = async () => {
    const value = `password-${made.push("")}`;
    await beforeCreate?.();
    return { stringData: { value } };
  };
  const reconcile = async (_, ctx) => given.push(valueOf(await ctx.ensure(Secret, "x", make, options)));
  return { made, given, reconcile };
}

test("a child is made once, in one write, and is left as others edit it", async () => {
  const s = await stage(cluster);
  const { made, given, reconcile } = ensuring();
  await s.start({ reconcile });
  const owner = await s.parent("a");
  await s.settle();
  expect([s.writes(), s.ran()]).toEqual([["create secrets/x"], ["a"]]);
  expect((await s.get(Secret, "x")).metadata.ownerReferences).toMatchObject([{ uid: owner.metadata.uid }]);

  await s.start({ reconcile });
  await s.reset();
  await s.setSecret("x", "rotated");
  await s.settle();
  expect([made.length, given, s.relay.requests({ resource: "secrets" })]).toEqual([
    1,
    ["password-1", "password-1", "rotated"],
    [],
  ]);

  await s.delete(Secret, "x");
  await s.settle();
  expect(await s.value("x")).toBe("password-2");
});

test("prune spares it, even in a run that does not ask for it", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({ reconcile: ensuring().reconcile });
  await s.settle();
  await s.start({ reconcile: (_, ctx) => ctx.prune() });
  await s.settle();
  expect(await s.secrets()).toEqual(["x"]);
});

test("a lost reply, with a cache that lags, does not make it again", async () => {
  const s = await stage(cluster);
  const { made, given, reconcile } = ensuring();
  await s.start({ reconcile });
  s.relay.holdEvents({ resource: "secrets" });
  s.relay.loseReplies({ resource: "secrets", times: 1 });
  await s.parent("a");
  await expect.poll(() => given).toEqual(["password-1"]);
  expect(made).toHaveLength(1);
});

test("a child that the cache never holds is found on the server", async () => {
  const s = await stage(cluster);
  const { made, given, reconcile } = ensuring();
  await s.start({ owns: [{ resource: Secret, labels: "cached" }], reconcile });
  await s.parent("a");
  await s.settle();
  await s.poke("a");
  await s.settle();
  expect([made.length, given]).toEqual([1, ["password-1", "password-1"]]);
});

test("two calls that race give the same child", async () => {
  const s = await stage(cluster);
  // Both find the child absent before either creates it. A call that found the other's child on the server, ahead of
  // its reply and its event, would rightly cause a second run.
  const { made, given, reconcile } = ensuring(undefined, () => vi.waitUntil(() => made.length === 2, 60_000));
  await s.start({ reconcile: (owner, ctx) => Promise.all([reconcile(owner, ctx), reconcile(owner, ctx)]) });
  await s.parent("a");
  await s.settle();
  expect([given, s.log.text("error")]).toEqual([Array(2).fill(await s.value("x")), ""]);
});

test("a stranger's object is refused, or adopted as it is", async () => {
  const s = await stage(cluster);
  const [owner] = await Promise.all([s.parent("a"), s.secret("x", "theirs")]);
  await s.start({ reconcile: ensuring().reconcile });
  await expect.poll(() => s.log.text("error")).toContain("ctx.ensure(Kind, name, make, { adopt: true })");

  const { made, given, reconcile } = ensuring({ adopt: true });
  await s.start({ reconcile });
  await s.settle();
  expect([made, given]).toEqual([[], ["theirs"]]);
  expect((await s.get(Secret, "x")).metadata.ownerReferences).toMatchObject([{ uid: owner.metadata.uid }]);
});

test("what make gives is checked, and a Secret's value stays out of the log", async () => {
  const s = await stage(cluster);
  const messages = [];
  await s.start({
    async reconcile(_, ctx) {
      for (const make of [child("x"), () => undefined, () => child("y"), () => child("x", "", { uid: "1" })])
        await ctx.ensure(Secret, "x", make).catch(({ message }) => messages.push(message));
      const secret = await ctx.ensure(Secret, "x", () => child("x", "hunter2-hunter2"));
      ctx.log.warn(`It is ${valueOf(secret)}`);
    },
  });
  await s.parent("a");
  await s.settle();
  await s.poke("a");
  await s.settle();
  expect(messages.slice(0, 4)).toEqual(
    ["make must be a function", "must give the Secret", "names another object", "metadata.uid"].map((text) =>
      expect.stringContaining(text),
    ),
  );
  expect(s.log.text("warn").match(/It is/g)).toHaveLength(2);
  expect(s.log.text("warn")).not.toContain("hunter2");
});

/** A finalizer whose cleanup makes the Secret "last", and waits until somebody writes "done" into it. */
function lastChild(made, ref = "last") {
  return {
    name: "a.test/b",
    async cleanup(_, ctx) {
      const last = await ctx.ensure(Secret, ref, () => (made.push("last"), {}));
      if (valueOf(last) !== "done") ctx.requeueAfter(3_600_000);
    },
  };
}

test.for(["Background", "Foreground", "Orphan"])(
  "cleanup makes a last child once and waits for it, in a deletion with %s",
  async (propagationPolicy) => {
    const s = await stage(cluster);
    const made = [];
    await s.start({
      retry: { minMs: 3_600_000 },
      reconcile: (_, ctx) => ctx.apply(Secret, child("x")),
      finalizer: lastChild(made),
    });
    await s.parent("a");
    await s.settle();
    await collectorKnows(s, Secret);
    await s.delete(ConfigMap, "a", { propagationPolicy });
    await expect.poll(s.secrets).toContain("last");
    await s.settle();
    expect((await s.get(ConfigMap, "a")).metadata.finalizers).toEqual(["a.test/b"]);

    await s.setSecret("last", "done");
    await expect.poll(s.secrets).toEqual(propagationPolicy === "Orphan" ? ["x"] : []);
    await s.settle();
    expect([made, await s.get(ConfigMap, "a"), s.log.text("error")]).toEqual([["last"], undefined, ""]);
  },
);

test("a last child that no reference can cover is refused with a remedy", async () => {
  const [s, namespace] = await Promise.all([stage(cluster), cluster.namespace()]);
  await s.start(
    { finalizer: lastChild([], { namespace, name: "last" }) },
    { namespace: [s.namespace, namespace] },
  );
  await s.parent("a");
  await s.settle();
  await s.remove("a");
  await expect.poll(() => s.log.text("error")).toContain("{ retain: true }");
});

test("cleanup can tell that its namespace takes no last child", async () => {
  const s = await stage(cluster);
  let error;
  const cleanup = (_, ctx) => ctx.ensure(Secret, "last", () => ({})).catch((thrown) => (error = thrown));
  await s.start({ finalizer: { name: "a.test/b", cleanup } });
  await s.parent("a");
  await s.settle();
  await s.client.delete(Namespace, s.namespace);
  await expect.poll(() => error?.isNamespaceTerminating).toBe(true);
});

test("prune spares an ensured child that earlier code applied", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({ reconcile: (_, ctx) => ctx.apply(Secret, child("pw", "old")) });
  await s.settle();
  await s.start({
    async reconcile({ data }, ctx) {
      if (!data?.off) await ctx.ensure(Secret, "pw", () => ({}));
      await ctx.prune();
    },
  });
  await s.settle();
  await s.edit(ConfigMap, "a", { data: { off: "1" } });
  await s.settle();
  expect(await s.secrets()).toEqual(["pw"]);
});
