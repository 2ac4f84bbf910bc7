import { setTimeout } from "node:timers/promises";
import { leaseMs } from "./operator.js";

/**
 * Each fault, with how many of it are in one deck. An `alone` fault waits for the others to end, and they for it.
 * Only the second replica is ever killed, so that the first can show whether anything piles up.
 */
export function faultsFor({ plane, replicas, service, restores, churn, random, between, pick }) {
  const forAWhile = (inject) => async () => {
    const lift = inject(pick(replicas).relay);
    await setTimeout(between(300, 3000));
    lift();
  };
  const kind = () => ({ resource: pick(["widgets", "configmaps", "secrets", "leases"]) });

  return [
    { name: "watches cut", count: 4, strike: forAWhile((relay) => relay.cutWatches()) },
    { name: "watches expired", count: 4, strike: forAWhile((relay) => relay.expireWatches(kind())) },
    { name: "watches stalled", count: 2, strike: forAWhile((relay) => relay.stallWatches(kind())) },
    {
      name: "events delayed",
      count: 5,
      strike: forAWhile((relay) => relay.delayEvents(kind(), between(200, 2500))),
    },
    {
      name: "events skipped",
      count: 4,
      strike: () => pick(replicas).relay.forceRelist(kind(), () => setTimeout(between(300, 2000))),
    },
    {
      name: "replies lost",
      count: 5,
      strike: forAWhile((relay) => relay.loseReplies({ when: () => random() < 0.5 })),
    },
    {
      name: "replies delayed",
      count: 3,
      strike: forAWhile((relay) => relay.delayReplies({ verb: "write" }, between(50, 800))),
    },
    {
      name: "5xx storm",
      count: 4,
      strike: forAWhile((relay) => relay.fail({ when: () => random() < 0.7 }, pick([500, 503, 504]))),
    },
    { name: "429 storm", count: 4, strike: forAWhile((relay) => relay.throttle({})) },
    { name: "black hole", count: 3, strike: forAWhile((relay) => relay.blackHole()) },
    { name: "token expired", count: 2, strike: () => pick(replicas).expireToken() },
    { name: "compaction", count: 2, alone: true, strike: () => plane.compactEtcd() },
    {
      name: "SIGSTOP",
      count: 2,
      alone: true,
      async strike() {
        const replica = pick(replicas);
        const frozenMs = pick([2000, 13_000]);
        replica.signal("SIGSTOP");
        await setTimeout(frozenMs);
        if (frozenMs > leaseMs) service.noteThaw(replica.name);
        replica.signal("SIGCONT");
      },
    },
    {
      name: "SIGKILL",
      count: 1,
      alone: true,
      async strike() {
        // The kill is aimed at one run's create, and meets the other runs wherever they are.
        const killed = new AbortController();
        const provoking = churn.provokeCreates(killed.signal);
        await service.catchCreate(replicas[1].name);
        killed.abort();
        await Promise.all([replicas[1].kill(), provoking]);
        await replicas[1].launch();
      },
    },
    { name: "API server restart", count: 1, alone: true, strike: () => plane.startApiServer() },
    { name: "etcd restart", count: 1, alone: true, strike: () => plane.startEtcd() },
    {
      name: "etcd restored",
      count: 1,
      alone: true,
      async strike() {
        await service.duringRollback(async () => {
          const restore = await plane.snapshotEtcd();
          await restores.during(() => setTimeout(3000).then(restore));
        });
      },
    },
  ];
}

/** Shuffled decks, one after another. The first starts with one of each, so that a short run meets them all. */
export function* deal(faults, random) {
  const shuffled = (cards) =>
    cards
      .map((card) => [random(), card])
      .sort(([a], [b]) => a - b)
      .map(([, card]) => card);
  yield* shuffled(faults);
  for (;;) yield* shuffled(faults.flatMap((fault) => Array(fault.count).fill(fault)));
}
