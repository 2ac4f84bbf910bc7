import { createHmac } from "node:crypto";
import { defineController, defineResource, type ObjectOf, readiness } from "keelson";
import { Deployment, Secret, Service } from "keelson/kinds";
import { z } from "zod";
import { dns } from "./dns.js";

export const WebApp = defineResource({
  group: "example.com",
  version: "v1",
  kind: "WebApp",
  plural: "webapps",
  spec: z.object({ image: z.string(), secret: z.string(), replicas: z.int().min(0).default(1) }),
  status: z.object({ readyReplicas: z.int().optional() }),
  startsInProgress: true,
});
type WebApp = ObjectOf<typeof WebApp>;

export const webapp = defineController({
  name: "webapp",
  for: WebApp,
  owns: [Deployment, Service],
  reads: [Secret],
  pausable: true,
  plannable: true,
  async reconcile(app, ctx) {
    const secret = await ctx.get(Secret, app.spec.secret); // runs again when it appears, changes or goes
    if (!secret) return ctx.setCondition("Ready", false, "SecretMissing");

    const deployment = await ctx.apply(Deployment, deploymentFor(app, secret));
    await ctx.apply(Service, serviceFor(app));
    await ctx.prune();
    if (!ctx.isPlan) await dns.add(hostOf(app), ctx.signal);

    ctx.setStatus({ readyReplicas: deployment.status?.readyReplicas ?? 0 });
    const { state, reason, message } = readiness(deployment);
    ctx.setCondition("Ready", state === "Ready", reason, message);
  },
  finalizer: {
    name: "example.com/dns",
    cleanup: (app, ctx) => ctx.isPlan || dns.remove(hostOf(app), ctx.signal),
  },
});

export function hostOf({ metadata }: Pick<WebApp, "metadata">): string {
  return `${metadata.name}.${metadata.namespace ?? ""}.example.com`;
}

function deploymentFor({ metadata: { name }, spec }: WebApp, secret: ObjectOf<typeof Secret>): Deployment {
  const labels = { app: name };
  // Pods read a Secret only as they start. A new hash makes a new template, and so a rollout.
  // Whoever may read a Pod could test guesses against a plain hash, so its key is the Secret's UID, which they cannot read.
  const secretHash = createHmac("sha256", secret.metadata.uid)
    .update(JSON.stringify(secret.data ?? {}))
    .digest("hex");
  return {
    metadata: { name },
    spec: {
      replicas: spec.replicas,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels, annotations: { "example.com/secret-hash": secretHash } },
        spec: {
          containers: [{ name: "app", image: spec.image, envFrom: [{ secretRef: { name: spec.secret } }] }],
        },
      },
    },
  };
}

function serviceFor({ metadata: { name } }: WebApp): Service {
  return { metadata: { name }, spec: { selector: { app: name }, ports: [{ port: 80, targetPort: 8080 }] } };
}
