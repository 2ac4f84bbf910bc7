import { defineController, defineResource, type ObjectOf, readiness, TerminalError } from "keelson";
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
  startsInProgress: true,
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
    startsInProgress: true,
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
    const { state, reason, message } = readiness(crd);
    ctx.setCondition("Ready", state === "Ready", reason, message);
  },
});
