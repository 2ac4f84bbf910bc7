import { CoreV1Api, CustomObjectsApi, KubeConfig, makeInformer } from "@kubernetes/client-node";
import { assignment, begin } from "../node/measure.mjs";

const { resource, namespace, path } = assignment();
const config = new KubeConfig();
config.loadFromDefault();

const measure = begin();
const databases = { group: "example.com", version: "v1", resourcePlural: "databases" };
const list = {
  pods: () => config.makeApiClient(CoreV1Api).listNamespacedPod({ namespace }),
  databases: () => config.makeApiClient(CustomObjectsApi).listCustomObjectForAllNamespaces(databases),
}[resource];
const informer = makeInformer(config, path, list);
informer.on("update", measure.countUpdate);
informer.on("error", (error) => {
  throw error;
});
await informer.start();
await measure.synced(() => informer.list().length);
