import { type } from "arktype";
import { beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { defineController, defineResource, InvalidError, mergePodTemplate } from "keelson";
import { CustomResourceDefinition, StatefulSet } from "keelson/kinds";
import { embed } from "keelson/schemas";
import * as parts from "keelson/zod";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { compile, root } from "./compile.js";
import { specSchema } from "./support.js";

const cluster = useCluster();
const define = (kind, spec, status) =>
  defineResource({
    group: "parts.test",
    version: "v1",
    kind,
    plural: `${kind.toLowerCase()}s`,
    spec,
    status,
  });

test("the parts have the types that they promise", () => {
  const files = [`${root}test/resource/parts.types.ts`];
  expect(compile(files)).toEqual([]);
});

test("the server accepts the CRD of every part", async () => {
  const all = Object.entries(parts);
  expect(all.length).toBeGreaterThan(400);
  for (let at = 0; at < all.length; at += 110) {
    const crd = define("Batch", z.object(Object.fromEntries(all.slice(at, at + 110)))).crd();
    await expect(
      cluster.client.create(CustomResourceDefinition, crd, { dryRun: true }),
    ).resolves.toBeDefined();
  }
});

test("ArkType gets the same CRD as zod for every part", () => {
  for (const [name, schema] of Object.entries(parts)) {
    const base = ["Quantity", "IntOrString"].includes(name) ? "string | number" : "object";
    expect(specSchema(type({ [name]: type(base).configure(embed(name)) }))).toEqual(
      specSchema(z.object({ [name]: schema })),
    );
  }
});

const fields = {
  affinity: parts.Affinity,
  resources: parts.ResourceRequirements,
  tolerations: z.array(parts.Toleration),
  template: parts.PartialPodTemplateSpec,
  whole: parts.PodTemplateSpec,
  claim: parts.PersistentVolumeClaim,
  size: parts.Quantity,
  port: parts.IntOrString,
  condition: parts.Condition,
  node: parts.NodeStatus,
  schema: parts.JSONSchemaProps,
  pod: parts.PodCondition,
};
const Holder = define(
  "Holder",
  z.object(fields).partial(),
  z.object({ resources: parts.ResourceRequirements }),
);
const ArkHolder = define(
  "ArkHolder",
  type({
    "affinity?": type("object").configure(embed("Affinity")),
    "resources?": type("object").configure(embed("ResourceRequirements")),
  }),
);
const Defaulted = define(
  "Defaulted",
  z.object({
    resources: parts.ResourceRequirements.default({ limits: { memory: "1Gi" } }),
    template: parts.PodTemplateSpec.default({
      spec: { containers: [{ name: "db", ports: [{ containerPort: 1 }] }] },
    }),
    size: parts.Quantity.default("1Gi").meta({
      "x-kubernetes-validations": [{ rule: "!quantity(string(self)).isLessThan(quantity(string(oldSelf)))" }],
    }),
  }),
);

let namespace;
beforeAll(async () => {
  await cluster.serve(Holder, ArkHolder, Defaulted);
  namespace = await cluster.namespace();
});

const store = (spec, kind = Holder) =>
  cluster.client.create(kind, { metadata: { namespace, generateName: "a-" }, spec });
const inContainer = (more) => ({ template: { spec: { containers: [{ name: "db", ...more }] } } });
const metadata = { name: "data", labels: { constructor: "a" }, annotations: { "a.test/b": "c" } };
const internalIp = (address) => ({ type: "InternalIP", address });

describe("the server stores unchanged, and keelson accepts", () => {
  test.for([
    { template: { metadata, spec: { nodeSelector: { disk: "ssd" } } } },
    { claim: { kind: "PersistentVolumeClaim", metadata, spec: { accessModes: ["ReadWriteOnce"] } } },
    inContainer({ resources: { limits: { cpu: 2, memory: "1.5Gi" } }, imagePullPolicy: "" }),
    { template: { spec: { volumes: [{ name: "a", rbd: { image: "a", monitors: [] } }] } } },
    { tolerations: [{ effect: "", operator: "Exists" }] },
    { size: 1024, port: "http" },
    { size: "1e3", port: 80 },
    { node: { addresses: [internalIp("10.0.0.1"), internalIp("fd00::1")], phase: "Newer" } },
    { schema: { type: "object", $ref: "a", default: [1], properties: { a: { items: { type: "string" } } } } },
    {
      pod: {
        type: "A",
        status: "True",
        lastProbeTime: null,
        lastTransitionTime: "2030-01-02t03:04:05+01:00",
      },
    },
  ])("%j", async (spec) => {
    const stored = await store(spec);
    expect(stored.spec).toEqual(spec);
    expect(Holder.schema.problems(stored)).toEqual([]);
  });
});

test("whatever number the server takes for a whole one, keelson does too", async () => {
  const tolerant = await store({ tolerations: [{ tolerationSeconds: 2n ** 60n }] });
  expect(Holder.schema.problems(tolerant)).toEqual([]);
  for (const size of [0.5, 1.5, 1 + 1e-10, 2 ** 30 + 0.5, 1e-12, -1, 2n ** 60n, 2n ** 70n]) {
    const stored = await store({ size }).catch((error) => void expect(error).toBeInstanceOf(InvalidError));
    if (stored) expect(Holder.schema.problems(stored), String(size)).toEqual([]);
  }
});

describe("the server refuses", () => {
  test.for([
    [{ affinity: { nodeAfinity: {} } }, 'unknown field "spec.affinity.nodeAfinity"'],
    [{ resources: { limits: { memory: "lots" } } }, "spec.resources.limits.memory"],
  ])("%j, whichever validator made the CRD", async ([spec, complaint]) => {
    await expect(store(spec)).rejects.toThrow(complaint);
    await expect(store(spec, ArkHolder)).rejects.toThrow(complaint);
  });

  test.for([
    [{ size: true }, "spec.size"],
    [{ size: 0.5 }, "spec.size"],
    [{ port: {} }, "spec.port"],
    [{ tolerations: [{ effect: "Sometimes" }] }, "Unsupported value"],
    [{ whole: { spec: {} } }, "spec.whole.spec.containers: Required"],
    [{ claim: { metadata: { lables: {} } } }, "unknown field"],
    [inContainer({ env: [{ name: "A" }, { name: "A" }] }), "Duplicate value"],
    [
      inContainer({ ports: [{ containerPort: 1 }, { containerPort: 1, protocol: "TCP" }] }),
      "Duplicate value",
    ],
    [inContainer({ ports: [{ containerPort: 2 ** 31 }] }), "containerPort"],
  ])("%j", async ([spec, complaint]) => {
    await expect(store(spec)).rejects.toThrow(complaint);
  });
});

test("a template that kubectl printed is accepted", async () => {
  const { spec } = await store({ template: { metadata: { creationTimestamp: null } } });
  expect(spec).toEqual({ template: { metadata: {} } });
});

test("two managers share a keyed list", async () => {
  const apply = (fieldManager, name) =>
    cluster.client.apply(
      Holder,
      { metadata: { namespace, name: "shared" }, spec: inContainer({ env: [{ name }] }) },
      { fieldManager },
    );
  await apply("one", "A");
  expect((await apply("other", "B")).spec).toEqual(inContainer({ env: [{ name: "A" }, { name: "B" }] }));
});

test("a part takes a default and a CEL rule", async () => {
  const stored = await store({}, Defaulted);
  expect(stored.spec).toEqual({
    resources: { limits: { memory: "1Gi" } },
    template: { spec: { containers: [{ name: "db", ports: [{ containerPort: 1, protocol: "TCP" }] }] } },
    size: "1Gi",
  });
  const resize = (size) => cluster.client.patch(Defaulted, stored.metadata, { merge: { spec: { size } } });
  await expect(resize(1000)).rejects.toThrow("failed rule");
  expect((await resize("2Gi")).spec.size).toBe("2Gi");
});

test("a run reads quantities as text, applies the parts, and writes the spec back as it was", async () => {
  const { namespace, start } = await stage(cluster);
  const labels = { app: "db" };
  const read = [];
  await start(
    defineController({
      name: "holder",
      for: Holder,
      owns: [StatefulSet],
      async reconcile(holder, ctx) {
        const { resources, template } = holder.spec;
        read.push(resources.limits.cpu);
        const ours = { metadata: { labels }, spec: { containers: [{ name: "db", image: "db", resources }] } };
        await ctx.apply(StatefulSet, {
          metadata: { name: "db" },
          spec: { selector: { matchLabels: labels }, template: mergePodTemplate(ours, template) },
        });
        if (!holder.metadata.labels)
          await ctx.update(Holder, { ...holder, metadata: { ...holder.metadata, labels } });
        else ctx.setStatus({ resources });
      },
    }),
  );
  const ref = { namespace, name: "db" };
  const spec = { resources: { limits: { cpu: 2 } }, ...inContainer({ image: "theirs" }) };
  await cluster.client.create(Holder, { metadata: ref, spec });

  await expect
    .poll(() => cluster.client.get(Holder, ref))
    .toMatchObject({
      metadata: { labels, generation: 1 },
      spec,
      status: { resources: { limits: { cpu: "2" } } },
    });
  expect(new Set(read)).toEqual(new Set(["2"]));
  expect((await cluster.client.get(StatefulSet, ref)).spec.template.spec.containers).toMatchObject([
    { image: "theirs", resources: { limits: { cpu: "2" } } },
  ]);
});
