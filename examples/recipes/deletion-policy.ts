import { defineController } from "keelson";
import { PersistentVolumeClaim } from "keelson/kinds";
import { WebApp } from "../webapp/operator.js";

// #region recipe
export const deletionPolicy = defineController({
  name: "deletion-policy",
  for: WebApp,
  owns: [PersistentVolumeClaim],
  async reconcile({ metadata: { name } }, ctx) {
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    await ctx.apply(PersistentVolumeClaim, { metadata: { name }, spec }, { retain: true });
  },
  finalizer: {
    name: "example.com/data",
    async cleanup(app, ctx) {
      if (app.metadata.annotations?.["example.com/deletion-policy"] !== "Delete") return;
      for (const claim of await ctx.owned(PersistentVolumeClaim))
        await ctx.delete(PersistentVolumeClaim, claim.metadata);
    },
  },
});
// #endregion
