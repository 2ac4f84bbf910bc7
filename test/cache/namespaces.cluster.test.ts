import { defineKind } from "keelson";
import { ConfigMap, Namespace } from "keelson/kinds";
import { describe, expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { cacheBehindRelay, configMaps, listen, names, pagedLists } from "./support.js";

const cluster = useCluster();

describe("namespaces", () => {
  const filled = async (name) => {
    const namespace = await cluster.namespace();
    await configMaps(cluster.client, namespace).create(name);
    return namespace;
  };

  test("that are named get a watch each, shared with other handles", async () => {
    const [one, two, outside] = await Promise.all(["a", "b", "c"].map(filled));
    const { cache, relay } = await cacheBehindRelay(cluster);
    const both = cache.informer(ConfigMap, { namespace: [one, two, one] });
    await both.synced;
    expect(names(both.list())).toEqual(["a", "b"]);
    expect(names(both.list({ namespace: two }))).toEqual(["b"]);
    expect(both.get({ namespace: outside, name: "c" })).toBeUndefined();
    expect(() => both.get("a")).toThrow("say in which namespace");
    expect(cache.informer(ConfigMap, { namespace: one }).get("a")).toBe(both.get(`${one}/a`));
    expect(
      relay
        .requests(pagedLists)
        .map(({ namespace }) => namespace)
        .sort(),
    ).toEqual([one, two].sort());

    const undeclared = cache.informer(defineKind({ apiVersion: "v1", kind: "Namespace" }), {
      namespace: one,
    });
    await undeclared.synced;
    expect(undeclared.get(two)).toBeDefined();
  });

  test("that are chosen by label come and go, and one that is not listed yet breaks no other read", async () => {
    const [one, two] = await Promise.all(["a", "b"].map(filled));
    const choose = (name, team) =>
      cluster.client.patch(Namespace, name, { merge: { metadata: { labels: { team } } } });
    const { cache, relay } = await cacheBehindRelay(cluster);
    const informer = cache.informer(ConfigMap, { namespace: { labels: { team: one } } });
    informer.addIndex("all", () => "all");
    const heard = listen(informer);
    await informer.synced;
    expect(informer.list()).toEqual([]);
    await choose(one, one);
    await expect.poll(() => heard).toEqual(["add a initial"]);

    const hold = relay.holdRequests({ namespace: two, resource: "configmaps" });
    await choose(two, one);
    await expect.poll(() => hold.hits).toBe(1);
    expect(names(informer.list())).toEqual(["a"]);
    expect(() => informer.get(`${two}/b`)).toThrow("has not synced");
    hold();
    await expect.poll(() => names(informer.list())).toEqual(["a", "b"]);

    await choose(one, null);
    await expect.poll(() => heard).toEqual(["add a initial", "add b initial", "delete a unwatched"]);
    expect(names(informer.byIndex("all", "all"))).toEqual(["b"]);
    await informer.close();
    await expect.poll(() => relay.openWatches()).toEqual([]);
  });
});
