import { parseArgs } from "node:util";
import { Manager } from "keelson";
import { startCluster } from "keelson/testing";
import { WebApp, webapp } from "./operator.js";
import { pretendWorkloads } from "./pretend-workloads.js";
import { takeTour } from "./steps.js";

const interrupted = new AbortController();
const { signal } = interrupted;
for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => interrupted.abort());

async function main(): Promise<void> {
  const { values } = parseArgs({ options: { once: { type: "boolean" } } });
  console.log(
    "Starting etcd and kube-apiserver on loopback. No containers run there: Pods are only marked ready.",
  );
  await using cluster = await startCluster({ crds: [WebApp], signal });
  await using manager = new Manager({ config: cluster.config, inspector: { port: 0 } });
  await manager.add(webapp, pretendWorkloads(cluster)).start({ signal });
  await takeTour({ client: cluster.client, namespace: "default", say: console.log, signal });
  console.log("\nThat was examples/webapp/operator.ts.");
  if (values.once) return;

  console.log(`It is still running. In another terminal:

  export KUBECONFIG=${cluster.kubeconfigPath}
  kubectl apply -f examples/webapp/sample.yaml
  kubectl get webapps,deployments,services

See what it does, and why, at ${manager.urls.inspector ?? ""}

Ctrl-C stops everything.`);
  await manager.run({ signal });
}

try {
  await main();
} catch (error) {
  if (!signal.aborted) console.error(error instanceof Error ? error.message : error);
  process.exitCode = signal.aborted ? 130 : 1;
}
