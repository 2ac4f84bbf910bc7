import { defineController, defineResource } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { z } from "zod";

export const Widget = defineResource({
  group: "soak.example.com",
  version: "v1",
  kind: "Widget",
  plural: "widgets",
  spec: z.object({ value: z.string(), parts: z.int(), source: z.string() }),
  status: z.object({ key: z.string() }),
});

export const finalizerName = "soak.example.com/cleanup";

export function partsOf({ metadata, spec }, source) {
  return Array.from({ length: spec.parts }, (_, at) => ({
    metadata: { name: `${metadata.name}-part-${at}` },
    data: { value: spec.value, source: source?.data.value ?? "missing" },
  }));
}

/** It never removes a second key, so a stale read or an overlap between replicas leaves lasting evidence. */
export const widgets = defineController({
  name: "widgets",
  for: Widget,
  owns: [ConfigMap, Secret],
  async reconcile(widget, ctx) {
    const source = await ctx.get(ConfigMap, widget.spec.source);
    for (const part of partsOf(widget, source)) await ctx.apply(ConfigMap, part);
    await ctx.prune();
    const [listed] = await ctx.owned(Secret);
    const key =
      listed ?? (await ctx.create(Secret, { metadata: { generateName: `${widget.metadata.name}-key-` } }));
    ctx.setStatus({ key: key.metadata.name });
  },
  finalizer: { name: finalizerName, cleanup: () => undefined },
});
