import { defineController, defineKind, defineResource } from "keelson";
import { ConfigMap, Deployment, EventsEvent, Pod, Secret, Service } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { WebApp, webapp } from "../../examples/webapp/operator.js";
import { useCluster } from "../support/cluster.js";

const { hasControllerManager } = useCluster();

const Note = defineResource({
  group: "sandbox.testing.example.com",
  version: "v1",
  kind: "Note",
  plural: "notes",
  spec: z.object({ text: z.string() }),
});
const noteController = (reconcile) =>
  defineController({ name: "note", for: Note, owns: [ConfigMap], reconcile });
const publish = ({ metadata: { name }, spec }, ctx) =>
  ctx.apply(ConfigMap, { metadata: { name }, data: spec });
const note = (text, name = "a") => ({ metadata: { name }, spec: { text } });

async function start(...controllers) {
  const sandbox = await startSandbox({ controllers });
  onTestFinished(() => sandbox.stop());
  return sandbox;
}

test("a sandbox installs declared resources, settles, and records the operator's writes alone", async () => {
  const t = await start(noteController(publish));
  await t.client.create(Note, note("one"));
  await t.settle();
  expect((await t.client.get(ConfigMap, "a")).data).toEqual({ text: "one" });
  expect(t.takeWrites()).toEqual(["apply ConfigMap a"]);

  t.relay.clearRequests();
  await t.settle();
  expect(t.takeWrites()).toEqual([]);
  expect(t.relay.requests({ verb: ["get", "list"] })).toEqual([]);
});

test("settle waits for Events", async () => {
  const t = await start(noteController((_, ctx) => ctx.event("Normal", "Seen")));
  t.relay.delayRequests({ resource: "events" }, 300);
  await t.client.create(Note, note("one"));
  await t.settle();
  const events = await t.client.list(EventsEvent, { namespace: t.namespace });
  expect(events.map(({ reason }) => reason)).toEqual(["Seen"]);
});

test("a kind that nothing will install fails the start, with the remedy", async () => {
  const Absent = defineKind({ apiVersion: "absent.testing.example.com/v1", kind: "Absent" });
  const waiting = defineController({ name: "absent", for: Absent, reconcile() {} });
  await expect(start(noteController(publish), waiting)).rejects.toThrow(/does not serve .*Absent.*in "crds"/);
});

test("warnings and errors go to standard error unless there is a logger", async () => {
  const written = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => written.mockRestore());
  const t = await start(noteController((_, { log }) => [log.info("Routine"), log.warn("Unusual")]));
  await t.client.create(Note, note("one"));
  await t.settle();
  expect(written.mock.calls.map(([line]) => line)).toEqual([expect.stringMatching(/WARN +note .* Unusual/)]);
});

test("a declared resource is installed again when its schema changes, but a form given in crds wins", async () => {
  const names = { group: "sandbox.testing.example.com", version: "v1", kind: "Draft", plural: "drafts" };
  const [Old, New] = ["old", "new"].map((field) =>
    defineResource({ ...names, spec: z.object({ [field]: z.string().optional() }) }),
  );
  const accepts = async (field, Draft, crds = []) => {
    const controllers = [defineController({ name: "draft", for: Draft, reconcile: () => undefined })];
    await using t = await startSandbox({ controllers, crds });
    await expect
      .poll(() => t.client.create(Draft, { metadata: { name: "a" }, spec: { [field]: "" } }))
      .toBeDefined();
  };
  await accepts("old", Old);
  await accepts("new", New);
  await accepts("old", New, [Old]);
});

test("sandboxes do not see each other's objects", async () => {
  const [one, other] = await Promise.all([start(noteController(publish)), start(noteController(publish))]);
  await one.client.create(Note, note("one"));
  await Promise.all([one.settle(), other.settle()]);
  expect([one.takeWrites().length, other.takeWrites().length]).toEqual([1, 0]);
});

test("settle waits for a cache that lags, whether behind an update or a deletion", async () => {
  const t = await start(noteController(publish));
  await t.client.create(Note, note("one"));
  await t.settle();
  const { namespace } = t;
  // The cluster's client is one whose writes the sandbox does not hear of.
  const changes = [
    [
      "the latest of",
      () => t.cluster.client.patch(ConfigMap, { namespace, name: "a" }, { merge: { data: { text: "x" } } }),
    ],
    ["a deletion", () => t.cluster.client.delete(ConfigMap, { namespace, name: "a" })],
  ];
  for (const [unseen, change] of changes) {
    const release = t.relay.holdEvents({ resource: "configmaps" });
    await change();
    await expect(t.settle({ timeoutMs: 0 })).rejects.toThrow(
      `ConfigMap in ${namespace} lags: it has not seen ${unseen}`,
    );
    release();
    await t.settle();
    expect((await t.client.get(ConfigMap, "a")).data).toEqual({ text: "one" });
  }
});

test("settle waits for the events of an object that came and went", async () => {
  const t = await start(noteController(publish));
  t.relay.holdEvents();
  await t.client.create(Note, note("one"));
  await t.client.delete(Note, "a");
  await expect(t.settle({ timeoutMs: 0 })).rejects.toThrow("it has not seen the last write");
});

test("settle outlasts a few failures, and names a key that goes on failing with its error", async () => {
  let failuresLeft = 3;
  let isBroken = true;
  const t = await start(
    noteController((object, ctx) => {
      if ((isBroken && object.spec.text === "bad") || failuresLeft-- > 0)
        throw new Error("the printer is on fire");
      return publish(object, ctx);
    }),
  );
  await t.client.create(Note, note("one"));
  await t.settle();
  expect(await t.client.get(ConfigMap, "a")).toBeDefined();
  await t.client.create(Note, note("bad", "b"));
  await expect(t.settle()).rejects.toThrow(
    /note: test-\w+\/b has failed \d+ time\(s\) in a row: the printer is on fire/,
  );

  isBroken = false;
  await t.settle();
  expect(await t.client.get(ConfigMap, "b")).toBeDefined();
});

test("settle gives a failing key one more try, however long its backoff has grown", async () => {
  let isBroken = true;
  const t = await start(
    noteController((object, ctx) => (isBroken ? Promise.reject(new Error("not yet")) : publish(object, ctx))),
  );
  await t.client.create(Note, note("one"));
  const [{ queue }] = t.manager.loops;
  const failAgain = () => {
    queue.fastForward(3_600_000);
    return queue.failures.get(`${t.namespace}/a`);
  };
  await expect.poll(failAgain, { interval: 1 }).toBeGreaterThan(20);
  await expect(t.settle()).rejects.toThrow("not yet");
  isBroken = false;
  await t.settle();
  expect(await t.client.get(ConfigMap, "a")).toBeDefined();
});

test("settle names a loop", async () => {
  let count = 0;
  const t = await start(
    noteController((_, ctx) =>
      ctx.client.patch(Note, "a", { merge: { metadata: { labels: { n: `${count++}` } } } }),
    ),
  );
  await t.client.create(Note, note("one"));
  await expect(t.settle()).rejects.toThrow(/Note.*a.*so this is a loop/);
});

test("settle names a run that hangs, and an informer that cannot sync", async () => {
  let isRunning = false;
  const t = await start(
    noteController((_, { signal }) => {
      isRunning = true;
      return new Promise((resolve) => signal.addEventListener("abort", resolve));
    }),
  );
  await t.client.create(Note, note("one"));
  t.manager.cache.informer(defineKind({ apiVersion: "absent.example.com/v1", kind: "Absent" }));
  await expect.poll(() => isRunning).toBe(true);
  const reasons = () => t.settle({ timeoutMs: 0 }).catch(({ message }) => message);
  await expect.poll(reasons).toMatch(/Absent has not synced \(The server does not serve.*\n.*\/a is running/);
});

test("settle rejects if the manager has stopped on a failure", async () => {
  const task = { name: "doomed", run: () => Promise.reject(new Error("no licence")) };
  await expect(start(task).then((t) => t.settle())).rejects.toThrow(/manager has stopped.*no licence/);
});

test("advance fires the timers that come due, and settle does not wait for them", async () => {
  let runs = 0;
  const t = await start(noteController((_, ctx) => ctx.requeueAfter(++runs * 3_600_000)));
  await t.client.create(Note, note("one"));
  await t.advance(1_800_000);
  expect(runs).toBe(1);
  await t.advance(1_800_000);
  expect(runs).toBe(2);
});

test("settle waits for a wake-up that delayMs puts off", async () => {
  const reconcile = async (_, ctx) => publish(note((await ctx.get(Secret, "a")) ? "found" : "missing"), ctx);
  const reads = [{ resource: Secret, delayMs: 500 }];
  const t = await start(defineController({ name: "note", for: Note, owns: [ConfigMap], reads, reconcile }));
  await t.client.create(Note, note("one"));
  await t.settle();
  await t.client.create(Secret, { metadata: { name: "a" } });
  await t.settle();
  expect((await t.client.get(ConfigMap, "a")).data).toEqual({ text: "found" });
});

test("restart makes the controllers anew", async () => {
  let lives = 0;
  const controllers = () => {
    const life = `${++lives}`;
    return [noteController((_, ctx) => publish(note(life), ctx))];
  };
  await using t = await startSandbox({ controllers });
  await t.client.create(Note, note("one"));
  await t.settle();
  await t.restart();
  expect((await t.client.get(ConfigMap, "a")).data).toEqual({ text: "2" });
});

test.runIf(hasControllerManager)(
  "Pods run on request, rollouts finish, and garbage is collected",
  async () => {
    const t = await start(webapp);
    const ready = async () => (await t.client.get(WebApp, "blog")).status.conditions[0].status;
    await t.load(new URL("../../examples/webapp/sample.yaml", import.meta.url));
    await t.settle();
    expect((await t.client.list(Pod, { namespace: t.namespace })).map(({ status }) => status.phase)).toEqual([
      "Pending",
    ]);
    expect(await ready()).toBe("False");
    await t.runPods();
    expect(await ready()).toBe("True");

    await t.client.patch(WebApp, "blog", { merge: { spec: { image: "blog:2", replicas: 3 } } });
    await t.settle();
    expect(await ready()).toBe("False");
    await t.runPods();
    expect(await ready()).toBe("True");

    await t.client.delete(WebApp, "blog");
    await t.settle();
    for (const kind of [Deployment, Service, Pod]) {
      expect(await t.client.list(kind, { namespace: t.namespace })).toEqual([]);
    }
  },
);

test("load installs CRDs first, opens Lists, and moves objects into the namespace", async () => {
  const t = await start();
  const Memo = defineResource({
    group: "sandbox.testing.example.com",
    version: "v1",
    kind: "Memo",
    plural: "memos",
    spec: z.object({}),
  });
  await t.load(`# A comment
---
{ apiVersion: ${Memo.apiVersion}, kind: Memo, metadata: { name: a, namespace: production }, spec: {} }
---
${JSON.stringify(Memo.crd())}
---
kind: List
items: [{ apiVersion: v1, kind: Secret, metadata: { generateName: s- } }]
---
`);
  expect(await t.client.get(Memo, "a")).toBeDefined();
  expect(await t.client.list(Secret, { namespace: t.namespace })).toHaveLength(1);
});

test("bad input is refused with its place, before anything is written", async () => {
  const t = await start();
  const good = "apiVersion: v1\nkind: Secret\nmetadata: { name: a }\n---\n";
  await expect(t.load(`${good}a: [\n`)).rejects.toThrow(/The YAML text:[56]/);
  await expect(t.load(`${good}a: b\n`)).rejects.toThrow("needs apiVersion, kind and metadata");
  expect(await t.client.get(Secret, "a")).toBeUndefined();
  await expect(t.settle({ timeout: 1 })).rejects.toThrow('unknown option "timeout"');
  await expect(t.advance("1h")).rejects.toThrow("ms must be");
  await expect(startSandbox({ controller: [] })).rejects.toThrow('unknown option "controller"');
  await expect(startSandbox({ manager: { config: {} } })).rejects.toThrow("sets manager.config itself");
  await expect(startSandbox({ manager: "all" })).rejects.toThrow("manager must be options");
  await expect(t.load("no-such.yaml")).rejects.toThrow("load: cannot read no-such.yaml");
  await t.stop();
  await expect(t.settle()).rejects.toThrow("This sandbox has stopped.");
});

test("crds takes YAML, so a third party's kind is there before its controller starts", async () => {
  const names = { group: "sandbox.testing.example.com", version: "v1", kind: "Foreign", plural: "foreigns" };
  const yaml = JSON.stringify(
    defineResource({ ...names, spec: z.object({ text: z.string() }) }).crd(),
    null,
    2,
  );
  const Foreign = defineKind({ apiVersion: `${names.group}/v1`, kind: names.kind });
  const controllers = [
    defineController({ name: "foreign", for: Foreign, owns: [ConfigMap], reconcile: publish }),
  ];
  await using t = await startSandbox({ controllers, crds: [yaml] });
  await t.client.create(Foreign, note("one"));
  await t.settle();
  expect(t.takeWrites()).toEqual(["apply ConfigMap a"]);
  await expect(startSandbox({ crds: ["apiVersion: v1\nkind: Secret\nmetadata: {}"] })).rejects.toThrow(
    "holds no CRD",
  );
});
