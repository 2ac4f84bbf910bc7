import { defineKind, defineResource, NotFoundError, TerminalError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { z } from "zod";
import { installCrds } from "../../src/testing/control-plane/install-crds.js";
import { useCluster } from "../support/cluster.js";
import { child, namesOf, stage, valueOf } from "../support/stage.js";

const cluster = useCluster();

const Event = defineKind({ apiVersion: "events.k8s.io/v1", kind: "Event" });
const { data } = child("x", "changed");

/** Calls `work` once, in a run, and gives what it returned or threw. */
async function inRun(s, work) {
  let outcome;
  await s.parent("a");
  await s.start({ reconcile: (_parent, ctx) => (outcome ??= work(ctx).catch((error) => error)) });
  await s.settle();
  return outcome;
}

test.for([
  ["update", (ctx, secret) => ctx.update(Secret, { metadata: { name: secret.metadata.name }, data })],
  ["patch", (ctx, secret) => ctx.patch(Secret, secret.metadata, { merge: { data } })],
])("%s of an object that has just vanished reruns quietly, on the truth", async ([verb, write]) => {
  const s = await stage(cluster);
  const found = [];
  await Promise.all([s.parent("a"), s.secret("x")]);
  s.relay.beforeRequest({ verb, resource: "secrets", times: 1 }, () => {
    s.relay.holdEvents({ resource: "secrets" });
    return s.delete(Secret, "x");
  });
  await s.start({
    async reconcile(_parent, ctx) {
      const secrets = await ctx.list(Secret);
      found.push(namesOf(secrets));
      for (const secret of secrets) await write(ctx, secret);
    },
  });
  await expect.poll(() => found).toEqual([["x"], []]);
  expect(s.log.text("error", "warn")).toBe("");
});

test("a patch of an object that the run never found is a NotFoundError, and is logged", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({ reconcile: (_parent, ctx) => ctx.patch(Secret, "x", { merge: { data } }) });
  const firstError = () => s.log.lines.find(({ level }) => level === "error");
  await expect.poll(firstError).toMatchObject({ failures: 1, err: expect.any(NotFoundError) });
});

test.for([
  ["a result", () => ({ requeueAfter: 1000 }), "To run again, call ctx.requeueAfter(ms)"],
  ["a delay as text", (_, ctx) => ctx.requeueAfter("30s"), "number of milliseconds, but is of type string"],
  ["a change to the object", (parent) => (parent.data = {}), "change a copy from draft(object)"],
  [
    "an unknown field",
    (_, ctx) => ctx.patch(ConfigMap, "a", { merge: { dat: {} } }),
    '/a: strict decoding error: unknown field "dat"',
  ],
])("the log gives the remedy for a newcomer's mistake: %s", async ([, reconcile, remedy]) => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({ reconcile });
  const said = () => s.log.lines.map((line) => `${JSON.stringify(line)} ${line.err?.message}`).join("\n");
  await expect.poll(said).toContain(remedy);
});

const calls = Object.entries({
  get: [Secret, "x"],
  list: [Secret],
  owned: [Secret],
  apply: [Secret, child("y")],
  create: [Secret, child("y")],
  update: [Secret, child("x")],
  patch: [Secret, "x", { merge: { data } }],
  delete: [Secret, "x"],
  prune: [],
});

test.for([
  ["refuses an unknown option", { dryRun: true }, 'unknown option "dryRun"'],
  ["takes a signal", { signal: AbortSignal.abort(new Error("Never mind")) }, "Never mind"],
])("every call that waits %s", async ([, options, message]) => {
  const s = await stage(cluster);
  await s.secret("x");
  const outcomes = await inRun(s, (ctx) =>
    Promise.all(calls.map(([name, parts]) => ctx[name](...parts, options).catch(String))),
  );
  expect(outcomes).toEqual(calls.map(() => expect.stringContaining(message)));
  expect(s.writes()).toEqual([]);
});

test("a call's own signal ends a write that is under way", async () => {
  const s = await stage(cluster);
  const abort = new AbortController();
  s.relay.holdReplies({ verb: "apply" });
  s.relay.beforeRequest({ verb: "apply" }, () => abort.abort(new Error("Never mind")));
  const outcome = await inRun(s, (ctx) => ctx.apply(Secret, child("x"), { signal: abort.signal }));
  expect(String(outcome)).toContain("Never mind");
});

test("a child that is left from an earlier owner of the same name is called that, and replaced once gone", async () => {
  const s = await stage(cluster);
  const { metadata } = await s.parent("a");
  await s.start({ reconcile: (_parent, ctx) => ctx.apply(Secret, child("x")) });
  await s.settle();
  await s.edit(Secret, "x", { metadata: { finalizers: ["example.com/slow"] } });
  await s.delete(ConfigMap, "a");
  const namesake = await s.parent("a");
  await expect.poll(() => s.log.text("error")).toContain(`earlier one of that name (UID ${metadata.uid})`);
  await s.delete(Secret, "x");
  await s.edit(Secret, "x", { metadata: { finalizers: null } });
  const ownerUid = async () => (await s.get(Secret, "x"))?.metadata.ownerReferences[0].uid;
  await expect.poll(ownerUid).toBe(namesake.metadata.uid);
});

test.for([
  ["got", async (ctx) => valueOf(await ctx.get(Secret, "x"))],
  ["listed", async (ctx) => valueOf((await ctx.list(Secret))[0])],
])("an error that quotes a Secret that the run %s is masked in the log and the Event", async ([, read]) => {
  const s = await stage(cluster);
  await Promise.all([s.parent("a"), s.secret("x", "correct horse")]);
  await s.start({
    reads: [Secret],
    async reconcile(_parent, ctx) {
      const password = await read(ctx);
      throw new TerminalError(`Cannot log in with ${password}`, {
        cause: new Error(`Bad: ${btoa(password)}`),
      });
    },
  });
  const notes = async () => (await s.client.list(Event, { namespace: s.namespace })).map(({ note }) => note);
  await expect.poll(notes).toEqual(["Cannot log in with [redacted]"]);
  const { err } = s.log.lines.find(({ level }) => level === "error");
  expect([err.name, err.message, err.cause.message]).toEqual([
    "TerminalError",
    "Cannot log in with [redacted]",
    "Bad: [redacted]",
  ]);
  expect(err.stack + err.cause.stack).not.toMatch(new RegExp(`correct horse|${btoa("correct horse")}`));
});

test("objects that a lax CRD let in are each reported, whatever code they break, and the rest are served", async () => {
  const Site = defineResource({
    group: "failures.controller.test",
    version: "v1",
    kind: "Site",
    plural: "sites",
    spec: z.object({ url: z.string().refine((url) => new URL(url).protocol === "https:") }),
    status: z.object({ peers: z.int().optional() }),
  });
  const crd = Site.crd();
  const anything = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  crd.spec.versions[0].schema = { openAPIV3Schema: anything };
  await installCrds(cluster.client, [crd]);

  const s = await stage(cluster);
  const good = Array.from({ length: 10 }, (_, at) => [`good-${at}`, { url: "https://example.com" }]);
  const bad = Object.entries({ mistyped: { url: 5 }, empty: undefined, unparsable: { url: "nowhere" } });
  await Promise.all([...bad, ...good].map(([name, spec]) => s.create(Site, { metadata: { name }, spec })));
  await s.start({
    for: { resource: Site, indexes: { url: (site) => site.spec.url.toLowerCase() } },
    reconcile: async (_site, ctx) => ctx.setStatus({ peers: (await ctx.list(Site)).length }),
  });
  const peers = async () =>
    (await s.client.list(Site, { namespace: s.namespace })).flatMap(({ status }) => status?.peers ?? []);
  await expect.poll(peers).toEqual(good.map(() => 10));
  await s.settle();
  expect(new Set(s.ran())).toEqual(new Set(good.map(([name]) => name)));
  for (const [name] of bad) expect(s.log.text("error")).toContain(`/${name} does not fit its schema`);

  await s.edit(Site, "mistyped", { spec: { url: "https://example.org" } });
  await expect.poll(peers).toEqual(Array(11).fill(11));
});
