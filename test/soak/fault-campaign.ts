/*
 * The fault campaign runs two sharded replicas as real processes, one over HTTP/2 and one over HTTP/1.1, against a real
 * control plane with garbage collection. Their operator applies and prunes children, reads a shared object, holds a
 * finalizer, and creates one child with `generateName`. It never removes a duplicate, so one stale read leaves lasting
 * evidence. Meanwhile objects and children are edited, deleted and recreated from outside, and the faults of faults.ts
 * strike, several at once. The seed fixes the faults' order but not their timing, so no two campaigns are alike.
 *
 * After each round, every cache must equal the server and every object must have converged, with no duplicate or
 * orphaned child, no stuck finalizer and no further write. A round that fails prints each stuck object and its children,
 * as the server and each replica's cache have them. If only orphans are wrong, the garbage collector is restarted once,
 * for the reason in verdict.ts, and they must then go. An unhandled rejection fails the campaign. So does growth in the
 * replica that is never killed: its heap may grow by 15% plus 3 MB, and its sockets and timers by 8 each.
 *
 * Each object also has one to four externals in the service of outside-service.ts. Each SIGKILL is aimed at the moment
 * when that service has made an external and has not yet answered. After each round, every live object must have exactly
 * one external for each key, and the service must hold nothing else. A duplicate fails the campaign even if it is
 * deleted later. A freeze past a Lease and a restore of etcd go beyond what keelson promises, so what they leave behind
 * is only counted, as outside-service.ts and restores.ts explain.
 *
 * The figures in docs/guarantees.md come from the defaults, which take about half an hour on two cores, and for externals
 * from `--objects 300 --faults 60 --rounds 2 --seed 3`. CI runs a short form that meets each kind of fault.
 */
import { setTimeout } from "node:timers/promises";
import { ClusterRoleBinding, ServiceAccount } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { Churn } from "./churn.js";
import { deal, faultsFor } from "./faults.js";
import { Widget } from "./operator.js";
import { OutsideService } from "./outside-service.js";
import { Replica } from "./replica.js";
import { Restores } from "./restores.js";
import { awaitConvergence, growthProblems } from "./verdict.js";

const program = new URL("replica-process.ts", import.meta.url);

export async function runFaultCampaign({ objects, faults, rounds }, { dice, say, log }) {
  await using cluster = await startCluster({
    crds: [Widget],
    // Without its watch cache, ConfigMap lists stream and compaction gives real 410s.
    apiServer: { args: ["--watch-cache-sizes=configmaps#0"] },
    controllerManager: { controllers: ["garbagecollector"] },
  });
  if (!cluster.hasControllerManager)
    throw new Error("The campaign needs kube-controller-manager and etcdctl.");
  const { client, controlPlane: plane } = cluster;
  await client.create(ServiceAccount, { metadata: { name: "soak" } });
  await client.create(ClusterRoleBinding, {
    metadata: { name: "soak" },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "ServiceAccount", namespace: "default", name: "soak" }],
  });
  await using service = await OutsideService.start(dice(4));
  const start = (name, relay) =>
    Replica.start(name, cluster, log, { program, relay, args: [service.urlFor(name)] });
  await using first = await start("first", { http2: true });
  await using second = await start("second", { http2: false });
  const replicas = [first, second];
  const restores = new Restores();
  const converge = (patienceMs = 5 * 60_000) =>
    awaitConvergence(client, replicas, service, {
      patienceMs,
      restores,
      restartCollector(orphans) {
        say(`Restarting the garbage collector, as all else has converged but ${orphans.join(", ")}`);
        return plane.startControllerManager();
      },
    });

  const churn = new Churn(client, objects, dice(1));
  await churn.fill();
  // At full size, making every child and every outside thing takes minutes on a busy machine.
  await converge(15 * 60_000);
  say(`${objects} objects have converged`);

  const cards = deal(faultsFor({ plane, replicas, service, restores, churn, ...dice(2) }), dice(3).random);
  const struck = {};
  const samples = [];
  // Checking after each round keeps a later relist from hiding an earlier miss.
  for (let round = 1; round <= rounds; round++) {
    const calm = new AbortController();
    const churning = churn.run(calm.signal);
    const active = [];
    for (let dealt = 0; dealt < faults / rounds; dealt++) {
      const { name, alone, strike } = cards.next().value;
      if (alone) await Promise.all(active.splice(0));
      const striking = strike().catch((error) => {
        // A token cannot be made while etcd is still coming back.
        if (name !== "token expired") throw error;
        struck[name]--;
      });
      struck[name] = (struck[name] ?? 0) + 1;
      active.push(striking);
      await Promise.all([alone && striking, setTimeout(1200)]);
    }
    await Promise.all(active);
    calm.abort();
    await churning;

    const calmSince = performance.now();
    await converge();
    const tookSeconds = Math.round((performance.now() - calmSince) / 1000);
    await churn.fill();
    await converge();
    samples.push(await first.ask("resources"));
    say(
      `Round ${round} converged ${tookSeconds} s after its last fault. First replica: ${JSON.stringify(samples.at(-1))}`,
    );
  }

  const problems = [
    ...growthProblems(samples[0], samples.at(-1)),
    ...replicas.flatMap((each) => each.unexpectedExits),
  ];
  say(`Outside: ${JSON.stringify(service.counts)}`);
  say(`Second keys from a read that came before a restore: ${restores.excused}`);
  if (problems.length > 0) throw new Error(problems.join("\n"));
  const total = Object.values(struck).reduce((sum, count) => sum + count);
  say(`Passed, with ${churn.changes} outside changes and ${total} faults: ${JSON.stringify(struck)}`);
}
