// Rolls a Deployment out to the clusters of a fleet in waves. A wave begins when every cluster before it is ready.
import { defineController, defineResource, type MemberCluster, type ObjectOf, readiness } from "keelson";
import { Deployment } from "keelson/kinds";
import { z } from "zod";

const ClusterStatus = z.object({
  name: z.string(),
  /** Waiting means that an earlier wave is not ready, so the cluster is left as it is. */
  state: z.enum(["Ready", "InProgress", "Failed", "Terminating", "Waiting", "Unreachable"]),
  message: z.string().optional(),
});
type ClusterStatus = z.infer<typeof ClusterStatus>;

export const Rollout = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Rollout",
  plural: "rollouts",
  spec: z.object({
    image: z.string(),
    replicas: z.int().min(1).default(1),
    /** A cluster belongs to the first wave whose labels it has. */
    waves: z.array(z.object({ labels: z.record(z.string(), z.string()) })),
  }),
  status: z.object({ clusters: z.array(ClusterStatus).optional() }),
  startsInProgress: true,
});
type Rollout = ObjectOf<typeof Rollout>;

export const rollout = defineController({
  name: "rollout",
  for: Rollout,
  fleet: { owns: [Deployment] },
  plannable: true,
  async reconcile(app, ctx) {
    const clusters: ClusterStatus[] = [];
    const errors: unknown[] = [];
    const firstUnready = () => clusters.find(({ state }) => state !== "Ready");

    for (const { labels } of app.spec.waves) {
      // Runs again when a cluster joins, leaves or is relabelled.
      const wave = (await ctx.clusters({ labels })).filter(
        (member) => !clusters.some(({ name }) => name === member.name),
      );
      const isDue = !firstUnready();
      const visit = async (member: MemberCluster<typeof Deployment>): Promise<ClusterStatus> => {
        const { name } = member;
        try {
          // Runs again when the cluster is back.
          if (!member.isReachable) return { name, state: "Unreachable" };
          if (!isDue) {
            // What it runs now must outlast the prune below.
            member.keep(Deployment, app.metadata.name);
            return { name, state: "Waiting" };
          }
          const { state, message } = readiness(await member.apply(Deployment, deploymentFor(app)));
          return { name, state, message };
        } catch (error) {
          errors.push(error);
          return { name, state: member.isReachable ? "Failed" : "Unreachable", message: String(error) };
        }
      };
      // Side by side, so that a slow cluster delays no other of its wave.
      clusters.push(...(await Promise.all(wave.map(visit))));
    }

    ctx.setStatus({ clusters });
    const unready = firstUnready();
    if (unready) ctx.setCondition("Ready", false, unready.state, `Held up by the cluster ${unready.name}`);
    else if (clusters.length === 0) ctx.setCondition("Ready", false, "NoClusters", "No wave has a cluster");
    else ctx.setCondition("Ready", true, "RolledOut");
    // The status is written all the same, and the run is tried again.
    if (errors.length > 0) throw errors[0];
    // Takes the Deployment out of the clusters that are no longer in any wave.
    await ctx.prune();
  },
});

function deploymentFor({ metadata: { name }, spec: { image, replicas } }: Rollout): Deployment {
  const labels = { "example.com/rollout": name };
  return {
    metadata: { name },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: "app", image }] } },
    },
  };
}
