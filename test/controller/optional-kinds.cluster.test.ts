import { defineController, defineKind, defineResource, KindNotServedError } from "keelson";
import { ConfigMap, CustomResourceDefinition, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { z } from "zod";
import { systemClock } from "../../src/core/clock.js";
import { useCluster } from "../support/cluster.js";
import { child, namesOf, stage } from "../support/stage.js";

const cluster = useCluster();

const monitorIn = (group) =>
  defineResource({
    group: `${group}.optional.test`,
    version: "v1",
    kind: "Monitor",
    plural: "monitors",
    spec: z.object({}),
  });
/** Polls of discovery come twenty times as often. No other timer is this long and this short. */
const clock = {
  ...systemClock,
  after: (ms, callback) => systemClock.after(ms >= 5000 && ms <= 6000 ? ms / 20 : ms, callback),
};
const body = { metadata: { name: "m" }, spec: {} };

function monitoring(Monitor, answers = []) {
  return {
    owns: [Secret, { resource: Monitor, optional: true }],
    async reconcile(owner, ctx) {
      await ctx.apply(Secret, child(owner.metadata.name));
      if (owner.data?.monitor) {
        answers.push(await ctx.serves(Monitor));
        if (answers.at(-1)) await ctx.apply(Monitor, body);
      }
      await ctx.prune();
    },
  };
}

test("a controller works while a kind comes, goes and comes back, and only those who asked run again", async () => {
  const s = await stage(cluster);
  const [Monitor, answers] = [monitorIn("comes"), []];
  await Promise.all([s.put("a", { monitor: "1" }), s.parent("b")]);
  await s.start(monitoring(Monitor, answers), { clock });
  await s.reset();
  expect([answers, await s.secrets()]).toEqual([[false], ["a", "b"]]);

  await cluster.serve(Monitor);
  await expect.poll(() => s.get(Monitor, "m")).toBeDefined();
  await s.settle();
  expect(s.runs).toEqual([{ name: "a", causes: [{ type: "discovery" }] }]);

  await s.client.delete(CustomResourceDefinition, "monitors.comes.optional.test");
  await expect.poll(() => answers.at(-1)).toBe(false);
  expect(s.manager.cache.handles).toHaveLength(2);

  await cluster.serve(Monitor);
  await expect.poll(() => s.get(Monitor, "m")).toBeDefined();
  await s.put("a", {});
  await expect.poll(() => s.get(Monitor, "m")).toBeUndefined();
  expect(s.log.text("warn", "error")).toBe("");
});

test("a kind that is there from the start costs no second run", async () => {
  const s = await stage(cluster);
  const [Monitor, answers] = [monitorIn("there"), []];
  await Promise.all([cluster.serve(Monitor), s.put("a", { monitor: "1" })]);
  // Its scope is not stated, so it must be discovered too.
  await s.start(monitoring(defineKind({ apiVersion: Monitor.apiVersion, kind: "Monitor" }), answers));
  await s.settle();
  expect([answers, namesOf(await s.client.list(Monitor))]).toEqual([[true], ["m"]]);
});

test("an unserved kind has no objects, and a write of it says what to ask first", async () => {
  const s = await stage(cluster);
  const Monitor = monitorIn("never");
  let results;
  await s.start({
    owns: [{ resource: Monitor, optional: true }],
    async reconcile(_, ctx) {
      ctx.keep(Monitor, "m");
      results = await Promise.all([
        ctx.get(Monitor, "m"),
        ctx.list(Monitor),
        ctx.owned(Monitor),
        ctx.delete(Monitor, "m"),
        ctx.serves(ConfigMap),
        ctx.apply(Monitor, body).catch((error) => error instanceof KindNotServedError && error.message),
        ctx.serves(Secret).catch(({ message }) => message),
      ]);
    },
  });
  await s.parent("a");
  await s.settle();
  expect(results).toEqual([
    undefined,
    [],
    [],
    false,
    true,
    expect.stringContaining("await ctx.serves(Monitor)"),
    expect.stringContaining("does not declare"),
  ]);
});

test.for([
  ["discovery fails", { when: ({ path }) => path.endsWith("broken.optional.test/v1") }, 503],
  ["its list is forbidden", { resource: "monitors" }, 403],
])("when %s, the question throws, and objects that do not ask are served", async ([, match, code]) => {
  const s = await stage(cluster);
  const [Monitor, answers] = [monitorIn("broken"), []];
  await Promise.all([cluster.serve(Monitor), s.put("a", { monitor: "1" }), s.parent("b")]);
  const heal = s.relay.fail(match, code);
  const manager = s.newManager({ clock });
  manager.add(
    defineController({
      name: "test",
      for: ConfigMap,
      retry: { minMs: 3_600_000 },
      ...monitoring(Monitor, answers),
    }),
  );
  await manager.start();
  await expect.poll(s.secrets).toEqual(["a", "b"]);
  await expect.poll(() => s.log.text("error")).toContain("Cannot read the optional kind");
  expect(answers).toEqual([]);

  heal();
  await expect.poll(() => s.get(Monitor, "m")).toBeDefined();
});

test("the kind that is reconciled cannot be optional", () => {
  const define = () =>
    defineController({ name: "a", for: { resource: Secret, optional: true }, reconcile() {} });
  expect(define).toThrow("cannot be optional");
});
