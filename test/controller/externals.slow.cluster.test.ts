import { defineController, defineExternal, RetryError } from "keelson";
import { ConfigMap, EventsEvent } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { defineMutator } from "keelson/webhook";
import { expect, test } from "vitest";
import { why } from "../../src/cli/why.js";
import { whenAborted } from "../../src/core/async.js";
import { silence } from "../../src/core/logger.js";
import { useCluster } from "../support/cluster.js";
import { gate, stage } from "../support/stage.js";
import { useThing } from "./support.js";

const cluster = useCluster();
const Thing = useThing(cluster, "externals");
const mark = "keelson.dev/externals-test";
const hourMs = 3_600_000;

/** A service whose create is not idempotent. `hidden` are the things that it does not show yet. */
function service(options = {}) {
  const [things, hidden, calls] = [new Map(), new Set(), []];
  let made = 0;
  const raw = {
    create(_, { token }) {
      things.set(`id-${++made}`, token);
      return `id-${made}`;
    },
    find: (_, { token }) => [...things].find(([id, tag]) => tag === token && !hidden.has(id))?.[0],
    delete: (_, { id }) => hidden.has(id) || things.delete(id),
  };
  const noted = (call) => (owner, context) => {
    calls.push(call);
    return (options[call] ?? ((act) => act()))(() => raw[call](owner, context), context);
  };
  const external = defineExternal({
    name: "bucket",
    lagMs: 100,
    retain: ({ data }) => data?.keep === "yes",
    ...options,
    ...Object.fromEntries(Object.keys(raw).map((call) => [call, noted(call)])),
  });
  return { external, things, hidden, calls, ids: () => [...things.keys()] };
}

/** Starts a controller whose ConfigMaps ask for the `keys` in their data, and report what the service lacks. */
async function begin(options, controller = {}) {
  const [s, outside, given] = [await stage(cluster), service(options), []];
  const { external, things } = outside;
  const definition = {
    externals: [external],
    async reconcile({ data: { keys = "", adopt } = {} }, ctx) {
      for (const key of keys === "none" ? [] : keys.split(",")) {
        const id = await ctx.external(external, { key, adopt });
        const isShown = things.has(id) && !outside.hidden.has(id);
        given.push(isShown ? id : await ctx.external(external, { key, adopt, vanished: id }));
      }
      await ctx.prune();
    },
    ...controller,
  };
  await s.start(definition);
  return Object.assign(s, outside, {
    given,
    restart: (changes, manager) => s.start({ ...definition, ...changes }, manager),
    record: async (name = "a") => JSON.parse((await s.get(ConfigMap, name)).metadata.annotations[mark]),
    annotate: (value) => s.edit(ConfigMap, "a", { metadata: { annotations: { [mark]: value } } }),
    gone: (name = "a") => expect.poll(() => s.get(ConfigMap, name)).toBeUndefined(),
    count: (call) => outside.calls.filter((each) => each === call).length,
    reasons: async () =>
      (await s.client.list(EventsEvent, { namespace: s.namespace })).map(({ reason }) => reason),
  });
}

test("a thing costs two writes and one run, a poll costs nothing, and it goes with its owner", async () => {
  let storedFirst;
  const s = await begin({ create: async (act) => ((storedFirst = await s.get(ConfigMap, "a")), act()) });
  await s.parent("a");
  await s.settle();
  expect([s.writes(), s.ran(), s.calls]).toEqual([Array(2).fill("patch configmaps/a"), ["a"], ["create"]]);
  const [token] = s.things.values();
  expect(storedFirst.metadata).toMatchObject({
    finalizers: [mark],
    annotations: { [mark]: expect.stringContaining(token) },
  });
  expect(await s.record()).toEqual({
    for: `ConfigMap/${s.namespace}/a`,
    revision: 2,
    things: [{ name: "bucket", token, id: "id-1" }],
  });

  await s.restart();
  await s.reset();
  await s.poke("a");
  await s.settle();
  expect([s.relay.requests({}), s.calls, s.given.at(-1)]).toEqual([[], ["create"], "id-1"]);

  await s.remove("a");
  await s.gone();
  expect([s.ids(), s.log.text("warn", "error")]).toEqual([[], ""]);
});

test("a create that throws after it has acted is found, however late the service shows it", async () => {
  const create = (act) => {
    s.hidden.add(act());
    throw new Error("timed out");
  };
  const s = await begin({ create, lagMs: hourMs });
  await s.parent("a");
  await expect.poll(() => s.count("find")).toBe(1);
  await s.poke("a");
  await expect.poll(() => s.count("find")).toBe(2);
  expect(s.manager.loops[0].queue.failures.get(`${s.namespace}/a`)).toBe(1);
  s.hidden.clear();
  await s.poke("a");
  await expect.poll(() => s.given).toEqual(["id-1"]);
  expect([s.ids(), s.log.text("error").split("\n")]).toEqual([
    ["id-1"],
    [expect.stringContaining("timed out")],
  ]);
});

test("a create that throws before it has acted is repeated after the lag, with the same token", async () => {
  const tries = [];
  const create = (act, { token }) => {
    if (tries.push({ token, at: performance.now() }) === 1) throw new Error("refused");
    return act();
  };
  const s = await begin({ create });
  await s.parent("a");
  await s.settle();
  expect([s.ids(), tries[1].token]).toEqual([["id-1"], tries[0].token]);
  expect(tries[1].at - tries[0].at).toBeGreaterThanOrEqual(100);
  expect(s.calls.at(-2)).toBe("find");
});

test.for(["lives", "is deleted"])(
  "a process dies before it has stored the id, and the owner %s",
  async (fate) => {
    // The run never hears the answer, and ends when it is aborted.
    const create = (act, { signal }) => (act(), whenAborted(signal).then(() => signal.throwIfAborted()));
    const s = await begin({ create });
    await s.parent("a");
    await expect.poll(s.ids).toEqual(["id-1"]);
    await s.manager.engine.stop("test");
    expect((await s.record()).things[0].id).toBeUndefined();
    if (fate !== "lives") await s.remove("a");
    await s.restart();
    await s.settle();
    expect([s.ids(), s.count("create")]).toEqual([fate === "lives" ? ["id-1"] : [], 1]);
    if (fate === "lives") expect((await s.record()).things[0].id).toBe("id-1");
    else await s.gone();
  },
);

test.for([0, 1])("a lost reply to write %i needs no wait for the lag", async (skipped) => {
  const s = await begin({ lagMs: hourMs });
  let writes = 0;
  s.relay.loseReplies({ verb: "patch", when: () => writes++ === skipped });
  await s.parent("a");
  await s.settle();
  expect([s.calls, (await s.record()).things[0].id]).toEqual([["create"], "id-1"]);
});

test("the id is stored though the owner is edited and deleted during create", async () => {
  const slow = gate();
  const s = await begin({ create: (act) => slow.pass().then(act), find: () => undefined });
  await s.parent("a");
  await slow.reached;
  await s.poke("a");
  await s.remove("a");
  slow.open();
  await s.gone();
  expect([s.given, s.ids(), s.log.text("error")]).toEqual([["id-1"], [], ""]);
});

test("a run with an outdated owner makes nothing", async () => {
  const late = gate();
  const s = await begin({}, { reconcile: (_, ctx) => late.pass().then(() => ctx.external(s.external)) });
  await s.parent("a", {}, { finalizers: ["other.test/hold"] });
  await late.reached;
  await s.remove("a");
  late.open();
  await s.settle();
  expect(s.calls).toEqual([]);
});

test("calls side by side make one thing for each key, in one run", async () => {
  const reconcile = async (_, ctx) =>
    s.given.push(await Promise.all(["x", "y", "x"].map((key) => ctx.external(s.external, { key }))));
  const s = await begin({}, { reconcile });
  await s.parent("a");
  await s.settle();
  expect(s.given).toEqual([["id-1", "id-2", "id-1"]]);
});

test("an owner is not released while the service may be late with its thing", async () => {
  const s = await begin({ lagMs: hourMs }, { reconcile: (_, ctx) => ctx.external(s.external) });
  s.hidden.add("id-1");
  await s.parent("a");
  await s.settle();
  await s.remove("a");
  await expect.poll(() => s.count("find")).toBe(1);
  s.hidden.clear();
  await s.poke("a");
  await s.gone();
  expect(s.ids()).toEqual([]);
});

test.for([
  ["find still gives it", () => undefined],
  ["delete says so", () => Promise.reject(new RetryError("still deleting", { afterMs: 10 }))],
])("a slow deletion holds the owner while %s", async ([, notYet]) => {
  let isDone = false;
  const s = await begin({ delete: (act) => (isDone ? act() : notYet()) });
  await s.parent("a");
  await s.settle();
  await s.remove("a");
  await expect.poll(() => s.count("delete")).toBeGreaterThan(2);
  expect(await s.get(ConfigMap, "a")).toBeDefined();
  isDone = true;
  await s.gone();
  expect(s.ids()).toEqual([]);
});

test("a second thing with the same token goes too", async () => {
  const s = await begin();
  await s.parent("a");
  await s.settle();
  s.things.set("twin", s.things.get("id-1"));
  await s.remove("a");
  await s.gone();
  expect(s.ids()).toEqual([]);
});

test("retain is asked only at deletion, and its Event gives the id by which another owner adopts it", async () => {
  const s = await begin();
  for (const keep of ["yes", "no", "yes"]) {
    await s.put("a", { keep });
    await s.settle();
  }
  await s.remove("a");
  await s.gone();
  expect(s.calls).toEqual(["create"]);
  await expect.poll(s.reasons).toEqual(["ExternalRetained"]);

  await s.put("b", { adopt: "id-1" });
  await s.settle();
  await s.put("b", {});
  await s.settle();
  expect([s.given.at(-1), s.calls]).toEqual(["id-1", ["create"]]);
  await s.remove("b");
  await s.gone("b");
  expect(s.ids()).toEqual([]);
});

test("adoption displaces nothing that was made, deletes nothing, and makes nothing for a wrong id", async () => {
  const s = await begin();
  s.things.set("x", "").set("y", "");
  await s.put("made", {});
  await s.put("a", { adopt: "x" });
  await s.settle();
  await s.put("made", { adopt: "x" });
  await s.put("a", { adopt: "y" });
  await s.put("wrong", { adopt: "z" });
  await s.settle();
  expect([s.ids(), (await s.record()).things[0].id]).toEqual([["x", "y", "id-1"], "y"]);
  expect(s.log.text("error")).toMatch(/"id-1" was made for that already/);
  expect(s.log.text("error")).toMatch(/adopted bucket \W+z\W+ does not exist/);
});

test("a thing that has vanished is made again, with a new token", async () => {
  const s = await begin();
  await s.parent("a");
  await s.settle();
  const token = s.things.get("id-1");
  s.things.clear();
  await s.poke("a");
  await s.settle();
  expect([s.ids(), s.given.at(-1)]).toEqual([["id-2"], "id-2"]);
  expect(s.things.get("id-2")).not.toBe(token);
  await expect.poll(s.reasons).toEqual(["ExternalVanished"]);
});

test("a new thing that the service does not show yet has not vanished", async () => {
  const s = await begin({ lagMs: hourMs });
  s.hidden.add("id-1");
  await s.parent("a");
  await expect.poll(() => s.manager.loops[0].woken.length === 1 && s.ids().length === 1).toBe(true);
  await s.poke("a");
  await expect.poll(() => s.ran().length).toBe(2);
  s.hidden.clear();
  await s.poke("a");
  await expect.poll(() => s.given).toEqual(["id-1"]);
  expect([s.ids(), s.log.text("warn", "error")]).toEqual([["id-1"], ""]);
});

test("things are pruned by key, and the marks go with the last", async () => {
  const s = await begin();
  await s.put("a", { keys: "x,y" });
  await s.settle();
  await s.put("a", { keys: "y,z" });
  await s.settle();
  expect(s.ids()).toEqual(["id-2", "id-3"]);
  await s.restart({ reconcile: (_, ctx) => (ctx.keep(s.external, "z"), ctx.prune()) });
  await s.settle();
  expect(s.ids()).toEqual(["id-3"]);
  await s.put("a", { keys: "none" });
  await s.restart();
  await s.settle();
  const { annotations, finalizers } = (await s.get(ConfigMap, "a")).metadata;
  expect([s.ids(), annotations, finalizers]).toEqual([[], undefined, undefined]);
});

test("a key that is wanted again during its slow deletion gets a new thing afterwards", async () => {
  let isDone = false;
  const s = await begin({ delete: (act) => isDone && act() });
  await s.put("a", { keys: "x" });
  await s.settle();
  await s.put("a", { keys: "none" });
  await expect.poll(() => s.count("delete")).toBeGreaterThan(1);
  s.given.length = 0;
  await s.put("a", { keys: "x" });
  await s.restart();
  isDone = true;
  await s.settle();
  expect([s.ids(), [...new Set(s.given)]]).toEqual([["id-2"], ["id-2"]]);
});

test("a thing that a prune retained is not deleted when retain changes, and can be taken back", async () => {
  const s = await begin();
  for (const data of [{ keys: "x,y" }, { keys: "none", keep: "yes" }, { keys: "none" }, { keys: "x" }]) {
    await s.put("a", data);
    await s.settle();
  }
  expect([s.ids(), s.given.at(-1)]).toEqual([["id-1", "id-2"], "id-1"]);
  await s.remove("a");
  await s.gone();
  expect(s.ids()).toEqual(["id-2"]);
});

test("a copy starts afresh, and a restored object keeps its thing", async () => {
  const s = await begin();
  await s.parent("a");
  await s.settle();
  const { annotations, finalizers } = (await s.get(ConfigMap, "a")).metadata;
  await s.stop();
  await s.parent("copy", {}, { annotations, finalizers });
  await s.parent("deleted-copy", {}, { annotations, finalizers });
  await s.remove("deleted-copy");
  await s.edit(ConfigMap, "a", { metadata: { finalizers: null } });
  await s.remove("a");
  await s.parent("a", {}, { annotations });
  await s.restart();
  await s.settle();
  await s.gone("deleted-copy");
  expect([(await s.record()).things[0].id, (await s.record("copy")).things[0].id]).toEqual(["id-1", "id-2"]);
  expect([(await s.get(ConfigMap, "a")).metadata.finalizers, s.count("delete")]).toEqual([[mark], 0]);
});

test("a record that a tool strips is put back, even through a filter", async () => {
  const s = await begin({}, { for: { resource: ConfigMap, filter: ({ type }) => type === "add" } });
  await s.parent("a");
  await s.settle();
  const before = await s.record();
  await s.client.update(ConfigMap, { metadata: { name: "a" } });
  await s.settle();
  expect([await s.record(), s.ids()]).toEqual([before, ["id-1"]]);
});

test.for([
  ["its id", (thing) => ({ ...thing, id: "theirs" }), ["theirs"]],
  ["its token", ({ name }) => ({ name, token: "f".repeat(36) }), ["theirs", "id-1"]],
])("verify keeps an edit of %s from using or deleting another's thing", async ([, forge, left]) => {
  const s = await begin({ verify: (_, { id }) => id !== "theirs" });
  s.things.set("theirs", "f".repeat(36));
  await s.parent("a");
  await s.settle();
  const record = await s.record();
  await s.annotate(JSON.stringify({ ...record, things: record.things.map(forge) }));
  await expect.poll(() => s.log.text("error")).toContain("is not this object's bucket");
  await s.remove("a");
  await s.gone();
  expect([s.given, s.ids()]).toEqual([["id-1"], left]);
});

test.for(["{", "[]", '"token":""'])(
  "a record damaged to %s stops everything until it is mended",
  async (damage) => {
    const s = await begin();
    await s.parent("a");
    await s.settle();
    const text = JSON.stringify(await s.record());
    await s.annotate(damage.includes("token") ? text.replace(/"token":"[^"]*"/, damage) : damage);
    await s.remove("a");
    await expect.poll(() => s.log.text("error")).toContain("is damaged");
    await s.settle();
    expect(s.calls).toEqual(["create"]);
    await s.annotate(text);
    await s.gone();
    expect(s.ids()).toEqual([]);
  },
);

test("a controller that has lost the definition neither prunes nor releases", async () => {
  const s = await begin();
  await s.parent("a");
  await s.settle();
  await s.restart({ externals: [], reconcile: (_, ctx) => ctx.prune() });
  await s.remove("a");
  await expect.poll(() => s.log.text("error")).toContain("no longer declares the external");
  expect([s.ids(), (await s.get(ConfigMap, "a")).metadata.finalizers]).toEqual([["id-1"], [mark]]);
});

test("cleanup sees the thing before it is deleted, and cannot make one", async () => {
  const seen = [];
  async function cleanup(_, ctx) {
    seen.push(s.things.has(await ctx.external(s.external)));
    seen.push(await ctx.external(s.external, { key: "other", create: false }));
    await ctx.external(s.external, { key: "other" }).catch(({ message }) => seen.push(message));
  }
  const s = await begin({}, { finalizer: { name: "a.test/b", cleanup } });
  await s.parent("a");
  await s.settle();
  await s.remove("a");
  await s.gone();
  expect([seen, s.ids()]).toEqual([[true, undefined, expect.stringContaining("{ create: false }")], []]);
});

test("a transform cannot hide the record", async () => {
  const transform = ({ metadata: { annotations, ...metadata }, ...rest }) => ({ ...rest, metadata });
  const s = await begin({}, { for: { resource: ConfigMap, transform } });
  await s.parent("a");
  await s.settle();
  await s.restart();
  await s.settle();
  expect([s.given, s.calls]).toEqual([["id-1", "id-1"], ["create"]]);
});

test("a webhook that drops the record is noticed before anything is made", async () => {
  const { external, calls } = service();
  const reconcile = (_, ctx) => ctx.external(external);
  const mutate = ({ metadata }) => void delete metadata.annotations;
  await using t = await startSandbox({
    controllers: [defineController({ name: "test", for: ConfigMap, externals: [external], reconcile })],
    webhooks: [defineMutator({ name: "strip.example.com", for: ConfigMap, mutate })],
    logger: silence,
  });
  await t.client.create(ConfigMap, { metadata: { name: "a" } });
  await expect(t.settle()).rejects.toThrow("does not come back as it was written");
  expect(calls).toEqual([]);
});

test("keelson why and the metrics show externals", async () => {
  const s = await begin();
  await s.restart({}, { inspector: { port: 0 }, metrics: { host: "127.0.0.1", port: 0 } });
  await s.put("a", { keys: "logs" });
  await s.settle();
  const { inspector, metrics } = s.manager.urls;
  const text = await why({ url: inspector, object: "configmap/a", namespace: s.namespace });
  expect(text).toContain("Owns    bucket/id-1 (external · logs)");
  expect(text).toContain("create bucket/logs (external)");
  const scraped = await (await fetch(new URL("/metrics", metrics))).text();
  expect(scraped).toContain('keelson_externals{controller="test",external="bucket",state="made"} 1');
  expect(scraped).toContain(
    'keelson_external_calls_total{controller="test",external="bucket",call="create",result="success"} 1',
  );
});

test.for([{ keys: "old,new" }, { keep: "yes" }])("a prune respects %j, set during a create", async (data) => {
  const creating = gate();
  const s = await begin({
    create: async (act, { key }) => (key === "new" && (await creating.pass()), act()),
  });
  await s.put("a", { keys: "old" });
  await s.settle();
  await s.put("a", { keys: "new" });
  await creating.reached;
  await s.edit(ConfigMap, "a", { data });
  creating.open();
  await s.settle();
  expect(s.ids()).toEqual(["id-1", "id-2"]);
});

test("retain counts even if it is set during cleanup", async () => {
  const cleaning = gate();
  const s = await begin({}, { finalizer: { name: "a.test/b", cleanup: cleaning.pass } });
  await s.parent("a");
  await s.settle();
  await s.remove("a");
  await cleaning.reached;
  await s.edit(ConfigMap, "a", { data: { keep: "yes" } });
  cleaning.open();
  await s.gone();
  expect(s.ids()).toEqual(["id-1"]);
});

test("a thing that moves to another key by adopt keeps its token, and is not pruned", async () => {
  const s = await begin();
  await s.put("a", { keys: "old" });
  await s.settle();
  await s.put("a", { keys: "new", adopt: "id-1" });
  await s.settle();
  expect((await s.record()).things).toEqual([
    { name: "bucket", key: "new", id: "id-1", token: s.things.get("id-1") },
  ]);
});

test("the record is put back over an older one, and for an object that was only seen paused", async () => {
  const s = await begin({}, { pausable: true });
  await s.put("a", { keys: "x" });
  await s.settle();
  const older = JSON.stringify(await s.record());
  await s.put("a", { keys: "x,y" });
  await s.settle();
  await s.annotate(older);
  await s.settle();
  await s.edit(ConfigMap, "a", { metadata: { annotations: { "keelson.dev/paused": "true" } } });
  await s.restart();
  await s.settle();
  await s.client.update(ConfigMap, { metadata: { name: "a" }, data: { keys: "x,y" } });
  await s.settle();
  expect([s.ids(), (await s.record()).things.length]).toEqual([["id-1", "id-2"], 2]);
});

test.for(["emptying the record", "removing a damaged one"])(
  "a person can give things up by %s",
  async (way) => {
    const s = await begin();
    await s.parent("a");
    await s.settle();
    const steps = way.startsWith("emptying")
      ? [JSON.stringify({ ...(await s.record()), things: [] })]
      : ["{", null];
    for (const text of steps) {
      await s.annotate(text);
      await s.settle();
    }
    await s.remove("a");
    await s.gone();
    expect(s.ids()).toEqual(["id-1"]);
  },
);

test("a status that another party writes during a create is not overwritten", async () => {
  const creating = gate();
  async function reconcile({ status }, ctx) {
    await ctx.external(s.external);
    ctx.setStatus({ value: status?.value ?? "ours" });
  }
  const s = await begin({ create: (act) => creating.pass().then(act) }, { for: Thing, reconcile });
  await s.create(Thing, { metadata: { name: "a" }, spec: { value: "" } });
  await creating.reached;
  await s.edit(Thing, "a", { status: { value: "theirs" } }, { subresource: "status" });
  creating.open();
  await s.settle();
  expect((await s.get(Thing, "a")).status.value).toBe("theirs");
});

test("a call after a caught failure is tried afresh", async () => {
  async function reconcile(_, ctx) {
    for (const adopt of [undefined, "other", undefined])
      s.given.push(await ctx.external(s.external, { adopt }).catch(({ name }) => name));
  }
  const s = await begin({}, { reconcile });
  await s.parent("a");
  await s.settle();
  expect(s.given).toEqual(["id-1", "TerminalError", "id-1"]);
});

test("an id that was accepted while nothing had it is verified again before it is deleted", async () => {
  const verify = (_, { id }) => !s.things.has(id);
  const s = await begin({ verify }, { reconcile: (_, ctx) => ctx.external(s.external, { adopt: "later" }) });
  await s.parent("a");
  await s.settle();
  s.things.set("later", "");
  await s.remove("a");
  await s.gone();
  expect(s.ids()).toEqual(["later"]);
});

test("retain can keep just the adopted things", async () => {
  async function reconcile(_, ctx) {
    await ctx.external(s.external, { key: "made" });
    await ctx.external(s.external, { key: "theirs", adopt: "x" });
  }
  const s = await begin({ retain: (_, { adopted }) => adopted }, { reconcile });
  s.things.set("x", "");
  await s.parent("a");
  await s.settle();
  await s.remove("a");
  await s.gone();
  expect(s.ids()).toEqual(["x"]);
});

test("mistakes are named", async () => {
  const { external } = service();
  const define = (options) => () =>
    defineController({ name: "a", for: ConfigMap, reconcile() {}, ...options });
  expect(() => defineExternal({ name: "a", create() {}, delete() {} })).toThrow("find must be a function");
  expect(() => defineExternal({ name: "a/b" })).toThrow("the name is");
  expect(define({ externals: [external, external] })).toThrow("two externals");
  expect(define({ externals: [{ name: "a" }] })).toThrow("defineExternal");
  expect(define({ externals: [external], for: { resource: ConfigMap, labels: "a" } })).toThrow(
    "Remove those selectors",
  );

  const other = defineExternal({ ...external.options, name: "other" });
  async function reconcile(_, ctx) {
    for (const [definition, options] of [
      [other],
      [s.external, { key: 1 }],
      [s.external, { adopt: "" }],
      [s.external],
    ])
      await ctx.external(definition, options).catch(({ message }) => s.given.push(message));
  }
  const s = await begin({ create: () => 7 }, { reconcile });
  await s.parent("a");
  await s.settle();
  expect(s.given).toEqual(
    ['Add it to "externals"', "key must be", "adopt must be", "type number"].map((text) =>
      expect.stringContaining(text),
    ),
  );
});
