import { Secret } from "keelson/kinds";
import { expect, onTestFinished, test } from "vitest";
import { Cache } from "../../src/cache/cache.js";
import { clusterKinds } from "../../src/cluster/sources/kinds.js";
import { sourceNeeds } from "../../src/cluster/sources/options.js";
import { systemClock } from "../../src/core/clock.js";
import { defineKind, groupOf } from "../../src/core/kind.js";
import { base64, execV1, kubeconfig } from "../config/support.js";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { follow } from "./sources-support.js";

const cluster = useCluster();
const labels = { fleet: "true" };
const encoded = (user) => base64(JSON.stringify(kubeconfig({ server: "https://127.0.0.1:6443" }, user)));
const exec = { apiVersion: execV1, command: "plugin", interactiveMode: "Never" };

/** A stage whose sources have only the rights that `allow` gives them. */
async function home() {
  const s = await stage(cluster);
  const client = s.ownClient({ config: await s.account("hub") });
  const cache = new Cache(client);
  onTestFinished(() => cache.close());
  return Object.assign(s, {
    cache,
    follow: (options, more) => follow(options, { client, cache, clock: systemClock, ...more }),
    async allow(options, within = s.namespace) {
      for (const { kind, verbs } of sourceNeeds(options)) {
        await s.grant("hub", { apiGroups: [groupOf(kind)], resources: [kind.plural], verbs }, within);
      }
    },
    member: (name, user, metadata = {}) =>
      s.create(Secret, { metadata: { name, labels, ...metadata }, data: { kubeconfig: encoded(user) } }),
  });
}

test("Secrets join, rotate, break and leave, each by itself", async () => {
  const s = await home();
  const options = { secrets: { namespace: s.namespace, labels } };
  await s.allow(options);
  const source = s.follow(options);
  await expect.poll(source.names).toEqual([]);

  await s.member("a", { token: "1" });
  await s.member("unlabelled", { token: "1" }, { labels: {} });
  await s.member("unsafe", { exec });
  await s.create(Secret, { metadata: { name: "empty", labels } });
  await expect.poll(source.names).toEqual(["a", "empty", "unsafe"]);
  expect(source.find("a")).toMatchObject({ namespace: s.namespace, labels });
  expect(source.state("unsafe")).toMatch(/^Secret .*\/unsafe:1:\d+: users\[0\].user.exec is not allowed/);
  expect(source.state("empty")).toContain('has nothing under "kubeconfig"');

  const { config } = source.find("a");
  await s.edit(Secret, "a", { metadata: { labels: { tier: "gold" } }, data: { other: base64("x") } });
  await expect.poll(() => source.find("a").labels.tier).toBe("gold");
  expect(source.find("a").config).toBe(config);
  await s.edit(Secret, "a", { data: { kubeconfig: encoded({ token: "2" }) } });
  await expect.poll(() => source.state("a")).toBe("2");
  await s.delete(Secret, "a");
  await expect.poll(source.names).toEqual(["empty", "unsafe"]);

  const trusting = s.follow({ secrets: { ...options.secrets, trust: ["exec"] } });
  await expect.poll(() => trusting.find("unsafe")?.config.user?.exec.command).toBe("plugin");
  await Promise.all([source.close(), trusting.close()]);
  expect(s.cache.sharedInformers).toEqual([]);
});

test("a namespace that cannot be listed is never reported as empty", async () => {
  const s = await home();
  const other = await cluster.namespace();
  const options = { secrets: { namespace: [s.namespace, other], labels } };
  await s.allow(options);
  await s.member("a", { token: "1" });
  const [whole, parts] = [s.follow(options), s.follow(options, { takesParts: true })];
  await expect.poll(parts.names).toEqual(["a"]);
  await s.member("b", { token: "1" });
  await expect.poll(parts.names).toEqual(["a", "b"]);
  expect(parts.reports.at(-1).unlisted).toEqual([other]);
  expect(whole.reports).toEqual([]);

  await s.allow(options, other);
  await expect.poll(whole.names, { timeout: 30_000 }).toEqual(["a", "b"]);
  await expect.poll(() => parts.reports.at(-1).unlisted).toEqual([]);
});

test("one change among 500 Secrets gives one report with one new value", async () => {
  const s = await home();
  const options = { secrets: { namespace: s.namespace, labels } };
  await s.allow(options);
  await Promise.all(Array.from({ length: 500 }, (_, at) => s.member(`c${at}`, { token: "1" })));
  const source = s.follow(options);
  await expect.poll(() => source.names()?.length, { timeout: 30_000 }).toBe(500);
  const [count, before] = [source.reports.length, new Set(source.reports.at(-1).clusters)];
  await s.edit(Secret, "c7", { data: { kubeconfig: encoded({ token: "2" }) } });
  await expect.poll(() => source.state("c7")).toBe("2");
  expect(source.reports).toHaveLength(count + 1);
  expect(source.reports.at(-1).clusters.filter((one) => !before.has(one))).toEqual([source.find("c7")]);
});

test("Cluster API: the CRD is waited for, Secrets are watched by name, and an upgrade loses nothing", async () => {
  const Crd = defineKind({ apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" });
  const [v1beta2, v1beta1] = clusterKinds;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const crd = (served) => ({
    ...Crd,
    metadata: { name: "clusters.cluster.x-k8s.io" },
    spec: {
      group: "cluster.x-k8s.io",
      scope: "Namespaced",
      names: { kind: "Cluster", plural: "clusters" },
      versions: ["v1beta1", "v1beta2"].map((name) => ({
        name,
        served: name === served,
        storage: name === "v1beta1",
        schema,
      })),
    },
  });
  const s = await home();
  const options = { clusterApi: { namespace: s.namespace } };
  await s.grant("hub", {
    apiGroups: ["cluster.x-k8s.io"],
    resources: ["clusters"],
    verbs: ["list", "watch"],
  });
  const source = s.follow(options);
  await expect
    .poll(() => source.log.text("warn"))
    .toContain("Waiting for the CRD of Cluster.cluster.x-k8s.io");
  expect(source.reports).toEqual([]);

  await cluster.serve(crd("v1beta1"));
  const conditions = [{ type: "ControlPlaneInitialized", status: "True" }];
  await s.create(v1beta1, { metadata: { name: "a", labels }, status: { conditions } });
  await s.create(v1beta1, { metadata: { name: "b" } });
  await expect.poll(() => source.state("a"), { timeout: 30_000 }).toMatch(/Cannot read Secret .*forbidden/);
  await s.allow(options);
  await expect.poll(() => source.state("a"), { timeout: 30_000 }).toContain("a-kubeconfig does not exist");
  expect(source.names()).toEqual(["a"]);

  await s.secret("a-ca", "key");
  await s.create(Secret, { metadata: { name: "a-kubeconfig" }, data: { value: encoded({ token: "1" }) } });
  await expect.poll(() => source.state("a")).toBe("1");
  await s.edit(Secret, "a-kubeconfig", { data: { value: encoded({ token: "2" }) } });
  await expect.poll(() => source.state("a")).toBe("2");
  const held = s.cache.sharedInformers
    .flatMap(({ store }) => store.list())
    .filter(({ kind }) => kind === "Secret");
  expect(held.map(({ metadata }) => metadata.name)).toEqual(["a-kubeconfig"]);

  const [a, count] = [source.find("a"), source.reports.length];
  await s.client.patch(Crd, "clusters.cluster.x-k8s.io", { merge: { spec: crd("v1beta2").spec } });
  const status = { initialization: { controlPlaneInitialized: true } };
  await expect.poll(() => s.edit(v1beta2, "b", { status }).catch(() => undefined)).toBeDefined();
  await expect.poll(source.names, { timeout: 30_000 }).toEqual(["a", "b"]);
  expect(source.reports.slice(count).every(({ clusters }) => clusters.includes(a))).toBe(true);

  await s.edit(v1beta2, "b", { status: null });
  await s.delete(v1beta2, "a");
  await expect.poll(source.names).toEqual(["b"]);
  expect(s.cache.sharedInformers).toHaveLength(2);
  await source.close();
  expect(s.cache.sharedInformers).toEqual([]);
}, 90_000);
