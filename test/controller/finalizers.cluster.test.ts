import { TerminalError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, gate, stage } from "../support/stage.js";

const cluster = useCluster();

const [name, theirs] = ["controller.test/ours", "controller.test/theirs"];
const finalizersOf = async (s, object = "a") => (await s.get(ConfigMap, object))?.metadata.finalizers;
const setFinalizers = (s, finalizers) => s.edit(ConfigMap, "a", { metadata: { finalizers } });
const choose = (s, chosen) => s.edit(ConfigMap, "a", { metadata: { labels: { chosen } } });
/** It gives `undefined` for an object with no labels. */
const when = ({ metadata: { labels } }) => labels && labels.chosen === "yes";
const updatesHidden = { resource: ConfigMap, filter: ({ type }) => type === "add" };

function counted(options = {}) {
  const cleaned = [];
  return { cleaned, finalizer: { name, cleanup: ({ metadata }) => cleaned.push(metadata.name), ...options } };
}

test("the finalizer is added before the first reconcile, in the same run, and cleanup runs once", async () => {
  const s = await stage(cluster);
  const [{ cleaned, finalizer }, seen] = [counted(), []];
  await s.parent("a");
  await s.start({ finalizer, reconcile: async () => seen.push(await finalizersOf(s)) });
  await s.settle();
  expect([seen, s.writes()]).toEqual([[[name]], ["patch configmaps/a"]]);
  await s.delete(ConfigMap, "a");
  await s.settle();
  expect([cleaned, seen.length, await s.get(ConfigMap, "a")]).toEqual([["a"], 1, undefined]);
});

test("adding it does not undo an entry that another party has just added", async () => {
  const s = await stage(cluster);
  s.relay.beforeRequest({ verb: "patch", times: 1 }, () => setFinalizers(s, [theirs]));
  await s.parent("a");
  await s.start({ finalizer: counted().finalizer });
  await s.settle();
  expect(await finalizersOf(s)).toEqual([theirs, name]);
});

test("a transform cannot hide finalizers or a deletion", async () => {
  const s = await stage(cluster);
  const { cleaned, finalizer } = counted();
  await s.parent("a", {}, { finalizers: [theirs] });
  await s.start({
    for: { resource: ConfigMap, transform: ({ data }) => ({ data, metadata: {} }) },
    finalizer,
  });
  await s.settle();
  expect(await finalizersOf(s)).toEqual([theirs, name]);
  await s.delete(ConfigMap, "a");
  await s.settle();
  expect([cleaned, await finalizersOf(s)]).toEqual([["a"], [theirs]]);
});

test("only our entry is removed when the list shifts under the removal", async () => {
  const s = await stage(cluster);
  const { cleaned, finalizer } = counted();
  await s.parent("a", {}, { finalizers: ["controller.test/first", name, theirs] });
  await s.start({ finalizer });
  await s.settle();
  s.relay.beforeRequest({ verb: "patch", times: 1 }, () => setFinalizers(s, [name, theirs]));
  await s.delete(ConfigMap, "a");
  await s.settle();
  expect([cleaned, await finalizersOf(s)]).toEqual([["a"], [theirs]]);
});

test("a namesake does not lose its finalizer to the old object's cleanup", async () => {
  const s = await stage(cluster);
  const [cleaning, seen] = [gate(), []];
  await s.parent("a");
  await s.start({ finalizer: { name, cleanup: cleaning.pass } });
  await s.settle();
  await s.delete(ConfigMap, "a");
  await cleaning.reached;
  await setFinalizers(s, null);
  await s.parent("a", {}, { finalizers: [name] });
  s.relay.afterSuccess({ verb: "patch" }, async () => seen.push(await finalizersOf(s)));
  cleaning.open();
  await s.settle();
  expect(seen).toEqual([]);
});

test.for([
  ["throws", () => Promise.reject(new Error("not yet"))],
  ["throws TerminalError", () => Promise.reject(new TerminalError("not yet"))],
  ["asks to run again", (ctx) => ctx.requeueAfter(3_600_000)],
])("the finalizer stays while cleanup %s", async ([, refuse]) => {
  const s = await stage(cluster);
  let calls = 0;
  await s.parent("a");
  await s.start({ finalizer: { name, cleanup: ({ data }, ctx) => data?.done ?? (calls++, refuse(ctx)) } });
  await s.settle();
  await s.delete(ConfigMap, "a");
  await expect.poll(() => calls).toBeGreaterThan(0);
  await s.poke("a");
  await expect.poll(() => calls).toBeGreaterThan(1);
  expect(await finalizersOf(s)).toEqual([name]);
  await s.edit(ConfigMap, "a", { data: { done: "yes" } });
  await expect.poll(() => s.get(ConfigMap, "a")).toBeUndefined();
});

test("cleanup cannot create children", async () => {
  const s = await stage(cluster);
  let outcomes;
  const cleanup = async (_parent, ctx) =>
    (outcomes = await Promise.all(
      [ctx.apply, ctx.create].map((write) => write(Secret, child("x")).catch(String)),
    ));
  await s.parent("a", {}, { finalizers: [name] });
  await s.start({ finalizer: { name, when, cleanup } });
  await s.settle();
  expect(outcomes).toEqual(Array(2).fill(expect.stringContaining("Cleanup cannot create children")));
});

test("only chosen objects get it, and one that stops matching is cleaned up and released, whatever the filter", async () => {
  const s = await stage(cluster);
  const { cleaned, finalizer } = counted({ when });
  await s.parent("a");
  await s.start({ for: updatesHidden, finalizer });
  await s.settle();
  expect(s.writes()).toEqual([]);
  await choose(s, "yes");
  await s.settle();
  await setFinalizers(s, null);
  await s.settle();
  expect(await finalizersOf(s)).toEqual([name]);
  await choose(s, "no");
  await s.settle();
  expect([cleaned, await finalizersOf(s)]).toEqual([["a"], undefined]);
});

test("an object that is chosen again during its release is not reconciled without the finalizer", async () => {
  const s = await stage(cluster);
  const seen = [];
  await s.parent("a", {}, { finalizers: [name] });
  await s.start({
    finalizer: { name, when, cleanup: () => choose(s, "yes") },
    reconcile: ({ metadata }) => seen.push(metadata.finalizers),
  });
  await s.settle();
  // The label and the release are two events, and the second may arrive during the run that the first began.
  expect(new Set(seen.map(String))).toEqual(new Set([name]));
});

test("a filter does not hide a deletion", async () => {
  const s = await stage(cluster);
  const { cleaned, finalizer } = counted();
  await s.parent("a");
  await s.start({ for: updatesHidden, finalizer });
  await s.settle();
  await s.delete(ConfigMap, "a");
  await s.settle();
  expect(cleaned).toEqual(["a"]);
});

test("an object deleted while the operator was down is cleaned up, whatever the filter", async () => {
  const s = await stage(cluster);
  const { cleaned, finalizer } = counted();
  await s.parent("a", {}, { finalizers: [name] });
  await s.delete(ConfigMap, "a");
  await s.start({ for: { resource: ConfigMap, filter: () => false }, finalizer });
  await s.settle();
  expect([cleaned, await s.get(ConfigMap, "a")]).toEqual([["a"], undefined]);
});

test("an object that its own run deletes is cleaned up", async () => {
  const s = await stage(cluster);
  const { cleaned, finalizer } = counted();
  await s.parent("a");
  await s.start({ finalizer, reconcile: ({ metadata }, ctx) => ctx.delete(ConfigMap, metadata) });
  await s.settle();
  expect(cleaned).toEqual(["a"]);
});

test("reconcileTerminating goes on while another's finalizer holds the object, but makes no new child", async () => {
  const s = await stage(cluster);
  await s.parent("a", { value: "1" }, { finalizers: [theirs] });
  await s.start({
    reconcileTerminating: true,
    reconcile: ({ data }, ctx) => ctx.apply(Secret, child("x", data.value)),
  });
  await s.settle();
  await s.delete(ConfigMap, "a");
  await s.edit(ConfigMap, "a", { data: { value: "2" } });
  await s.settle();
  expect(await s.value("x")).toBe("2");
  await s.delete(Secret, "x");
  await s.settle();
  expect(await s.secrets()).toEqual([]);
});
