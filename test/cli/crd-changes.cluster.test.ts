import { expect, test } from "vitest";
import { z } from "zod";
import { Definition } from "../../examples/composite/definition.js";
import { Database } from "../../examples/database/operator.js";
import { Rollout } from "../../examples/fleet/operator.js";
import { Reloader } from "../../examples/reloader/operator.js";
import { QueueSet } from "../../examples/saas/operator.js";
import { WebApp } from "../../examples/webapp/operator.js";
import { compareCrds } from "../../src/cli/plan/crd-changes.js";
import { CustomResourceDefinition } from "../../src/kinds/index.js";
import { embed } from "../../src/schemas/index.js";
import { Affinity, IntOrString } from "../../src/zod/index.js";
import { thing } from "../resource/support.js";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();
const group = "changes.cli.test";

/** Other test files install the examples, so each CRD is moved to a group of this file's. */
function crdOf(resource, options?) {
  const crd = resource.crd(options);
  return { ...crd, metadata: { name: `${resource.plural}.${group}` }, spec: { ...crd.spec, group } };
}

/** A dry run gives the CRD as the server would store it, and spares the shared server from serving it. */
const asStored = (crd) => cluster.client.create(CustomResourceDefinition, crd, { dryRun: true });

const spec = z.object({
  replicas: z.int().min(0).default(0),
  node: z.string().min(0).describe("").default(""),
  flag: z.boolean().default(false),
  nothing: z.string().nullable().default(null),
  list: z.array(z.string()).default([]),
  ratio: z.number().gt(-0).lt(2.5).default(1e-7),
  huge: z.number().max(9e15).default(1e15),
  mode: z.enum(["a", "<b>"]).nullable(),
  port: IntOrString,
  affinity: Affinity.optional(),
  selector: z.looseObject({}).meta(embed("LabelSelector")),
  anything: z.unknown().optional(),
  empty: z.object({}).default({}),
  labels: z.record(z.string(), z.string().regex(/^a/).regex(/z$/)),
  source: z.discriminatedUnion("type", [
    z.strictObject({ type: z.literal("git"), url: z.url() }),
    z.strictObject({ type: z.literal("none") }),
  ]),
  ruled: z.int().meta({
    "x-kubernetes-validations": [{ rule: "self > 0", message: "", optionalOldSelf: undefined }],
    "x-kubernetes-int-or-string": false,
    "x-kubernetes-embedded-resource": false,
  }),
});
const Rich = thing(spec, {
  shortNames: [],
  categories: ["changetests"],
  status: z.object({ replicas: z.int(), selector: z.string() }),
  validations: [],
  printerColumns: [
    { name: "Node", type: "string", jsonPath: ".spec.node", priority: 0, description: "", format: "" },
    { name: "Size", type: "integer", jsonPath: ".spec.replicas", priority: 1 },
  ],
  scale: {
    specReplicasPath: ".spec.replicas",
    statusReplicasPath: ".status.replicas",
    labelSelectorPath: ".status.selector",
  },
  selectableFields: [".spec.node"],
})
  .withVersion({ version: "v1beta1", spec, deprecated: "Use v1.", printerColumns: [], selectableFields: [] })
  .withVersion({ version: "v2", spec: z.object({}), deprecated: true });

test.each([Definition, Database, Rollout, Reloader, QueueSet, WebApp, Rich])(
  "the CRD of $kind does not differ from what the server makes of it",
  async (resource) => {
    expect(compareCrds(await asStored(crdOf(resource)), crdOf(resource))).toEqual([]);
  },
);

test("Helm's marks and the address of the conversion webhook are no change", async () => {
  const same = (object) => object;
  const Converted = thing(spec).withVersion({ version: "v2", spec, toStored: same, fromStored: same });
  const service = { name: "release-webhooks", namespace: "elsewhere", path: "/convert" };
  const crd = crdOf(Converted, { conversionWebhook: { service } });
  crd.metadata.labels = { "app.kubernetes.io/managed-by": "Helm" };
  crd.metadata.annotations = { "helm.sh/resource-policy": "keep" };
  const installed = structuredClone(await asStored(crd));
  installed.spec.conversion.webhook.clientConfig.caBundle = "Y2E=";
  const next = crdOf(Converted, { conversionWebhook: { url: "https://localhost" } });
  expect(compareCrds(installed, next)).toEqual([]);
});

test("an installed CRD differs only in what was edited, and the server refuses what is said to be refused", async () => {
  const sized = (max, more = {}) =>
    thing(z.object({ size: z.int().max(max) }), { group, kind: "Box", plural: "boxes", ...more });
  await cluster.serve(sized(10));
  const installed = await cluster.client.get(CustomResourceDefinition, { name: `boxes.${group}` });
  expect(compareCrds(installed, sized(10).crd())).toEqual([]);
  expect(compareCrds(installed, sized(5).crd())).toEqual([
    {
      version: "v1",
      path: "spec.size",
      breaking: true,
      message: "spec.size: the maximum falls from 10 to 5.",
    },
  ]);

  for (const [more, refusal] of [
    [{ scope: "Cluster" }, "spec.scope"],
    [{ kind: "Crate" }, "spec.names.kind"],
    [{ version: "v2" }, "status.storedVersions"],
  ]) {
    const next = sized(10, more).crd();
    expect(compareCrds(installed, next)[0].message).toContain("the server refuses");
    const update = cluster.client.update(
      CustomResourceDefinition,
      { ...installed, spec: next.spec },
      { dryRun: true },
    );
    await expect(update).rejects.toThrow(refusal);
  }
});
