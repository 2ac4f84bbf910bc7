// An operator for message queues in a hosted service. That service is rate-limited, shows a new queue late, makes another
// queue for every create, and deletes slowly. Run it with `manager.add(queueSetsIn(new QueueService({ url })))`.
import { defineController, defineExternal, defineResource, type ObjectOf, RetryError } from "keelson";
import { z } from "zod";
import type { QueueService } from "./service.js";

const retentionHours = z.int().min(1).default(24);

export const QueueSet = defineResource({
  group: "example.com",
  version: "v1",
  kind: "QueueSet",
  plural: "queuesets",
  spec: z.object({
    queues: z.record(z.string(), z.object({ retentionHours, adopt: z.string().min(1).optional() })),
    keepQueues: z.boolean().default(false),
  }),
  status: z.object({ ids: z.record(z.string(), z.string()).optional() }),
  startsInProgress: true,
});
type QueueSet = ObjectOf<typeof QueueSet>;

const namespaceOf = ({ metadata }: QueueSet) => metadata.namespace ?? "default";

export function queueSetsIn(service: QueueService) {
  const queue = defineExternal<QueueSet>({
    name: "queue",
    lagMs: service.lagMs,
    async create(set, { key, token, signal }) {
      const hours = retentionHours.parse(set.spec.queues[key]?.retentionHours);
      const tags = { token, namespace: namespaceOf(set) };
      return (await service.create({ name: key, retentionHours: hours, tags }, signal)).id;
    },
    find: async (_, { token, signal }) => (await service.list("token", token, signal))[0]?.id,
    async delete(_, { id, adopted, signal }) {
      const going = await service.delete(id, signal);
      // keelson watches a queue go through `find`, which cannot see an adopted one, as that lacks the token.
      if (going && adopted) throw new RetryError(`The queue ${id} is still being deleted`, { afterMs: 1000 });
    },
    retain: ({ spec }) => spec.keepQueues,
    // Users can write any id into `adopt`, so a namespace gets only the queues that are tagged as its own.
    async verify(set, { id, signal }) {
      const live = await service.get(id, signal);
      return !live || live.tags.namespace === namespaceOf(set);
    },
  });

  return defineController({
    name: "queue-set",
    for: QueueSet,
    externals: [queue],
    plannable: true,
    // The defaults suit Kubernetes, and would use up the service's rate limit after a restart or in an outage.
    runsPerSecond: 20,
    retry: { minMs: 250, maxMs: 300_000 },
    async reconcile(set, ctx) {
      // One request reads them all. With one for each, a run for a large set would always meet the rate limit.
      const shown = await service.list("namespace", namespaceOf(set), ctx.signal);
      const ids = new Map<string, string>();
      for (const [key, { adopt, retentionHours }] of Object.entries(set.spec.queues)) {
        let id = await ctx.external(queue, { key, adopt });
        const live = shown.find((each) => each.id === id && !each.isDeleting);
        // If the queue may merely be too new to show, this ends the run with a wait and makes nothing.
        if (!live) id = await ctx.external(queue, { key, adopt, vanished: id });
        else if (live.retentionHours !== retentionHours && !ctx.isPlan)
          await service.update(id, retentionHours, ctx.signal);
        ids.set(key, id);
      }
      await ctx.prune();

      ctx.setStatus({ ids: Object.fromEntries(ids) });
      ctx.setCondition("Ready", true, "QueuesMatch");
      ctx.requeueAfter(60_000, { jitter: 0.2 });
    },
  });
}
