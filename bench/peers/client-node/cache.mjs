import { CoreV1Api, CustomObjectsApi, KubeConfig, makeInformer } from "@kubernetes/client-node";
import { assignment, begin } from "../node/measure.mjs";

const { resource, namespace, path, updates } = assignment();
const config = new KubeConfig();
config.loadFromDefault();

const measure = begin();
const databases = { group: "example.com", version: "v1", resourcePlural: "databases" };
const list = {
  pods: () => config.makeApiClient(CoreV1Api).listNamespacedPod({ namespace }),
  databases: () => config.makeApiClient(CustomObjectsApi).listCustomObjectForAllNamespaces(databases),
}[resource];
const informer = makeInformer(config, path, list);
informer.on("update", measure.countUpdates(updates));
informer.on("error", (error) => {
  throw error;
});
await informer.start();
if (!updates) await measure.synced(() => informer.list().length);
