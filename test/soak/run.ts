// The fault campaign. docs/guarantees.md says what it does. The seed fixes the faults' order, not the timing.
import { mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { ClusterRoleBinding, ServiceAccount } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { seededRandom } from "../support/manual-clock.js";
import { Churn } from "./churn.js";
import { deal, faultsFor } from "./faults.js";
import { Widget } from "./operator.js";
import { Replica } from "./replica.js";
import { awaitConvergence, growthProblems } from "./verdict.js";

const defaults = { objects: "2000", faults: "500", rounds: "5", seed: "1" };
const { values } = parseArgs({
  options: Object.fromEntries(
    Object.entries(defaults).map(([name, text]) => [name, { type: "string", default: text }]),
  ),
});
const { objects, faults, rounds, seed } = Object.fromEntries(
  Object.entries(values).map(([name, text]) => {
    if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${name} must be a whole number above 0.`);
    return [name, Number(text)];
  }),
);

function dice(salt) {
  const random = seededRandom(seed * 7919 + salt);
  const between = (low, high) => Math.floor(low + random() * (high - low));
  return { random, between, pick: (choices) => choices[between(0, choices.length)] };
}
const began = performance.now();
const say = (line) =>
  console.log(`${((performance.now() - began) / 60_000).toFixed(1).padStart(5)} min  ${line}`);

const logFolder = mkdtempSync(join(tmpdir(), "keelson-soak-"));
const log = openSync(join(logFolder, "replicas.log"), "a");
say(`Seed ${seed}. The replicas log to ${logFolder}, which is kept if the campaign fails.`);

await using cluster = await startCluster({
  crds: [Widget],
  // Without its watch cache, ConfigMap lists stream and compaction gives real 410s.
  apiServer: { args: ["--watch-cache-sizes=configmaps#0"] },
  controllerManager: { controllers: ["garbagecollector"] },
});
if (!cluster.hasControllerManager) throw new Error("The campaign needs kube-controller-manager and etcdctl.");
const { client, controlPlane: plane } = cluster;
await client.create(ServiceAccount, { metadata: { name: "soak" } });
await client.create(ClusterRoleBinding, {
  metadata: { name: "soak" },
  roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" },
  subjects: [{ kind: "ServiceAccount", namespace: "default", name: "soak" }],
});
await using first = await Replica.start("first", cluster, log, { http2: true });
await using second = await Replica.start("second", cluster, log, { http2: false });
const replicas = [first, second];

const churn = new Churn(client, objects, dice(1));
await churn.fill();
await awaitConvergence(client, replicas);
say(`${objects} objects have converged`);

const cards = deal(faultsFor({ plane, replicas, ...dice(2) }), dice(3).random);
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
  await awaitConvergence(client, replicas);
  const tookSeconds = Math.round((performance.now() - calmSince) / 1000);
  await churn.fill();
  await awaitConvergence(client, replicas);
  samples.push(await first.ask("resources"));
  say(
    `Round ${round} converged ${tookSeconds} s after its last fault. First replica: ${JSON.stringify(samples.at(-1))}`,
  );
}

const problems = [
  ...growthProblems(samples[0], samples.at(-1)),
  ...replicas.flatMap((each) => each.unexpectedExits),
];
if (problems.length > 0) throw new Error(problems.join("\n"));
const total = Object.values(struck).reduce((sum, count) => sum + count);
say(`Passed, with ${churn.changes} outside changes and ${total} faults: ${JSON.stringify(struck)}`);
rmSync(logFolder, { recursive: true });
