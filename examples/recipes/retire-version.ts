import { defineResource } from "keelson";
import { z } from "zod";

// #region recipe
export const Volume = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Volume",
  plural: "volumes",
  spec: z.object({ sizeMiB: z.int() }),
}).withVersion({
  version: "v1alpha1",
  deprecated: true,
  spec: z.object({ size: z.int() }),
  toStored: ({ spec }) => ({ spec: { sizeMiB: spec.size } }),
  fromStored: ({ spec }) => ({ spec: { size: spec.sizeMiB } }),
});
// #endregion
