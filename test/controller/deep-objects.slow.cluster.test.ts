import { Cache, defineKind, defineResource, generationChanged } from "keelson";
import { Secret } from "keelson/kinds";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { useCluster } from "../support/cluster.js";
import { child, namesOf, stage } from "../support/stage.js";

const cluster = useCluster();
const group = "deep.controller.test";
const Event = defineKind({ apiVersion: "events.k8s.io/v1", kind: "Event" });
const Blob = defineResource({
  group,
  version: "v1",
  kind: "Blob",
  plural: "blobs",
  spec: z.object({ value: z.string().default("1"), config: z.json().optional() }),
  status: z.object({ value: z.string().optional(), extra: z.unknown().optional() }),
});
beforeAll(() => cluster.serve(Blob));

const nested = (levels, leaf = 1) => `${'{"a":'.repeat(levels)}${leaf}${"}".repeat(levels)}`;
const inLists = (levels) => `{"a":${"[".repeat(levels - 1)}${"]".repeat(levels - 1)}}`;
const tooDeep = /Blob \S+\/bad is nested more than 1024 levels deep, under "\w+\.\w+\.a"\. Flatten/;

async function withBlobs(...names) {
  const s = await stage(cluster);
  for (const name of names) await s.create(Blob, { metadata: { name }, spec: {} });
  return Object.assign(s, {
    /** The client would refuse to encode such a value, so it is sent as text. */
    async put(name, text, part = "spec") {
      const path = `/apis/${group}/v1/namespaces/${s.namespace}/blobs/${name}`;
      const field = part === "spec" ? "config" : "extra";
      const response = await s.client.request(part === "spec" ? path : `${path}/status`, {
        method: "PATCH",
        headers: { "content-type": "application/merge-patch+json" },
        body: `{"${part}":{"${field}":${text}}}`,
      });
      expect(response.status).toBe(200);
    },
    status: async (name) => (await s.get(Blob, name)).status,
    stalled: async (name) => (await s.status(name))?.conditions?.find(({ type }) => type === "Stalled"),
    notes: async () => (await s.client.list(Event, { namespace: s.namespace })).map(({ note }) => note),
  });
}

const reportsValue = { for: Blob, reconcile: (blob, ctx) => ctx.setStatus({ value: blob.spec.value }) };

test.for([
  ["is there at the start", true, nested(3500)],
  ["comes by an edit", false, nested(3500)],
  ["is made of lists", false, inLists(9500)],
])("a value past the limit that %s stalls only its object, until it goes", async ([, isEarly, text]) => {
  const s = await withBlobs("bad", "good");
  if (isEarly) await s.put("bad", text);
  await s.start(reportsValue);
  if (!isEarly) await s.settle().then(() => s.put("bad", text));
  await s.edit(Blob, "good", { spec: { value: "2" } });
  await s.edit(Blob, "bad", { spec: { value: "2" } });
  await s.settle();
  expect((await s.status("good")).value).toBe("2");
  expect(await s.stalled("bad")).toMatchObject({ message: expect.stringMatching(tooDeep) });
  await expect.poll(s.notes).toContainEqual(expect.stringMatching(tooDeep));
  expect(s.log.text("warn").split("\n")).toEqual([expect.stringMatching(tooDeep)]);

  await s.put("bad", "null");
  await s.settle();
  expect(await s.stalled("bad")).toBeUndefined();
  expect((await s.status("bad")).value).toBe("2");
});

test("an object at the limit is served whole", async () => {
  const s = await withBlobs("a");
  const seen = [];
  await s.start({ for: Blob, reconcile: ({ spec }) => void seen.push(JSON.stringify(spec.config)) });
  for (const text of [nested(1022), nested(1022, 2)]) {
    await s.put("a", text);
    await s.settle();
    expect(seen.at(-1)).toBe(text);
  }
  expect(s.log.text("warn", "error")).toBe("");
});

test("a deep status stalls the object, and mending it is noticed through a filter", async () => {
  const s = await withBlobs("bad");
  await s.put("bad", nested(3500), "status");
  await s.start({ ...reportsValue, for: { resource: Blob, filter: generationChanged } });
  await s.settle();
  expect((await s.stalled("bad")).message).toMatch(tooDeep);
  await s.put("bad", "null", "status");
  await s.settle();
  expect(await s.stalled("bad")).toBeUndefined();
});

test("such an object keeps its children and its finalizer, and is cleaned up when it is deleted", async () => {
  const s = await withBlobs("bad");
  const cleaned = [];
  await s.start({
    for: Blob,
    finalizer: { name: `${group}/cleanup`, cleanup: ({ spec }) => void cleaned.push(spec.value) },
    async reconcile({ spec }, ctx) {
      if (!spec.config) await ctx.apply(Secret, child("kept"));
      await ctx.prune();
    },
  });
  await s.settle();
  await s.put("bad", nested(3500));
  await s.settle();
  expect([await s.secrets(), cleaned]).toEqual([["kept"], []]);
  await s.delete(Blob, "bad");
  await expect.poll(() => s.get(Blob, "bad")).toBeUndefined();
  expect(cleaned).toEqual(["1"]);
});

test("a get of it throws, and a list has it, so that nothing is pruned for its absence", async () => {
  const s = await withBlobs("bad", "good");
  await s.parent("reader");
  let got;
  await s.start({
    owns: [Secret],
    reads: [Blob],
    async reconcile(_, ctx) {
      got = await ctx.get(Blob, "bad").catch((error) => error);
      for (const { metadata, spec } of await ctx.list(Blob))
        await ctx.apply(Secret, child(metadata.name, spec.value));
      await ctx.prune();
    },
  });
  await s.settle();
  await s.put("bad", nested(3500));
  await s.settle();
  expect(got).toMatchObject({ name: "TerminalError", message: expect.stringMatching(tooDeep) });
  expect(await s.secrets()).toEqual(["bad", "good"]);
  expect(s.log.text("error")).toBe("");
});

test.for([
  ["whole", Blob],
  ["metadata", { resource: Blob, metadataOnly: true }],
])("a child that is cached as %s is repaired if the field is ours, and else named", async ([, entry]) => {
  const s = await withBlobs();
  await s.parent("owner");
  let spec = { config: 1 };
  await s.start({
    owns: [entry],
    reconcile: (_, ctx) => ctx.apply(Blob, { metadata: { name: "bad" }, spec }),
  });
  await s.settle();
  await s.put("bad", inLists(3500));
  await s.settle();
  expect((await s.get(Blob, "bad")).spec.config).toBe(1);
  expect(s.log.text("error")).toBe("");

  spec = { value: "2" };
  await s.put("bad", nested(3500), "status");
  await expect.poll(() => s.log.text("error")).toMatch(tooDeep);
  expect(s.log.text()).not.toContain("call stack");
  expect((await s.get(Blob, "bad")).spec.value).toBe("2");
});

test("a transform that drops the value lets the object be served", async () => {
  const s = await withBlobs("bad");
  await s.put("bad", nested(3500));
  const transform = (blob) => ({ ...blob, spec: { value: blob.spec.value } });
  await s.start({ ...reportsValue, for: { resource: Blob, transform } });
  await s.settle();
  await s.edit(Blob, "bad", { spec: { value: "2" } });
  await s.settle();
  expect((await s.status("bad")).value).toBe("2");
  expect(s.log.text("warn", "error")).toBe("");
});

test("a handler chain is told of its deletion, and of nothing before", async () => {
  const s = await withBlobs("bad", "good");
  await s.put("bad", nested(3500));
  const manager = s.newManager();
  const calls = [];
  manager.handlers.add(Blob, "note", (key, blob) => void calls.push([key.split("/")[1], !!blob]));
  await manager.start();
  await expect.poll(s.notes).toEqual([expect.stringMatching(tooDeep)]);
  await s.delete(Blob, "bad");
  await expect.poll(() => calls).toContainEqual(["bad", false]);
  expect(calls).toEqual([
    ["good", true],
    ["bad", false],
  ]);
});

test("a bare informer has it down to the limit, and the client can mend it", async () => {
  const s = await withBlobs("bad", "good");
  await s.put("bad", nested(3500));
  const cache = new Cache(s.ownClient());
  onTestFinished(() => cache.close());
  const informer = cache.informer(Blob, { namespace: s.namespace, managedFields: true });
  await informer.synced;
  expect(namesOf(informer.list()).sort()).toEqual(["bad", "good"]);
  expect(informer.get(s.ref("bad")).spec.value).toBe("1");
  expect(() => JSON.stringify(informer.get(s.ref("bad")))).toThrow("/bad is nested more than");

  await s.client.modify(Blob, s.ref("bad"), () => undefined);
  await s.client.modify(Blob, s.ref("bad"), ({ metadata, spec }) => {
    delete spec.config;
    delete metadata.managedFields;
  });
  await expect.poll(() => informer.get(s.ref("bad")).spec.config).toBeUndefined();
  expect(JSON.stringify(informer.list())).toContain("managedFields");
});
