import { defineController } from "keelson";
import { Deployment } from "keelson/kinds";
import { WebApp } from "../webapp/operator.js";
import { deploymentFor } from "./bodies.js";

// #region recipe
export const autoscaled = defineController({
  name: "autoscaled",
  for: WebApp,
  owns: [Deployment],
  async reconcile(app, ctx) {
    await ctx.apply(Deployment, deploymentFor(app), { handOver: ["spec.replicas"] });
  },
});
// #endregion
