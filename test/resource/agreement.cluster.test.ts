import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { UsageError } from "../../src/core/errors.js";
import { defineResource } from "../../src/resource/define-resource.js";
import { useCluster } from "../support/cluster.js";
import { thing } from "./support.js";

const cluster = useCluster();

// A sample is a schema and some values that it accepts.
const sample = (schema, ...values) => ({ schema, values });
const leaves = [
  sample(z.string(), "", "text"),
  sample(z.string().min(3).regex(/^a/), "abc"),
  sample(z.iso.date(), "2030-01-02"),
  sample(z.enum(["a", "b"]), "a", "b"),
  sample(z.literal("c"), "c"),
  sample(z.literal(7), 7),
  sample(z.int().min(10), 10),
  sample(z.int().lt(0), -1),
  sample(z.number().gt(0), 0.5),
  sample(z.boolean(), true),
  sample(z.unknown(), { any: [1] }, "thing"),
];
const objectOf = (make, key, { schema, values }) =>
  sample(make({ [key]: schema }), ...values.map((value) => ({ [key]: value })));
const unionOf = (a, b) => sample(z.union([a.schema, b.schema]), ...a.values, ...b.values);

const { any: samples } = fc.letrec((tie) => {
  const object = fc
    .tuple(fc.constantFrom(z.object, z.strictObject, z.looseObject), fc.constantFrom("a", "b"), tie("any"))
    .map((parts) => objectOf(...parts));
  const map = (change) => tie("any").map(({ schema, values }) => change(schema, values));
  return {
    any: fc.oneof(
      { maxDepth: 4 },
      { arbitrary: fc.constantFrom(...leaves), weight: 3 },
      object,
      map((schema, values) => sample(schema.nullable(), null, ...values)),
      map((schema, values) => sample(schema.describe("Text."), ...values)),
      map((schema, values) => sample(z.array(schema), values)),
      map((schema, values) => sample(z.record(z.string(), schema), { ...values })),
      fc.tuple(tie("any"), tie("any")).map((pair) => unionOf(...pair)),
      fc.tuple(object, object).map((pair) => unionOf(...pair)),
    ),
  };
});

function isExpressible({ schema }) {
  try {
    return Boolean(thing(z.object({ field: schema })));
  } catch (error) {
    if (error instanceof UsageError) return false;
    throw error;
  }
}

test("a schema is refused by name, or the server takes it and stores unchanged all that it accepts", async () => {
  const fields = fc.sample(samples, { seed: 1, numRuns: 300 }).filter(isExpressible);
  expect(fields.length).toBeGreaterThan(200);
  const Random = defineResource({
    group: "agreement.resource.test",
    version: "v1",
    kind: "Random",
    plural: "randoms",
    scope: "Cluster",
    spec: z.object(Object.fromEntries(fields.map(({ schema }, at) => [`field${at}`, schema]))),
  });
  await cluster.serve(Random);

  for (let round = 0; round < Math.max(...fields.map(({ values }) => values.length)); round++) {
    const spec = Object.fromEntries(
      fields.map(({ values }, at) => [`field${at}`, values[round % values.length]]),
    );
    const stored = await cluster.client.create(Random, { metadata: { name: "a" }, spec }, { dryRun: true });
    expect(stored.spec).toEqual(spec);
  }
});
