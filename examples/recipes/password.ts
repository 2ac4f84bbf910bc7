import { randomBytes } from "node:crypto";
import { defineController } from "keelson";
import { Deployment, Secret } from "keelson/kinds";
import { WebApp } from "../webapp/operator.js";
import { deploymentFor } from "./bodies.js";

// #region recipe
export const password = defineController({
  name: "password",
  for: WebApp,
  owns: [Secret, Deployment],
  async reconcile(app, ctx) {
    await ctx.ensure(Secret, app.spec.secret, () => ({
      stringData: { password: randomBytes(24).toString("base64url") },
    }));
    await ctx.apply(Deployment, deploymentFor(app));
  },
});
// #endregion
