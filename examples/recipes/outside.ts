import { defineController, defineExternal, type ObjectOf } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { WebApp } from "../webapp/operator.js";
import { storage } from "./storage.js";

// #region recipe
const bucket = defineExternal<ObjectOf<typeof WebApp>>({
  name: "bucket",
  create: (_, { token, signal }) => storage.create(token, signal),
  find: (_, { token, signal }) => storage.findByTag(token, signal),
  delete: (_, { id, signal }) => storage.remove(id, signal),
  lagMs: storage.lagMs,
});

export const outside = defineController({
  name: "outside",
  for: WebApp,
  owns: [ConfigMap],
  externals: [bucket],
  async reconcile({ metadata: { name } }, ctx) {
    const id = await ctx.external(bucket);
    await ctx.apply(ConfigMap, { metadata: { name }, data: { bucket: id } });
  },
});
// #endregion
