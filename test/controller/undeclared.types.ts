// Each line that ends in a comment must fail to compile, with that remedy in its error. No other line may fail.
import { type Context, defineController, type Kind } from "keelson";
import { ConfigMap, Deployment, Job, Pod, Secret, Service } from "keelson/kinds";

defineController({
  name: "hub",
  for: ConfigMap,
  owns: [Deployment],
  reads: [Pod, { resource: Job, onDemand: true }],
  fleet: { owns: [Service], reads: [Pod] },
  async reconcile(_, ctx) {
    const body = { metadata: { name: "a" } };
    await ctx.get(Secret, "a"); // To read Secret, add it to the controller's reads.
    await ctx.list(Job); // To list Job, add it to the controller's reads, without onDemand.
    await ctx.owned(Pod); // To have Pod as a child, add it to the controller's owns.
    await ctx.apply(Pod, body); // To have Pod as a child, add it to the controller's owns.
    await ctx.ensure(Pod, "a", () => ({})); // To have Pod as a child, add it to the controller's owns.
    await ctx.create(Pod, body); // To have Pod as a child, add it to the controller's owns.
    await ctx.update(Pod, body); // To have Pod as a child, add it to the controller's owns.
    await ctx.delete(Pod, "a"); // To have Pod as a child, add it to the controller's owns.
    await ctx.patch(Pod, "a", { merge: {} }); // To change Pod, add it to the controller's edits or owns.
    await ctx.modify(Pod, "a", () => undefined); // To change Pod, add it to the controller's edits or owns.
    await ctx.serves(Secret); // Declare this kind with optional: true.
    ctx.keep(Pod, "a"); // Only a kind in the controller's owns can be kept.
    for (const cluster of await ctx.clusters()) {
      await cluster.get(Deployment, "a"); // To read Deployment, add it to the controller's fleet.reads.
      await cluster.apply(Pod, body); // To have Pod as a child, add it to the controller's fleet.owns.
      await cluster.patch(Pod, "a", { merge: {} }); // To change Pod, add it to the controller's fleet.owns.
    }
    await ctx.get(Math.random() < 0.5 ? Pod : Deployment, "a");
  },
});

defineController({
  name: "everywhere",
  for: ConfigMap,
  runsIn: "fleet",
  async reconcile(_, ctx) {
    await ctx.home.get(Secret, "a"); // To read Secret, add it to the controller's home.reads.
  },
});

export async function readAny<K extends Kind>(ctx: Context<typeof ConfigMap, K>, kind: K) {
  await ctx.delete(kind, "a");
  return [await ctx.get(kind, "a"), await ctx.list(kind), await ctx.owned(kind)];
}

// A helper may say that it reads a kind which its caller owns.
declare const owning: Context<typeof ConfigMap, typeof Secret, typeof Pod>;
export const reading: Context<typeof ConfigMap, never, typeof Secret> = owning;
