import { defineController } from "keelson";
import { Deployment } from "keelson/kinds";
import { dns } from "../webapp/dns.js";
import { hostOf, WebApp } from "../webapp/operator.js";
import { deploymentFor } from "./bodies.js";

// #region recipe
export const adopting = defineController({
  name: "adopting",
  for: WebApp,
  owns: [Deployment],
  async reconcile(app, ctx) {
    const adopt = app.metadata.annotations?.["example.com/adopt"] === "true";
    await ctx.apply(Deployment, deploymentFor(app), { adopt });
  },
  finalizer: {
    name: "example.com/finalizer", // the name that the Go operator used
    cleanup: (app, ctx) => dns.remove(hostOf(app), ctx.signal),
  },
});
// #endregion
