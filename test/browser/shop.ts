import { defineController, defineResource, TerminalError } from "keelson";
import { ConfigMap, Secret, Service } from "keelson/kinds";
import { z } from "zod";

/** An operator whose objects can be put in every state that the inspector shows. */
export const Shop = defineResource({
  group: "inspector.example.com",
  version: "v1",
  kind: "Shop",
  plural: "shops",
  spec: z.object({
    secret: z.string().optional(),
    replicas: z.int().default(1),
    fails: z.string().optional(),
    refuses: z.string().optional(),
    wraps: z.boolean().optional(),
  }),
  status: z.object({}),
});

export const shops = defineController({
  name: "shop",
  for: Shop,
  owns: [ConfigMap, Service],
  reads: [Secret],
  async reconcile({ metadata: { name }, spec }, ctx) {
    if (spec.refuses) throw new TerminalError(spec.refuses);
    if (!spec.secret) return;
    const secret = await ctx.get(Secret, spec.secret);
    if (!secret)
      return ctx.setCondition("Ready", false, "SecretMissing", `There is no Secret ${spec.secret}`);
    await ctx.apply(ConfigMap, {
      metadata: { name: `${name}-config` },
      data: { replicas: String(spec.replicas) },
    });
    await ctx.apply(Service, { metadata: { name }, spec: { clusterIP: "None", ports: [{ port: 80 }] } });
    if (spec.wraps) {
      const cause = new Error(`No login with ${atob(secret.data.PASSWORD)}`);
      throw new AggregateError([new Error("The till is down", { cause })], "Cannot open");
    }
    if (spec.fails) throw new Error(spec.fails.replace("$PASSWORD", atob(secret.data.PASSWORD)));
    ctx.setCondition("Ready", true, "Serving");
  },
});
