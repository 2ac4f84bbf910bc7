import { defineKind } from "keelson";
import { beforeAll } from "vitest";
import { stage } from "../support/stage.js";

/** A Deployment named x. `pod` and `container` add to its one Pod and container. */
export const deployment = ({ container = {}, pod = {}, metadata = {}, ...spec } = {}) => ({
  metadata: { name: "x", ...metadata },
  spec: {
    selector: { matchLabels: { app: "x" } },
    template: {
      metadata: { labels: { app: "x" } },
      // Nothing schedules Pods here, but without this account none are even made.
      spec: {
        serviceAccountName: "none",
        containers: [{ name: "app", image: "app:1", ...container }],
        ...pod,
      },
    },
    ...spec,
  },
});
export const inPod = (spec) => ({ spec: { template: { spec } } });
export const inContainer = (fields) => inPod({ containers: [{ name: "app", ...fields }] });
export const podOf = (workload) => workload.spec.template.spec;
export const envOf = (...names) => names.map((name) => ({ name, value: "1" }));

/** A custom kind with fields that exclude each other, a list with a key, and an atomic map and list. */
export function useBackup(cluster, group) {
  const text = { type: "string" };
  const object = (properties, more = {}) => ({ type: "object", properties, ...more });
  const rule = (text, message) => ({ "x-kubernetes-validations": [{ rule: text, message }] });
  const spec = object(
    {
      s3: object({ bucket: text, region: text }, { required: ["bucket"] }),
      disk: object({ path: text }),
      note: text,
      extra: text,
      replicas: { type: "integer", default: 1 },
      limits: object({ cpu: text, memory: text }),
      atomic: object({ a: text, b: text }, { "x-kubernetes-map-type": "atomic" }),
      plain: { type: "array", items: object({ name: text, value: text }) },
      jobs: {
        type: "array",
        maxItems: 10,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["name"],
        items: object({ name: text, hour: { type: "integer" } }, { required: ["name", "hour"] }),
        ...rule("self.all(a, self.exists_one(b, a.hour == b.hour))", "two jobs share an hour"),
      },
    },
    rule("has(self.s3) != has(self.disk)", "give s3 or disk"),
  );
  beforeAll(() =>
    cluster.serve({
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `backups.${group}.controller.test` },
      spec: {
        group: `${group}.controller.test`,
        scope: "Namespaced",
        names: { kind: "Backup", plural: "backups" },
        versions: [
          { name: "v1", served: true, storage: true, schema: { openAPIV3Schema: object({ spec }) } },
        ],
      },
    }),
  );
  return defineKind({
    apiVersion: `${group}.controller.test/v1`,
    kind: "Backup",
    plural: "backups",
    scope: "Namespaced",
  });
}

/** A stage whose one owner applies whatever the test last asked for, as the child x. */
export async function applying(cluster, kind, entry = {}) {
  const s = await stage(cluster);
  let wanted;
  const controller = {
    owns: [{ resource: kind, ...entry }],
    async reconcile(_, ctx) {
      if (typeof wanted === "function") return wanted(ctx);
      if (!wanted) return;
      // The error is kept and not thrown, so that no retry disturbs a count of requests.
      const { body, options } = wanted;
      t.error = await ctx.apply(kind, body, options).then(
        () => undefined,
        (error) => {
          if (error.code === 409) throw error;
          return String(error);
        },
      );
    },
  };
  const isDryRun = ({ query }) => query.dryRun !== undefined;
  const t = Object.assign(s, {
    error: undefined,
    live: () => s.get(kind, "x"),
    /** Takes a body and options for `ctx.apply`, or a function to run in its place. */
    async want(body, options) {
      await s.reset();
      wanted = typeof body === "function" ? body : { body, options };
      await s.poke("a");
      await s.settle();
    },
    /** Starts the operator anew, which knows nothing, with another body if one is given. */
    async restart(body, options) {
      await s.stop();
      if (body) wanted = { body, options };
      s.relay.clearRequests();
      await s.start(controller);
      await s.settle();
    },
    /** Sends a strategic merge patch, or a JSON Patch if given a list, as another party. */
    async change(patch, fieldManager = "kubectl-edit") {
      const form = Array.isArray(patch) ? "json" : kind.kind === "Backup" ? "merge" : "strategic";
      await s.client.patch(kind, s.ref("x"), { [form]: patch }, { fieldManager });
    },
    make: (body, fieldManager) =>
      s.client.create(kind, { ...body, metadata: { ...body.metadata, ...s.ref("x") } }, { fieldManager }),
    /** The verbs of the requests about the child since the last `want` or `restart`. */
    requests: () => s.relay.requests({ name: "x" }).map((each) => (isDryRun(each) ? "dry run" : each.verb)),
    async isQuiet() {
      await s.reset();
      await s.poke("a");
      await s.settle();
      return t.requests().length === 0;
    },
  });
  await s.parent("a");
  await s.start(controller);
  return t;
}
