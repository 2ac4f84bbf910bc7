import { type Context, defineController, type ObjectOf, readiness } from "keelson";
import { ConfigMap, Deployment, Secret } from "keelson/kinds";
import { WebApp } from "../webapp/operator.js";
import { deploymentFor } from "./bodies.js";

// #region recipe
type DeployContext = Context<typeof WebApp, typeof Deployment, typeof Secret>;

async function deploy(app: ObjectOf<typeof WebApp>, ctx: DeployContext) {
  if (!(await ctx.get(Secret, app.spec.secret))) return ctx.setCondition("Ready", false, "SecretMissing");
  const { state, reason, message } = readiness(await ctx.apply(Deployment, deploymentFor(app)));
  ctx.setCondition("Ready", state === "Ready", reason, message);
}

export const typedHelper = defineController({
  name: "typed-helper",
  for: WebApp,
  owns: [ConfigMap, Deployment],
  reads: [Secret],
  async reconcile(app, ctx) {
    await ctx.apply(ConfigMap, { metadata: { name: app.metadata.name }, data: { image: app.spec.image } });
    await deploy(app, ctx);
  },
});
// #endregion
