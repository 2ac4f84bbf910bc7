import { startCluster } from "keelson/testing";

/** Runs `work` for 0 to count - 1, `width` at a time. */
export async function inParallel(count, width, work) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

/** A control plane with nothing but the API server at work. */
export function benchCluster(crds) {
  return startCluster({
    crds,
    controllerManager: false,
    apiServer: { args: ["--service-cluster-ip-range=10.96.0.0/16"] },
  });
}

/** Creates an object and then its status, under two field managers as in a real cluster. */
export async function createWithStatus(client, kind, { status, ...object }) {
  const created = await client.create(kind, object, { fieldManager: "creator" });
  const updated = { ...created, status: { ...created.status, ...status } };
  return client.update(kind, updated, { subresource: "status", fieldManager: "reporter" });
}
