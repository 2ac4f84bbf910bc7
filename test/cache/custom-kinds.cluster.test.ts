import { defineKind } from "keelson";
import { ConfigMap, CustomResourceDefinition } from "keelson/kinds";
import { expect, test } from "vitest";
import { installCrds } from "../../src/testing/control-plane/install-crds.js";
import { useCluster } from "../support/cluster.js";
import { cacheBehindRelay, hurried, listen, names, WatchedClock } from "./support.js";

const cluster = useCluster();

function widgets(group) {
  const schema = { openAPIV3Schema: { type: "object" } };
  const crd = {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: "Widget", plural: "widgets" },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  };
  const type = { apiVersion: `${group}/v1`, kind: "Widget" };
  return {
    type,
    async install(name) {
      await installCrds(cluster.client, [crd]);
      await cluster.client.create(defineKind(type), { metadata: { namespace: "default", name } });
    },
    remove: () => cluster.client.delete(CustomResourceDefinition, crd.metadata.name),
  };
}

test("the objects of a first list share equal parts with any other, in built-in and custom kinds", async () => {
  const { type, install } = widgets("alike.cache.example.com");
  await install("unlabelled");
  const { cache } = await cacheBehindRelay(cluster);
  for (const kind of [ConfigMap, defineKind(type)]) {
    const made = Array.from({ length: 40 }, (_, at) => ({
      namespace: "default",
      name: `alike-${10 + at}`,
      labels: { team: `team-${at % 8}`, test: "alike" },
    }));
    for (const metadata of made) await cluster.client.create(kind, { metadata });
    const informer = cache.informer(kind, { namespace: "default", labels: "test=alike" });
    await informer.synced;
    const listed = made.map((ref) => informer.get(ref).metadata);
    expect(listed).toMatchObject(made);
    expect(listed.filter((metadata) => "managedFields" in metadata)).toEqual([]);
    // No two neighbours have one team. Any one match may be missed, as a random UID can take its slot in a table.
    expect(new Set(listed.map(({ labels }) => labels)).size).toBeLessThan(made.length);
  }
});

test("a CRD that is missing, then deleted, then made again is waited for quietly", async () => {
  const { type, install, remove } = widgets("comes-and-goes.cache.example.com");
  const clock = hurried(200);
  const { cache, log } = await cacheBehindRelay(cluster, { clock });
  const informers = [
    cache.informer(defineKind(type)),
    cache.informer(defineKind(type), { namespace: "default" }),
    cache.informer(defineKind({ ...type, plural: "widgets", scope: "Namespaced" }), { shared: false }),
  ];
  const heard = informers.map(listen);
  const allHear = (...events) =>
    expect
      .poll(() => heard.map((each) => each.map((text) => text.replace(" initial", ""))))
      .toEqual([events, events, events]);
  await expect.poll(() => clock.hurried.length).toBeGreaterThan(8);
  expect(log.lines.map(({ level, message }) => `${level} ${message}`)).toEqual(
    Array(3).fill(`warn Waiting for the CRD of ${type.apiVersion} Widget`),
  );
  expect(Math.max(...clock.hurried)).toBeLessThanOrEqual(2000);
  expect(() => informers[0].list()).toThrow("has not synced");

  await install("first");
  await allHear("add first");
  // After a paged list the watch is a request of its own, and only its opening ends the wait for the CRD.
  const isWatching = ({ health }) => health.state === "watching";
  await expect.poll(() => cache.sharedInformers.filter(isWatching)).toHaveLength(3);
  log.lines.length = 0;
  await remove();
  await allHear("add first", "delete first");
  await expect.poll(() => log.text("info").match(/no longer served/g)).toHaveLength(3);
  expect(log.text("error")).toBe("");
  const lines = log.lines.length;
  clock.hurried.length = 0;
  await expect.poll(() => clock.hurried.length).toBeGreaterThan(12);
  expect(log.lines).toHaveLength(lines);
  expect(Math.max(...clock.hurried)).toBeLessThanOrEqual(2000);

  await install("second");
  await allHear("add first", "delete first", "add second");
});

test("an informer found through discovery empties if its CRD goes unseen, and closes at once", async () => {
  const group = "discovered.cache.example.com";
  const { install, remove } = widgets(group);
  await install("one");
  const clock = hurried(50);
  const { cache, client, relay } = await cacheBehindRelay(cluster, { clock });
  const informer = cache.informer(
    await client.discovery.kindFor({ group, version: "v1", resource: "widgets" }),
  );
  await informer.synced;
  expect(names(informer.list())).toEqual(["one"]);
  await expect.poll(() => cache.sharedInformers[0].health.state).toBe("watching");

  const heard = listen(informer);
  await relay.forceRelist({}, async () => {
    await remove();
    await expect.poll(() => cluster.client.get(CustomResourceDefinition, `widgets.${group}`)).toBeUndefined();
  });
  await expect.poll(() => heard).toEqual(["add one initial", "delete one"]);
  await informer.close();
  await expect.poll(() => clock.pendingTimers).toBe(0);
});

test("a stray 404 does not empty the cache", async () => {
  const { cache, relay } = await cacheBehindRelay(cluster, {
    clock: hurried(),
  });
  const informer = cache.informer(defineKind({ apiVersion: "v1", kind: "Namespace" }), {
    fields: "metadata.name=default",
  });
  const heard = listen(informer);
  await informer.synced;
  const stray = relay.fail({ resource: "namespaces", times: 10 }, 404);
  relay.cutWatches();
  await expect.poll(() => stray.hits).toBe(10);
  await expect.poll(() => cache.sharedInformers[0].health.state).toBe("watching");
  expect(heard).toEqual(["add default initial"]);
});

test("verdicts that a kind is missing do not add up across lists", async () => {
  const group = "blips.cache.example.com";
  const { type, install } = widgets(group);
  await install("one");
  const clock = new WatchedClock({ hurries: (ms) => ms < 1000 });
  const { cache, relay } = await cacheBehindRelay(cluster, { clock });
  const heard = listen(cache.informer(defineKind({ ...type, plural: "widgets", scope: "Namespaced" })));
  const [shared] = cache.sharedInformers;
  for (let blips = 0; blips < 3; blips++) {
    await expect.poll(() => shared.health.state).toBe("watching");
    const lift = relay.fail({ when: ({ path }) => path.includes(group) }, 404);
    relay.cutWatches();
    await expect.poll(() => shared.health.state).toBe("missing");
    lift();
    // A new Lease asks for a list, which comes before discovery is asked again.
    await clock.advance(1);
    await shared.catchUp(clock.now(), new AbortController().signal);
  }
  expect(heard).toEqual(["add one initial"]);
});
