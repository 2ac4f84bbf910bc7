// Pins docs/stored-format.md. Running operators depend on these values: if one fails, change the code, not the test.
// The rest is pinned beside its code: shard Leases and their hash in coordination/assignment.test.ts, a Lease's spec in
// coordination/election.test.ts, the Secret in webhook/keyring.test.ts, and slices in endpointslice/plan.test.ts.
import { hostname } from "node:os";
import { defineController, TerminalError } from "keelson";
import { ConfigMap, EventsEvent, Lease, Pod, Secret } from "keelson/kinds";
import { defineMutator, defineValidator } from "keelson/webhook";
import { expect, test } from "vitest";
import { manifestsFor } from "../src/cli/manifests/manifests.js";
import {
  applyFieldManager,
  childrenFinalizer,
  controllerLabelValue,
} from "../src/controller/children/marks.js";
import { markLeaving } from "../src/coordination/shards/format.js";
import { operatorOf } from "./cli/support.js";
import { useThing } from "./controller/support.js";
import { useCluster } from "./support/cluster.js";
import { child, stage } from "./support/stage.js";

const cluster = useCluster();
const Thing = useThing(cluster, "format");
const nothing = () => {};

/** Labels, annotations, owners and finalizers, with the field managers. */
function marksOf({ metadata: { labels, annotations, ownerReferences, finalizers, managedFields } }) {
  const managers = [...new Set(managedFields.map(({ manager }) => manager))].sort();
  return { labels, annotations, ownerReferences, finalizers, managers };
}

test("a controller's marks, status, Event and Lease", async () => {
  const [s, elsewhere] = await Promise.all([stage(cluster), cluster.namespace()]);
  const thing = { metadata: s.ref("shop"), spec: { value: "a" } };
  const { uid } = (await s.client.create(Thing, thing, { fieldManager: "user" })).metadata;
  const controller = defineController({
    name: "web",
    for: Thing,
    owns: [{ resource: Secret, namespace: [s.namespace, elsewhere] }],
    async reconcile(_, ctx) {
      await ctx.apply(Secret, child("near", "a"));
      await ctx.apply(Secret, child("far", "a", { namespace: elsewhere }));
      if (!(await ctx.get(Secret, "made"))) await ctx.create(Secret, child("made", "a"));
      ctx.setCondition("Ready", false, "Broken", "For good");
      throw new TerminalError("Broken");
    },
  });
  await s.start(controller, { leaderElection: { name: "web", namespace: s.namespace } });
  const events = () => s.client.list(EventsEvent, { namespace: s.namespace });
  await expect.poll(events).not.toEqual([]);

  const owner = { apiVersion: "format.controller.test/v1", kind: "Thing", name: "shop", uid };
  const ownerReferences = [{ ...owner, controller: true, blockOwnerDeletion: true }];
  expect(marksOf(await s.get(Secret, "made"))).toEqual({ ownerReferences, managers: ["keelson/web"] });
  expect(marksOf(await s.get(Secret, "near"))).toEqual({
    ownerReferences,
    labels: { "keelson.dev/controller": "web" },
    managers: ["keelson/web/shop"],
  });
  expect(marksOf(await s.get(Secret, { namespace: elsewhere, name: "far" }))).toEqual({
    labels: { "keelson.dev/controller": "web", "keelson.dev/owner-uid": uid },
    annotations: {
      "keelson.dev/owner": `Thing.format.controller.test/${s.namespace}/shop`,
      "keelson.dev/child": `${uid}/Secret/${elsewhere}/far`,
    },
    managers: ["keelson/web/shop"],
  });

  const stored = await s.get(Thing, "shop");
  expect(marksOf(stored)).toEqual({
    annotations: { "keelson.dev/children-web": elsewhere },
    finalizers: ["keelson.dev/children-web"],
    managers: ["keelson/web", "user"],
  });
  const ready = {
    type: "Ready",
    status: "False",
    reason: "Broken",
    message: "For good",
    observedGeneration: 1,
  };
  const stalled = {
    ...ready,
    type: "Stalled",
    status: "True",
    reason: "TerminalError",
    message: "Broken [keelson/web]",
  };
  expect(stored.status).toEqual({
    observedGeneration: 1,
    conditions: [ready, stalled].map((condition) => ({
      ...condition,
      lastTransitionTime: expect.stringMatching(/^[\d-]{10}T[\d:]{8}Z$/),
    })),
  });

  const [event] = await events();
  expect(marksOf(event)).toEqual({ managers: ["keelson"] });
  expect(event).toMatchObject({
    metadata: { name: expect.stringMatching(/^shop\.[\da-f]+$/) },
    regarding: owner,
    type: "Warning",
    reason: "TerminalError",
    action: "Reconcile",
    reportingController: "web",
    reportingInstance: `web-${hostname()}`,
  });

  const lease = await s.get(Lease, "web");
  expect(marksOf(lease)).toEqual({ managers: ["keelson"] });
  expect(lease.spec.holderIdentity.replace(/[\da-f-]{36}$/, "UUID")).toBe(`${hostname()}_UUID`);
});

test("a handler chain's field manager", async () => {
  const s = await stage(cluster);
  await s.parent("a", { filled: "no" });
  await s.start([]);
  s.manager.handlers.add(ConfigMap, "fill", (_, map, ctx) =>
    ctx.client.patch(ConfigMap, map.metadata, { merge: { data: { filled: "yes" } } }),
  );
  await expect
    .poll(async () => marksOf(await s.get(ConfigMap, "a")).managers)
    .toContain("keelson/handlers-ConfigMap-v1-70542cd9f4");
});

test("names that do not fit", () => {
  const owner = (name) => ({ metadata: { name } });
  expect(controllerLabelValue("example.com/web")).toBe("example.com-web-cd0672208c");
  expect(controllerLabelValue("x".repeat(64))).toBe(`${"x".repeat(52)}-7ce100971f`);
  expect(childrenFinalizer("example.com/web")).toBe("keelson.dev/children-example.com-web-68dde30479");
  expect(applyFieldManager("web", owner("system:a"))).toBe("keelson/web/system:a");
  expect(applyFieldManager("web", owner("x".repeat(117)))).toBe(`keelson/web/${"x".repeat(105)}-bdf1cbf295`);
});

test("the mark of a member that is leaving", () => {
  expect(markLeaving({ metadata: {} }).metadata.annotations).toEqual({ "keelson.dev/leaving": "true" });
});

test("the names and labels in manifests", async () => {
  const serviceAccount = { namespace: "team", name: "writer" };
  const parts = [defineController({ name: "web", for: ConfigMap, serviceAccount, reconcile: nothing })];
  const webhooks = [
    defineMutator({ name: "pods.example.com", for: Pod, mutate: nothing }),
    defineValidator({ name: "secrets.example.com", for: Secret, validate: nothing }),
  ];
  const objects = await manifestsFor(operatorOf({ parts, webhooks }), {});

  expect(new Set(objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`))).toEqual(
    new Set([
      "Namespace demo-system",
      "ServiceAccount demo",
      "ServiceAccount writer",
      "Role demo-system:demo",
      "RoleBinding demo-system:demo",
      "ClusterRole demo-system:demo",
      "ClusterRoleBinding demo-system:demo",
      "ClusterRole demo-system:demo:team:writer",
      "ClusterRoleBinding demo-system:demo:team:writer",
      "Secret demo-webhooks.demo-system",
      "Deployment demo",
      "Service demo-webhooks",
      "MutatingWebhookConfiguration demo-webhooks.demo-system",
      "ValidatingWebhookConfiguration demo-webhooks.demo-system",
    ]),
  );
  const labels = { "app.kubernetes.io/name": "demo" };
  for (const { metadata } of objects) expect(metadata.labels).toEqual(labels);
  expect(objects.flatMap(({ spec }) => spec?.selector ?? [])).toEqual([{ matchLabels: labels }, labels]);
  expect(objects.flatMap(({ webhooks = [] }) => webhooks)).toMatchObject([
    {
      clientConfig: { service: { path: "/mutate/pods.example.com" } },
      matchConditions: [{ name: "keelson.dev/not-own-workload" }],
    },
    {
      clientConfig: { service: { path: "/validate/secrets.example.com" } },
      matchConditions: [{ name: "keelson.dev/not-own-certificate" }],
    },
  ]);
});
