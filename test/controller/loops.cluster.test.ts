import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";
import { crawlingClock as clock } from "./support.js";

const cluster = useCluster();

const slowed = (s) => s.manager.loops.flatMap(({ fights }) => [...fights.slowed.keys()]);

test("two controllers that revert each other are slowed and named, and other keys keep moving", async () => {
  const s = await stage(cluster);
  const insist = (colour) => ({
    name: colour,
    reconcile: ({ metadata: { name } }, ctx) =>
      name === "a" && ctx.patch(ConfigMap, name, { merge: { data: { colour } } }),
  });
  // The server tracks no field managers for an object that was created with no fields.
  await s.parent("a", { colour: "none" });
  await s.start([insist("red"), insist("blue")], { clock });
  await expect
    .poll(() => s.log.text("warn"))
    .toMatch(/ConfigMap \S+\/a is rewritten.*data\.colour.*manager keelson\/(red|blue)/);
  await expect.poll(() => s.manager.loops.some(({ queue }) => queue.dueAt(`${s.namespace}/a`))).toBe(true);
  await s.parent("b");
  await expect.poll(s.ran).toContain("b");
});

test("a slowed key still gets the last change", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({ reconcile: (_parent, ctx) => ctx.apply(Secret, child("x", "ours")) }, { clock });
  await s.settle();
  const provoke = async () => {
    await s.setSecret("x", "theirs");
    return s.log.text("warn");
  };
  await expect.poll(provoke, { interval: 5 }).toContain("The field manager other writes them too");
  await s.settle();
  expect(slowed(s)).toEqual([`${s.namespace}/a`]);
  await s.setSecret("x", "last");
  await s.settle();
  expect(await s.value("x")).toBe("ours");
});

test("a large fan-out, and a parent that changes often, are not slowed", async () => {
  const s = await stage(cluster);
  await s.parent("a", { value: "0", count: "40" });
  await s.start(
    {
      reconcile: ({ data }, ctx) =>
        Promise.all(
          Array.from({ length: Number(data.count) }, (_, at) =>
            ctx.apply(Secret, child(`x${at}`, data.value)),
          ),
        ),
    },
    { clock },
  );
  await s.settle();
  await Promise.all((await s.secrets()).map((name) => s.setSecret(name, "drift")));
  await s.settle();
  for (let value = 1; value <= 15; value++) {
    await s.edit(ConfigMap, "a", { data: { value: String(value), count: "1" } });
    await expect.poll(() => s.value("x0"), { interval: 2 }).toBe(String(value));
  }
  expect([slowed(s), s.log.text("warn")]).toEqual([[], ""]);
});
