import { defineController, defineResource, type ObjectOf, TerminalError } from "keelson";
import { CustomResourceDefinition } from "keelson/kinds";
import { z } from "zod";

/** Declares a new kind, each of whose objects stands for a ConfigMap. */
export const Definition = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Definition",
  plural: "definitions",
  scope: "Cluster",
  spec: z.object({
    kind: z.string(),
    /** What each ConfigMap holds, unless the object says otherwise. */
    defaults: z.record(z.string(), z.string()).default({}),
  }),
  status: z.object({}),
});
export type Definition = ObjectOf<typeof Definition>;

/** The definition's name is the plural, so no two can claim one CRD. It throws for names that Kubernetes refuses. */
export function resourceFor({ metadata, spec }: Definition) {
  return defineResource({
    group: "composite.example.com",
    version: "v1",
    kind: spec.kind,
    plural: metadata.name,
    spec: z.object({ values: z.record(z.string(), z.string()).default({}) }),
    status: z.object({}),
  });
}

/** The CRD is a child, so the garbage collector deletes it, and all its objects, with the definition. */
export const definitions = defineController({
  name: "definitions",
  for: Definition,
  owns: [CustomResourceDefinition],
  async reconcile(definition, ctx) {
    let wanted;
    try {
      wanted = resourceFor(definition).crd();
    } catch (cause) {
      ctx.setCondition("Ready", false, "InvalidNames", String(cause));
      throw new TerminalError("The definition's names are invalid", { cause });
    }
    const crd = await ctx.apply(CustomResourceDefinition, wanted);
    const conditions = crd.status?.conditions ?? [];
    const isServed = conditions.some(({ type, status }) => type === "Established" && status === "True");
    ctx.setCondition("Ready", isServed, isServed ? "Established" : "Establishing");
  },
});
