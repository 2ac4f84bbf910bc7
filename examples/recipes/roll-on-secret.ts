import { createHmac, randomBytes } from "node:crypto";
import { defineController, readiness, TerminalError } from "keelson";
import { Deployment, Secret } from "keelson/kinds";
import { WebApp } from "../webapp/operator.js";
import { deploymentFor } from "./bodies.js";

// #region recipe
export const rollOnSecret = defineController({
  name: "roll-on-secret",
  for: WebApp,
  owns: [Deployment, Secret],
  reads: [Secret],
  async reconcile(app, ctx) {
    const secret = await ctx.get(Secret, app.spec.secret);
    if (!secret) return ctx.setCondition("Ready", false, "SecretMissing");

    const { metadata, data } = await ctx.ensure(Secret, `${app.metadata.name}-digest-key`, () => ({
      data: { key: randomBytes(32).toString("base64") },
    }));
    if (!data?.key) throw new TerminalError(`The Secret ${metadata.name} has no key. Delete it.`);

    const values = JSON.stringify(secret.data ?? {});
    const digest = createHmac("sha256", data.key).update(values).digest("hex");
    const deployment = await ctx.apply(Deployment, deploymentFor(app, { "example.com/secret": digest }));
    const { state, reason, message } = readiness(deployment);
    ctx.setCondition("Ready", state === "Ready", reason, message);
  },
});
// #endregion
