import { defineController, readiness } from "keelson";
import { Job } from "keelson/kinds";
import { WebApp } from "../webapp/operator.js";
import { jobFor } from "./bodies.js";

// #region recipe
const dayMs = 24 * 60 * 60 * 1000;

export const schedule = defineController({
  name: "schedule",
  for: WebApp,
  owns: [Job],
  async reconcile(app, ctx) {
    const now = ctx.now();
    const today = `${app.metadata.name}-${now.toISOString().slice(0, 10)}`;
    await ctx.ensure(Job, today, () => ({ spec: jobFor(app, "backup").spec }));

    for (const job of await ctx.owned(Job)) {
      if (job.metadata.name !== today && readiness(job).state === "Ready")
        await ctx.delete(Job, job.metadata);
    }
    ctx.requeueAfter(dayMs - (now.getTime() % dayMs));
  },
});
// #endregion
