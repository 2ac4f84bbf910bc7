import { type } from "arktype";
import { expectTypeOf } from "vitest";
import { z } from "zod";
import { defineController, defineResource, mergePodTemplate, type ObjectOf } from "keelson";
import * as kinds from "keelson/kinds";
import { embed } from "keelson/schemas";
import * as parts from "keelson/zod";

type Schemas = typeof parts;
expectTypeOf<z.output<Schemas["Affinity"]>>().toEqualTypeOf<kinds.Affinity>();
expectTypeOf<z.input<Schemas["PodTemplateSpec"]>>().toEqualTypeOf<kinds.PodTemplateSpec>();
expectTypeOf<z.output<Schemas["JSONSchemaProps"]>>().toEqualTypeOf<kinds.JSONSchemaProps>();
expectTypeOf<z.output<Schemas["Quantity"]>>().toEqualTypeOf<string>();
expectTypeOf<z.output<Schemas["IntOrString"]>>().toEqualTypeOf<number | string>();
expectTypeOf<parts.Toleration>().toEqualTypeOf<kinds.Toleration>();

const names = { group: "example.com", version: "v1", kind: "Database", plural: "databases" };
const Database = defineResource({
  ...names,
  spec: z.object({
    affinity: parts.Affinity.optional(),
    resources: parts.ResourceRequirements.default({ requests: { cpu: "1" } }),
    tolerations: z.array(parts.Toleration).describe("Where it may run.").optional(),
    template: parts.PartialPodTemplateSpec.optional(),
    whole: parts.PodTemplateSpec,
    claim: parts.PersistentVolumeClaim,
    size: parts.Quantity.default("1Gi"),
    port: parts.IntOrString,
    placement: parts.PodSpec.pick({ nodeSelector: true, priorityClassName: true }),
    env: parts.Container.shape.env,
    sidecar: parts.Container.omit({ name: true }).extend({ enabled: z.boolean() }),
  }),
  status: z.object({ resources: parts.ResourceRequirements }),
});

defineController({
  name: "database",
  for: Database,
  owns: [kinds.StatefulSet],
  async reconcile({ metadata: { name }, spec }, ctx) {
    const { affinity, resources, tolerations, env, placement } = spec;
    const { enabled, ...sidecar } = spec.sidecar;
    expectTypeOf(enabled).toEqualTypeOf<boolean>();
    const containers = [
      { name, resources, env, readinessProbe: { tcpSocket: { port: spec.port } } },
      { name: "sidecar", ...sidecar },
    ];
    const ours = { spec: { affinity, tolerations, containers, ...placement } };
    const set = await ctx.apply(kinds.StatefulSet, {
      metadata: { name },
      spec: {
        template: mergePodTemplate(mergePodTemplate(ours, spec.template), spec.whole),
        volumeClaimTemplates: [spec.claim, { spec: { resources: { requests: { storage: spec.size } } } }],
      },
    });
    await ctx.apply(kinds.StatefulSet, { metadata: { name }, spec: { template: spec.template } });
    ctx.setStatus({ resources: set.spec?.template.spec?.containers[0]?.resources });
    // @ts-expect-error The field is misspelt.
    void affinity?.nodeAfinity;
    // @ts-expect-error It was not picked.
    void placement.affinity;
    // @ts-expect-error A partial template is not a whole one.
    mergePodTemplate(spec.template ?? {}, undefined);
  },
});

// @ts-expect-error A default is checked too.
parts.Toleration.default({ tolerationSeconds: "1" });
// @ts-expect-error There is no such part.
embed("Afinity");

export const WithArkType = defineResource({
  ...names,
  spec: type({ affinity: type("object").configure(embed("Affinity")).as<kinds.Affinity>() }),
});
export const affinityOf = ({ spec }: ObjectOf<typeof WithArkType>): kinds.Affinity => spec.affinity;
