// A quantity that is stored as a number, as in `cpu: 2`, on its way through a whole operator.
import { defineController, defineResource } from "keelson";
import { startSandbox } from "keelson/testing";
import { defineMutator, defineValidator } from "keelson/webhook";
import { Container, Quantity, ResourceRequirements } from "keelson/zod";
import { expect, test } from "vitest";
import { z } from "zod";
import { useCluster } from "../support/cluster.js";

useCluster();

const Sized = defineResource({
  group: "quantities.test",
  version: "v1",
  kind: "Sized",
  plural: "sizeds",
  spec: z.object({
    resources: ResourceRequirements,
    sidecars: z.array(Container),
    nullable: Quantity.nullable(),
    refined: Quantity.refine((text) => text.endsWith("4")).describe("Refined."),
    byName: z.record(z.string(), Quantity),
    either: z.discriminatedUnion("type", [
      z.object({ type: z.literal("disk"), size: Quantity }),
      z.object({ type: z.literal("none") }),
    ]),
    step: z.string().optional(),
  }),
  status: z.object({ cpu: Quantity.optional(), allocated: ResourceRequirements.optional() }),
});
const specOf = (as) => ({
  resources: { limits: { cpu: as(2) } },
  sidecars: [{ name: "a", resources: { limits: { cpu: as(1) } } }],
  nullable: as(3),
  refined: as(4),
  byName: { a: as(5) },
  either: { type: "disk", size: as(6) },
});
const [stored, read] = [specOf(Number), specOf(String)];

test("it is text wherever the operator sees it, and no write changes or repeats for that", async () => {
  const seen = {};
  const see = (where, { spec: { step, ...spec } }) => (seen[where] ??= new Set()).add(JSON.stringify(spec));
  const controller = defineController({
    name: "sized",
    for: {
      resource: Sized,
      filter: ({ object, previous }) => (see("filter", object), previous && see("previous", previous), true),
    },
    async reconcile(sized, ctx) {
      const { name } = sized.metadata;
      see("reconcile", sized);
      see("patch", await ctx.patch(Sized, name, { merge: { spec: { ...sized.spec, step: "patched" } } }));
      const label = ({ metadata }) => void (metadata.labels = { modified: "yes" });
      see("modify", await ctx.modify(Sized, name, label));
      ctx.setStatus({ cpu: sized.spec.resources.limits.cpu, allocated: sized.spec.resources });
    },
  });
  const mutator = defineMutator({
    name: "mutate.quantities.test",
    for: Sized,
    mutate(sized) {
      see("mutator", sized);
      sized.metadata.annotations = { cpu: sized.spec.resources.limits.cpu };
    },
  });
  const validator = defineValidator({
    name: "validate.quantities.test",
    for: Sized,
    validate(sized, { oldObject }) {
      see("validator", sized);
      if (oldObject) see("oldObject", oldObject);
    },
  });
  await using t = await startSandbox({ controllers: [controller], webhooks: [mutator, validator] });
  await t.client.create(Sized, { metadata: { name: "db" }, spec: stored });
  await t.settle();

  expect(await t.client.get(Sized, "db")).toMatchObject({
    metadata: { generation: 2, labels: { modified: "yes" }, annotations: { cpu: "2" } },
    spec: { ...stored, step: "patched" },
    status: { cpu: "2", allocated: read.resources },
  });
  expect(Object.keys(seen)).toHaveLength(8);
  for (const [where, specs] of Object.entries(seen))
    for (const spec of specs) expect(JSON.parse(spec), where).toEqual(read);
  t.takeWrites();
  await t.restart();
  expect(t.takeWrites()).toEqual([]);
});
