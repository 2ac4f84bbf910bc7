import { findCondition } from "keelson";
import { ConfigMap, Deployment, Job, PersistentVolumeClaim, Secret } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { recordingLogger } from "../../test/support/recording-logger.js";
import { dns } from "../webapp/dns.js";
import { hostOf, WebApp } from "../webapp/operator.js";
import { adopting } from "./adopt.js";
import { autoscaled } from "./autoscaled.js";
import { deploymentFor } from "./bodies.js";
import { deletionPolicy } from "./deletion-policy.js";
import { inOrder } from "./in-order.js";
import { outside } from "./outside.js";
import { password } from "./password.js";
import { rollOnSecret } from "./roll-on-secret.js";
import { schedule } from "./schedule.js";
import { buckets, storage } from "./storage.js";
import { typedHelper } from "./typed-helper.js";

const webApp = (metadata = {}) => ({
  metadata: { name: "shop", ...metadata },
  spec: { image: "shop:1", secret: "login", replicas: 1 },
});
const start = (controller, options = {}) =>
  startSandbox({ controllers: [controller], rbac: true, ...options });

async function create(t, metadata) {
  await t.client.create(WebApp, webApp(metadata));
  await t.settle();
}

async function edit(t, kind, name, merge) {
  await t.client.patch(kind, name, { merge });
  await t.settle();
}

async function remove(t) {
  await t.client.delete(WebApp, "shop");
  await t.settle();
  expect(await t.client.get(WebApp, "shop")).toBeUndefined();
}

const readyOf = async (t) => findCondition(await t.client.get(WebApp, "shop"), "Ready");
const imageOf = async (t, kind, name) =>
  (await t.client.get(kind, name))?.spec.template.spec.containers[0].image;

test("a generated password outlasts a restart and a change of the spec", async () => {
  await using t = await start(password);
  await create(t);
  const { data } = await t.client.get(Secret, "login");
  expect(atob(data.password)).toMatch(/^[\w-]{32}$/);

  await t.restart();
  await edit(t, WebApp, "shop", { spec: { image: "shop:2" } });
  expect(await imageOf(t, Deployment, "shop")).toBe("shop:2");
  expect((await t.client.get(Secret, "login")).data).toEqual(data);
});

test("each image is deployed only after its migration, and the old one runs meanwhile", async () => {
  await using t = await start(inOrder);
  await create(t);
  expect(await t.client.get(Deployment, "shop")).toBeUndefined();
  await t.finishJobs();
  await t.runPods();
  expect(await readyOf(t)).toMatchObject({ status: "True" });

  await edit(t, WebApp, "shop", { spec: { image: "shop:2" } });
  expect(await imageOf(t, Job, "shop-migrate")).toBe("shop:2");
  expect(await imageOf(t, Deployment, "shop")).toBe("shop:1");
  expect(await readyOf(t)).toMatchObject({
    status: "False",
    message: expect.stringContaining("shop-migrate"),
  });
  await t.finishJobs();
  expect(await imageOf(t, Deployment, "shop")).toBe("shop:2");
});

test("Pods roll when a Secret's values change, and equal values give two owners different digests", async () => {
  await using t = await start(rollOnSecret);
  const digestOf = async (name) =>
    (await t.client.get(Deployment, name)).spec.template.metadata.annotations["example.com/secret"];
  await t.client.create(Secret, { metadata: { name: "login" }, stringData: { password: "first" } });
  await create(t);
  await create(t, { name: "blog" });
  const first = await digestOf("shop");
  expect(await digestOf("blog")).not.toBe(first);

  await edit(t, Secret, "login", { metadata: { labels: { team: "web" } } });
  await t.restart();
  expect(await digestOf("shop")).toBe(first);
  await edit(t, Secret, "login", { stringData: { password: "second" } });
  expect(await digestOf("shop")).not.toBe(first);
});

test("a claim outlives its owner, is taken up by the next, and goes only under the policy Delete", async () => {
  await using t = await start(deletionPolicy);
  const policy = (value) => ({ annotations: { "example.com/deletion-policy": value } });
  const uidOfClaim = async () => (await t.client.get(PersistentVolumeClaim, "shop"))?.metadata.uid;
  await create(t, policy("Delete"));
  const uid = await uidOfClaim();
  expect(uid).toBeDefined();

  // The operator has no run between the change of policy and the deletion.
  await t.relay.forceRelist({ resource: "webapps" }, async () => {
    await t.client.patch(WebApp, "shop", { merge: { metadata: policy("Retain") } });
    await t.client.delete(WebApp, "shop");
  });
  await t.settle();
  await create(t, policy("Delete"));
  expect(await uidOfClaim()).toBe(uid);

  await remove(t);
  expect(await uidOfClaim()).toBeUndefined();
});

test("a bucket is made once though the reply is lost, and goes with its owner", async () => {
  const { create: make } = storage;
  const spy = vi.spyOn(storage, "create").mockImplementationOnce(async (...call) => {
    await make(...call);
    throw new Error("The connection broke");
  });
  onTestFinished(() => spy.mockRestore());
  await using t = await start(outside, { logger: recordingLogger() });
  await create(t);
  expect([...buckets.keys()]).toEqual([(await t.client.get(ConfigMap, "shop")).data.bucket]);
  expect(spy).toHaveBeenCalledOnce();

  await remove(t);
  expect(buckets.size).toBe(0);
});

test("Helm's Deployment is adopted only when asked, keeps its Pods, and loses what the body lacks", async () => {
  await using t = await start(adopting, { logger: recordingLogger() });
  const { spec } = deploymentFor(webApp());
  const annotations = { "helm.sh/resource-policy": "keep" };
  const made = await t.client.create(
    Deployment,
    { metadata: { name: "shop", annotations }, spec: { ...spec, minReadySeconds: 5 } },
    { fieldManager: "helm" },
  );
  await expect(create(t)).rejects.toThrow("already exists and is not controlled by WebApp shop");

  await edit(t, WebApp, "shop", { metadata: { annotations: { "example.com/adopt": "true" } } });
  const adopted = await t.client.get(Deployment, "shop");
  expect(adopted.metadata).toMatchObject({
    uid: made.metadata.uid,
    annotations,
    ownerReferences: [{ name: "shop" }],
  });
  expect(adopted.spec.template).toEqual(made.spec.template);
  expect(adopted.spec.minReadySeconds).toBeUndefined();
});

test("a Go operator's child needs no adoption and keeps its other fields, and its finalizer is released", async () => {
  await using t = await start(adopting);
  let app, made;
  await t.relay.forceRelist({}, async () => {
    app = await t.client.create(WebApp, webApp({ finalizers: ["example.com/finalizer"] }));
    const { apiVersion, kind, metadata } = app;
    const ownerReferences = [{ apiVersion, kind, name: "shop", uid: metadata.uid, controller: true }];
    const spec = { ...deploymentFor(app).spec, minReadySeconds: 5 };
    const body = { metadata: { name: "shop", ownerReferences }, spec };
    made = await t.client.create(Deployment, body, { fieldManager: "manager" });
  });
  await edit(t, WebApp, "shop", { spec: { image: "shop:2" } });
  const kept = await t.client.get(Deployment, "shop");
  expect(kept.metadata.uid).toBe(made.metadata.uid);
  expect(kept.spec.minReadySeconds).toBe(5);
  expect(await imageOf(t, Deployment, "shop")).toBe("shop:2");

  const spy = vi.spyOn(dns, "remove");
  onTestFinished(() => spy.mockRestore());
  await remove(t);
  expect(spy).toHaveBeenCalledWith(hostOf(app), expect.anything());
});

test("an autoscaler's replicas stay through a new image", async () => {
  await using t = await start(autoscaled);
  await create(t);
  expect((await t.client.get(Deployment, "shop")).spec.replicas).toBe(1);
  await t.client.patch(Deployment, "shop", { merge: { spec: { replicas: 3 } } }, { subresource: "scale" });
  await edit(t, WebApp, "shop", { spec: { image: "shop:2" } });
  expect(await imageOf(t, Deployment, "shop")).toBe("shop:2");
  expect((await t.client.get(Deployment, "shop")).spec.replicas).toBe(3);
});

test("each day gets one Job, from midnight, and earlier ones go once they have succeeded", async () => {
  await using t = await start(schedule);
  const jobs = async () =>
    (await t.client.list(Job, { namespace: t.namespace })).map((job) => job.metadata.name);
  await t.setDate(new Date("2030-01-01T12:00Z"));
  await create(t);
  await t.restart();
  await t.setDate(new Date("2030-01-01T23:00Z"));
  expect(await jobs()).toEqual(["shop-2030-01-01"]);

  await t.setDate(new Date("2030-01-02T00:00Z"));
  expect(await jobs()).toEqual(["shop-2030-01-01", "shop-2030-01-02"]);
  await t.finishJobs();
  expect(await jobs()).toEqual(["shop-2030-01-02"]);
});

test("what a helper reads is tracked like any other read", async () => {
  await using t = await start(typedHelper);
  await create(t);
  expect(await readyOf(t)).toMatchObject({ reason: "SecretMissing" });
  await t.client.create(Secret, { metadata: { name: "login" } });
  await t.settle();
  expect(await imageOf(t, Deployment, "shop")).toBe("shop:1");
});
