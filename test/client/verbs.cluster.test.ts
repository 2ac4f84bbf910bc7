import { beforeAll, describe, expect, test } from "vitest";
import { ConflictError, KindNotServedError, NotFoundError } from "../../src/core/errors.js";
import { defineKind } from "../../src/core/kind.js";
import {
  ClusterRole,
  ConfigMap,
  Deployment,
  Pod,
  SelfSubjectReview,
  ServiceAccount,
} from "../../src/kinds/index.js";
import { useCluster } from "../support/cluster.js";
import { clientFor, collect, customResource, failure, recordWrites } from "./support.js";

const cluster = useCluster();
const { kind: Plain, crd } = customResource("verbs.client.test", "Plain");
beforeAll(() => cluster.serve(crd));

async function setUp() {
  const namespace = await cluster.namespace();
  const client = clientFor({ ...cluster.config, namespace });
  return { namespace, client, ...recordWrites(client) };
}

const podSpec = { containers: [{ name: "main", image: "none" }] };
const map = (name, data = {}, labels = {}) => ({ metadata: { name, labels }, data });

test("an object goes through its life, and each write is reported", async () => {
  const { client, namespace, writes, outcomes } = await setUp();
  expect(await client.get(ConfigMap, "a")).toBeUndefined();
  const created = await client.create(ConfigMap, map("a", { n: "1" }));
  expect(created).toMatchObject({ apiVersion: "v1", kind: "ConfigMap", metadata: { namespace } });
  await expect(client.create(ConfigMap, map("a"))).rejects.toMatchObject({
    name: "ConflictError",
    reason: "AlreadyExists",
  });
  const updated = await client.update(ConfigMap, { ...created, data: { n: "2" } });
  await expect(client.update(ConfigMap, created)).rejects.toThrow(`Cannot update ConfigMap ${namespace}/a`);
  expect(await client.get(ConfigMap, created.metadata)).toEqual(updated);
  await expect(client.delete(ConfigMap, "a", { preconditions: { uid: "other" } })).rejects.toThrow(
    ConflictError,
  );
  expect(await client.delete(ConfigMap, "a")).toBe(true);
  expect(await client.delete(ConfigMap, "a")).toBe(false);
  await expect(client.patch(ConfigMap, "a", { merge: {} })).rejects.toThrow(NotFoundError);

  expect(outcomes()).toEqual([
    "stored",
    "refused",
    "stored",
    "refused",
    "refused",
    "deleted",
    "refused",
    "refused",
  ]);
  expect(writes[0]).toMatchObject({
    verb: "create",
    kind: "ConfigMap",
    namespace,
    name: "a",
    outcome: { object: created },
  });
  expect(writes[5].outcome.uid).toBe(created.metadata.uid);
  expect(created.metadata.managedFields[0].manager).toBe("keelson");
});

test("a dry run changes nothing and is no write", async () => {
  const { client, outcomes } = await setUp();
  await client.create(ConfigMap, map("kept", {}, { app: "a" }));
  await client.create(ConfigMap, map("never"), { dryRun: true });
  await client.delete(ConfigMap, "kept", { dryRun: true });
  await client.deleteAll(ConfigMap, { labels: "app", dryRun: true });
  expect(await client.get(ConfigMap, "never")).toBeUndefined();
  expect(await client.get(ConfigMap, "kept")).toBeDefined();
  expect(outcomes()).toEqual(["stored"]);
});

test("lists page, select, and give typed items", async () => {
  const { client, namespace, outcomes } = await setUp();
  for (const name of "abcde")
    await client.create(
      ConfigMap,
      map(name, { big: name.repeat(100_000) }, { [namespace]: name < "c" ? "x" : "y" }),
    );
  const pages = await collect(client.pages(ConfigMap, { namespace, labels: namespace, limit: 2 }));
  expect(pages.map(({ items }) => items.length)).toEqual([2, 2, 1]);
  expect(new Set(pages.map((page) => page.resourceVersion)).size).toBe(1);
  expect(await client.list(ConfigMap, { labels: namespace })).toEqual(pages.flatMap(({ items }) => items));

  const { metadata } = pages[0].items[1];
  const slim = { apiVersion: "v1", kind: "ConfigMap", metadata };
  expect(
    await client.list(ConfigMap, { namespace, fields: { "metadata.name": "b" }, metadataOnly: true }),
  ).toEqual([slim]);
  expect(await client.get(ConfigMap, "b", { metadataOnly: true })).toEqual(slim);
  expect(await collect(client.pages(Plain, { namespace, metadataOnly: true }))).toEqual([
    { items: [], resourceVersion: expect.stringMatching(/^\d+$/) },
  ]);

  await client.deleteAll(ConfigMap, { labels: { [namespace]: "y" } });
  expect(await client.list(ConfigMap, { labels: namespace })).toHaveLength(2);
  expect(outcomes().at(-1)).toBe("unknown");
});

test("a watch gives the changes after a version, and ends when its time is up", async () => {
  const { client, namespace } = await setUp();
  const { resourceVersion } = (await client.create(Plain, { metadata: { name: "a" } })).metadata;
  await client.patch(Plain, "a", { merge: { text: "héllo 🌍" } });
  await client.delete(Plain, "a");
  const untilDeleted = async (metadataOnly) => {
    const events = [];
    for await (const event of client.watch(Plain, { namespace, resourceVersion, metadataOnly })) {
      events.push(event);
      if (event.type === "DELETED") break;
    }
    return events;
  };
  const [whole, slim] = await Promise.all([untilDeleted(false), untilDeleted(true)]);
  expect(
    await collect(client.watch(Plain, { namespace, resourceVersion, labels: "none", timeoutMs: 1 })),
  ).toEqual([]);
  expect(whole.map(({ type, object }) => `${type} ${object.text}`)).toEqual([
    "MODIFIED héllo 🌍",
    "DELETED héllo 🌍",
  ]);
  expect(slim[0].object).toEqual({
    apiVersion: Plain.apiVersion,
    kind: "Plain",
    metadata: whole[0].object.metadata,
  });
});

test("250 watches, more than one connection takes, all get their event", async () => {
  const { client, namespace } = await setUp();
  const { resourceVersion } = (await client.create(Plain, { metadata: { name: "a" } })).metadata;
  let open = 0;
  const firstEvents = Array.from({ length: 250 }, () =>
    client.watch(Plain, { namespace, resourceVersion, onOpen: () => open++ }).next(),
  );
  await expect.poll(() => open).toBe(250);
  await client.delete(Plain, "a");
  for (const { value } of await Promise.all(firstEvents)) expect(value.type).toBe("DELETED");
});

test("apply reports a rival manager's field, unless forced", async () => {
  const { client } = await setUp();
  await client.apply(ConfigMap, map("a", { n: "1" }), { fieldManager: "one" });
  await expect(client.apply(ConfigMap, map("a", { n: "2" }), { fieldManager: "two" })).rejects.toThrow(
    /conflicts? with "one"/,
  );
  expect(
    (await client.apply(ConfigMap, map("a", { n: "2" }), { fieldManager: "two", force: true })).data.n,
  ).toBe("2");
});

test("modify rereads after a conflict, and writes nothing for no change", async () => {
  const { client, outcomes } = await setUp();
  await client.create(ConfigMap, map("a", { n: "1" }));
  const result = await client.modify(ConfigMap, "a", async ({ data }) => {
    if (data.n === "1") await client.patch(ConfigMap, "a", { merge: { data: { n: "2" } } });
    data.n += "0";
  });
  expect(result.data.n).toBe("20");
  expect(await client.modify(ConfigMap, "a", () => undefined)).toEqual(result);
  await expect(client.modify(ConfigMap, "a", (object) => ({ ...object, data: {} }))).rejects.toThrow(
    /in place/,
  );
  await expect(client.modify(ConfigMap, "absent", () => undefined)).rejects.toThrow(NotFoundError);
  expect(outcomes()).toEqual(["stored", "stored", "refused", "stored"]);
});

test("a body that the server stops reading gets its answer, and the connection lives on", async () => {
  const { client, outcomes } = await setUp();
  await expect(client.create(ConfigMap, map("a", { big: "x".repeat(8_000_000) }))).rejects.toMatchObject({
    code: 413,
  });
  expect(outcomes()).toEqual(["refused"]);
  expect(await client.get(ConfigMap, "a")).toBeUndefined();
});

test("a raw request gives a Response", async () => {
  expect(await (await cluster.client.request("/version")).json()).toMatchObject({ major: "1" });
  expect(await (await cluster.client.request("/livez/ping")).text()).toBe("ok");
  await expect(cluster.client.request("/api/v1/nothing")).rejects.toThrow(NotFoundError);
});

describe("subresources", () => {
  test("status and scale are writes to the object", async () => {
    const { client, writes } = await setUp();
    const labels = { app: "a" };
    const spec = {
      replicas: 0,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: podSpec },
    };
    const { uid } = (await client.create(Deployment, { metadata: { name: "a" }, spec })).metadata;
    const scale = await client.update(
      Deployment,
      { metadata: { name: "a" }, spec: { replicas: 1 } },
      { subresource: "scale" },
    );
    expect(scale).toMatchObject({ kind: "Scale", spec: { replicas: 1 } });
    await client.patch(
      Deployment,
      "a",
      { merge: { status: { collisionCount: 3 } } },
      { subresource: "status" },
    );
    expect((await client.get(Deployment, "a", { subresource: "scale" })).spec.replicas).toBe(1);
    expect(await client.get(Deployment, "absent", { subresource: "scale" })).toBeUndefined();
    expect(writes.map(({ subresource, outcome }) => [subresource, outcome.object.metadata.uid])).toEqual([
      [undefined, uid],
      ["scale", uid],
      ["status", uid],
    ]);
  });

  test("a binding and an eviction have unknown outcomes, and a token or review is no write", async () => {
    const { client, outcomes } = await setUp();
    const metadata = { name: "a" };
    await client.create(ServiceAccount, { metadata });
    await client.create(Pod, { metadata, spec: { ...podSpec, serviceAccountName: "a" } });
    await client.create(Pod, { metadata, target: { name: "node" } }, { subresource: "binding" });
    await client.create(Pod, { metadata }, { subresource: "eviction" });
    expect(
      (await client.create(ServiceAccount, { metadata, spec: {} }, { subresource: "token" })).status.token,
    ).toBeTruthy();
    await client.create(SelfSubjectReview, { metadata: {} });
    expect(outcomes()).toEqual(["stored", "stored", "unknown", "unknown"]);
  });

  test("one that the kind lacks is not taken for a missing object", async () => {
    const { client } = await setUp();
    const created = await client.create(Plain, { metadata: { name: "a" } });
    await expect(client.update(Plain, created, { subresource: "status" })).rejects.toThrow(
      /no such subresource/,
    );
    await expect(client.get(Plain, "a", { subresource: "status" })).rejects.toThrow(/no such subresource/);
  });
});

describe("discovery", () => {
  test.each([
    ["deploy", "apps/v1 Deployment"],
    ["Deployment", "apps/v1 Deployment"],
    ["deployments.apps", "apps/v1 Deployment"],
    ["hpa.v1.autoscaling", "autoscaling/v1 HorizontalPodAutoscaler"],
    ["hpa", "autoscaling/v2 HorizontalPodAutoscaler"],
    ["events", "v1 Event"],
    ["events.events.k8s.io", "events.k8s.io/v1 Event"],
    [{ group: "", version: "v1", resource: "nodes" }, "v1 Node"],
    [{ group: "verbs.client.test", resource: "plains" }, "verbs.client.test/v1 Plain"],
  ])("%j is %s", async (name, expected) => {
    const { apiVersion, kind } = await cluster.client.discovery.kindFor(name);
    expect(`${apiVersion} ${kind}`).toBe(expected);
  });

  test("a namespace is ignored for a cluster-scoped kind", async () => {
    expect(
      await cluster.client.get(ClusterRole, { namespace: "any", name: "system:discovery" }),
    ).toBeDefined();
  });

  test.each([
    { apiVersion: "absent.client.test/v1", kind: "Ghost" },
    { apiVersion: "absent.client.test/v1", kind: "Ghost", plural: "ghosts", scope: "Namespaced" },
    { apiVersion: "apps/v1", kind: "Ghost", plural: "ghosts", scope: "Cluster" },
    { apiVersion: "verbs.client.test/v9", kind: "Plain", plural: "plains", scope: "Namespaced" },
  ])("%j is not served, which is not the same as absent", async (definition) => {
    const { client } = cluster;
    const Ghost = defineKind(definition);
    const calls = [
      client.get(Ghost, "a"),
      client.delete(Ghost, "a"),
      client.list(Ghost),
      collect(client.watch(Ghost)),
      client.create(Ghost, { metadata: { name: "a" } }),
    ];
    for (const error of await Promise.all(calls.map(failure)))
      expect(error).toBeInstanceOf(KindNotServedError);
  });

  test("a wrong plural or scope is explained", async () => {
    for (const wrong of [{ plural: "deploys" }, { scope: "Cluster" }]) {
      await expect(cluster.client.get({ ...Deployment, ...wrong }, "a")).rejects.toThrow(
        /plural "deployments" and scope "Namespaced"/,
      );
    }
  });
});
