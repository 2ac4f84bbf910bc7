import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { runElection } from "../../src/coordination/election/election.js";
import { Lease } from "../../src/kinds/index.js";
import { findBinaries } from "../../src/testing/control-plane/binaries.js";
import { useCluster } from "../support/cluster.js";
import { Ledger } from "./fleet.js";
import { startReplica } from "./real-replica.js";

const cluster = useCluster();

/** client-go's elector, with one controller that has nothing to do on a cluster without nodes. */
async function startControllerManager(namespace) {
  const { controllerManager } = await findBinaries(process.env);
  const flags = [
    `--kubeconfig=${cluster.kubeconfigPath}`,
    "--controllers=ttl",
    "--secure-port=0",
    `--leader-elect-resource-namespace=${namespace}`,
    "--leader-elect-resource-name=contested",
    "--leader-elect-lease-duration=6s",
    "--leader-elect-renew-deadline=5s",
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
  const options = { name: "contested", namespace, leaseMs: 6_000, renewDeadlineMs: 5_000, retryMs: 300 };
  const spec = async () => (await cluster.client.get(Lease, { namespace, name: "contested" })).spec;
  /** Waits until the holder has gone on renewing for longer than its Lease lasts. */
  const outlast = async () => {
    const until = Date.parse((await spec()).renewTime) + 7_000;
    await expect
      .poll(async () => Date.parse((await spec()).renewTime), { interval: 250 })
      .toBeGreaterThan(until);
  };

  const first = startReplica(runElection, options, cluster.client, ledger);
  await expect.poll(first.held).toEqual(["contested"]);
  const ours = await spec();
  const theirs = await startControllerManager(namespace);
  await expect.poll(theirs.log).toContain(`lock is held by ${ours.holderIdentity}`);
  await outlast();
  expect(await spec()).toMatchObject({ holderIdentity: ours.holderIdentity, leaseTransitions: 0 });

  await first.stop();
  await expect.poll(theirs.log).toContain(`successfully acquired lease ${namespace}/contested`);
  const second = startReplica(runElection, options, cluster.client, ledger);
  await expect.poll(() => second.logger.text()).toContain("Standing by");
  await outlast();
  expect(second.held()).toEqual([]);
  expect((await spec()).leaseTransitions).toBe(1);

  await theirs.kill();
  const lastRenewal = Date.parse((await spec()).renewTime);
  await expect.poll(second.held).toEqual(["contested"]);
  const taken = await spec();
  expect(taken.leaseTransitions).toBe(2);
  expect(Date.parse(taken.acquireTime) - lastRenewal).toBeGreaterThanOrEqual(6_000);
});
