import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/client/client.js";
import { runElection } from "../../src/coordination/election/election.js";
import { systemClock } from "../../src/core/clock.js";
import { Lease } from "../../src/kinds/index.js";
import { findBinaries } from "../../src/testing/control-plane/binaries.js";
import { startRelay } from "../../src/testing/index.js";
import { useCluster } from "../support/cluster.js";
import { Ledger } from "./fleet.js";
import { startReplica } from "./real-replica.js";

const cluster = useCluster();
/** The Leases last for hours, so that no stall loses one. A clock that skips brings the expiry. */
const hourMs = 3_600_000;

/** client-go's elector, with one controller that has nothing to do on a cluster without nodes. */
async function startControllerManager(namespace) {
  const { controllerManager } = await findBinaries(process.env);
  const flags = [
    `--kubeconfig=${cluster.kubeconfigPath}`,
    "--controllers=ttl",
    "--secure-port=0",
    `--leader-elect-resource-namespace=${namespace}`,
    "--leader-elect-resource-name=contested",
    "--leader-elect-lease-duration=1h",
    "--leader-elect-renew-deadline=50m",
    "--leader-elect-retry-period=300ms",
    "--v=4",
  ];
  const child = spawn(controllerManager, flags, { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  const kill = () => (child.kill("SIGKILL"), exited);
  onTestFinished(kill);
  return { kill, log: () => log };
}

test("keelson and kube-controller-manager respect each other's Lease and take over from each other", async (t) => {
  if (!cluster.hasControllerManager) t.skip("These binaries include no kube-controller-manager.");
  const namespace = await cluster.namespace();
  const ledger = new Ledger();
  const options = {
    name: "contested",
    namespace,
    leaseMs: 1000 * hourMs,
    renewDeadlineMs: 999 * hourMs,
    retryMs: 100,
  };
  const spec = async () => (await cluster.client.get(Lease, { namespace, name: "contested" })).spec;
  const growsBy = async (step, count) => {
    const from = await count();
    await expect.poll(count, { interval: 100 }).toBeGreaterThanOrEqual(from + step);
  };
  /** client-go compares renewals in whole seconds. */
  const renewal = () => growsBy(1000, async () => Date.parse((await spec()).renewTime));

  const first = startReplica(runElection, options, cluster.client, ledger);
  await expect.poll(first.held).toEqual(["contested"]);
  const ours = await spec();
  const theirs = await startControllerManager(namespace);
  await renewal();
  await growsBy(2, () => theirs.log().split(`lock is held by ${ours.holderIdentity}`).length);
  expect(await spec()).toMatchObject({ holderIdentity: ours.holderIdentity, leaseTransitions: 0 });

  await first.stop();
  await expect.poll(theirs.log).toContain(`successfully acquired lease ${namespace}/contested`);
  const relay = await startRelay(cluster.config);
  const client = new Client({ config: relay.config });
  onTestFinished(async () => {
    await client.close();
    await relay.stop();
  });
  let skippedMs = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + skippedMs };
  const second = startReplica(runElection, options, client, ledger, clock);
  const look = () => growsBy(2, () => relay.requests({ resource: "leases", verb: "get" }).length);
  await expect.poll(() => second.logger.text()).toContain("Standing by");
  // Together these outlast the Lease, unless its renewals count.
  for (let skips = 0; skips < 2; skips++) {
    skippedMs += 0.6 * hourMs;
    await renewal();
    await look();
  }
  expect(second.held()).toEqual([]);
  expect((await spec()).leaseTransitions).toBe(1);

  await theirs.kill();
  // Its last renewal may still be on its way, and starts the wait again.
  await expect.poll(() => ((skippedMs += hourMs), second.held()), { interval: 250 }).toEqual(["contested"]);
  expect((await spec()).leaseTransitions).toBe(2);
});
