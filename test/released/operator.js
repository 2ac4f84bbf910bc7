// The operator that is upgraded. Its old revision runs on a release of keelson, and its new one on the present
// package, so this file may use only what the oldest release has.
import { appendFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { defineController, defineResource } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { z } from "zod";

const { REVISION: revision, JOURNAL: journal, COORDINATION: coordination } = process.env;
const isOld = revision === "old";

export const managerOptions = JSON.parse(coordination ?? "{}");

export const Shop = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Shop",
  plural: "shops",
  spec: z.object({ keepsRemoteChild: z.boolean() }),
  status: z.object({ revision: z.string().optional() }),
});

export const shop = defineController({
  name: "shop",
  for: Shop,
  // The Secrets are in another namespace than their owners, where no owner reference reaches.
  owns: [ConfigMap, { resource: Secret, namespace: "remote" }],
  workers: 16,
  reconcile: journaled("reconcile", async ({ metadata: { name }, spec, status }, ctx) => {
    const data = { revision, ...(isOld && { dropped: "yes" }) };
    const local = (suffix) => ctx.apply(ConfigMap, { metadata: { name: `${name}-${suffix}` }, data });
    const remote = (suffix) =>
      ctx.apply(Secret, { metadata: { namespace: "remote", name: `${name}-${suffix}` }, data: base64(data) });

    await local("kept");
    if (isOld || spec.keepsRemoteChild) await remote("kept");
    if (isOld) await Promise.all([local("dropped"), remote("dropped")]);
    await ctx.prune();

    // The client has a field manager of its own. It skips no write, so it is used once for each revision.
    if (status?.revision !== revision) {
      await ctx.client.apply(ConfigMap, { metadata: { name: `${name}-unowned` }, data });
    }
    ctx.setStatus({ revision });
    ctx.setCondition("Ready", true, "Open");
    // Every key runs again and again, so two replicas that both took a key for theirs would soon show it.
    ctx.requeueAfter(200);
  }),
  finalizer: {
    name: "example.com/close",
    // The old revision never finishes, so that a deletion can be under way during the upgrade.
    cleanup: journaled("cleanup", (_, ctx) => isOld && ctx.requeueAfter(200)),
  },
});

/** Records the start and end of each call in a file that all replicas append to, which puts them in one order. */
function journaled(step, work) {
  return async (object, ctx) => {
    const { name } = object.metadata;
    const record = (edge) => appendFileSync(journal, `${JSON.stringify({ name, revision, step, edge })}\n`);
    record("start");
    try {
      // This stands for outside work. It makes it likely that a handover finds a run in progress.
      await setTimeout(300);
      await work(object, ctx);
    } finally {
      record("end");
    }
  };
}

function base64(data) {
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, btoa(value)]));
}
