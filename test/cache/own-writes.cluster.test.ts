import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { configMaps, names, WatchedClock, watching } from "./support.js";

const cluster = useCluster();
const { signal } = new AbortController();

async function start(options) {
  const rig = await watching(cluster, await cluster.namespace(), options);
  const { namespace, informer } = rig;
  const verdicts = [];
  informer.subscribe(async (event) => {
    if (!event.reason)
      verdicts.push(`${event.type} ${(await informer.writes.isOwn(event)) ? "own" : "foreign"}`);
  });
  const readAll = async () => names(await informer.currentList({ namespace, labels: [] }, signal));
  return {
    ...rig,
    own: configMaps(rig.client, namespace),
    verdicts,
    readAll,
    tracker: informer.members[0].tracker,
  };
}

test("a write is tracked until the cache has caught up, and the old copy stays stale", async () => {
  const { relay, own, informer, heard, tracker } = await start();
  const before = informer.get("a");
  expect([informer.writes.has("a"), informer.writes.isStale(before)]).toEqual([false, false]);
  const release = relay.holdEvents();
  const reply = await own.patch("a", { data: { key: "value" } });
  expect(informer.get("a")).toBe(before);
  expect(informer.writes.has(before.metadata)).toBe(true);
  expect([before, reply].map(informer.writes.isStale)).toEqual([true, false]);

  release();
  await expect.poll(() => heard).toEqual(["update a"]);
  expect([informer.writes.has("a"), tracker.size]).toEqual([false, 0]);
  expect([before, reply, informer.get("a")].map(informer.writes.isStale)).toEqual([true, false, false]);
});

test("events are told apart, also for generated names and the last finalizer", async () => {
  const { client, namespace, own, maps, verdicts, tracker } = await start();
  const finalizers = ["example.com/keep"];
  const { name } = (
    await client.create(ConfigMap, { metadata: { namespace, generateName: "b-", finalizers } })
  ).metadata;
  await maps.patch(name, { data: { by: "them" } });
  await own.delete(name);
  await own.patch(name, { metadata: { finalizers: null } });
  await maps.create("c");
  await own.delete("c");
  await maps.delete("a");
  await expect
    .poll(() => verdicts)
    .toEqual([
      "add own",
      "update foreign",
      "update own",
      "delete own",
      "add foreign",
      "delete own",
      "delete foreign",
    ]);
  expect(tracker.size).toBe(0);
});

test("an event that overtakes its reply waits for it, and leaves nothing tracked", async () => {
  const { relay, own, heard, verdicts, tracker } = await start();
  const release = relay.holdReplies({ verb: "delete" });
  const deleted = own.delete("a");
  await expect.poll(() => heard).toEqual(["delete a"]);
  expect(verdicts).toEqual([]);
  release();
  await deleted;
  await expect.poll(() => verdicts).toEqual(["delete own"]);
  expect(tracker.size).toBe(0);
});

test("a write outside the selector holds up no read, and is forgotten once the watch passes it", async () => {
  const { own, maps, heard, readAll, tracker } = await start({
    clock: new WatchedClock(),
    informer: { labels: "!hidden" },
  });
  await own.create("b", { hidden: "yes" });
  expect(await readAll()).toEqual(["a"]);
  await maps.create("c");
  await expect.poll(() => heard).toEqual(["add c"]);
  expect(tracker.size).toBe(0);
});

test("a read waits 2 s for the cache, and then asks the server", async () => {
  const { relay, clock, own, informer, readAll } = await start({ clock: new WatchedClock() });
  const release = relay.holdEvents();
  await own.create("b");
  relay.clearRequests();
  const waiting = readAll();
  release();
  expect(await waiting).toEqual(["a", "b"]);
  expect(relay.requests()).toEqual([]);

  relay.holdEvents();
  await own.delete("a");
  const impatient = readAll();
  await clock.skip(2000);
  expect(await impatient).toEqual(["b"]);
  expect(names(informer.list())).toEqual(["a", "b"]);
});

test("a create whose reply is lost is looked for on the server", async () => {
  const { relay, client, namespace, readAll } = await start();
  relay.holdEvents();
  relay.loseReplies({ verb: "create" });
  await expect(client.create(ConfigMap, { metadata: { namespace, generateName: "b-" } })).rejects.toThrow();
  expect(await readAll()).toEqual(["a", expect.stringMatching(/^b-/)]);
});

test("after we delete an object, its cached predecessor is not read in its place", async () => {
  const { relay, own, maps, informer, readAll } = await start();
  relay.holdEvents();
  await maps.delete("a");
  await maps.create("a");
  await own.delete("a");
  expect(informer.writes.isStale(informer.get("a"))).toBe(true);
  expect(await readAll()).toEqual([]);
});
