// The children that several recipes make. Each file's region is what docs/recipes.md shows of it.
import type { ObjectOf } from "keelson";
import type { Deployment, Job } from "keelson/kinds";
import type { WebApp } from "../webapp/operator.js";

// #region recipe
type App = ObjectOf<typeof WebApp>;

export function deploymentFor({ metadata: { name }, spec }: App, annotations = {}): Deployment {
  const labels = { app: name };
  const containers = [{ name: "app", image: spec.image, envFrom: [{ secretRef: { name: spec.secret } }] }];
  const template = { metadata: { labels, annotations }, spec: { containers } };
  return {
    metadata: { name },
    spec: { replicas: spec.replicas, selector: { matchLabels: labels }, template },
  };
}

export function jobFor({ metadata, spec }: App, task: string): Job {
  const containers = [{ name: task, image: spec.image, args: [task] }];
  const template = { spec: { restartPolicy: "Never", containers } };
  return { metadata: { name: `${metadata.name}-${task}` }, spec: { template } };
}
// #endregion
