import { defineController, readiness } from "keelson";
import { Deployment, Job } from "keelson/kinds";
import { WebApp } from "../webapp/operator.js";
import { deploymentFor, jobFor } from "./bodies.js";

// #region recipe
export const inOrder = defineController({
  name: "in-order",
  for: WebApp,
  owns: [Job, Deployment],
  async reconcile(app, ctx) {
    const job = readiness(await ctx.apply(Job, jobFor(app, "migrate"), { replace: true }));
    if (job.state !== "Ready") return ctx.setCondition("Ready", false, job.reason, job.message);

    const { state, reason, message } = readiness(await ctx.apply(Deployment, deploymentFor(app)));
    ctx.setCondition("Ready", state === "Ready", reason, message);
    await ctx.prune();
  },
});
// #endregion
