import { defineController } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { defineValidator } from "keelson/webhook";
import { expect, test } from "vitest";
import { z } from "zod";
import { thing } from "./support.js";

const Stored = thing(z.object({ host: z.string(), port: z.int() }), { status: z.object({ ready: z.int() }) });
const alpha = {
  version: "v1alpha1",
  spec: z.object({ address: z.string() }),
  status: z.object({ up: z.int() }),
  deprecated: "Use v1.",
  toStored({ spec, status }) {
    const [host, port] = spec.address.split(":");
    return { spec: { host, port: Number(port) }, status: status && { ready: status.up } };
  },
  fromStored: ({ spec, status }) => ({
    spec: { address: `${spec.host}:${spec.port}` },
    status: status && { up: status.ready },
  }),
};
const beta = {
  version: "v1beta1",
  spec: z.object({ host: z.string() }),
  toStored: ({ spec }) => ({ spec: { ...spec, port: 80 } }),
  fromStored: async ({ spec, metadata }) => ({
    metadata: { ...metadata, name: "ignored", annotations: { port: String(spec.port) } },
    spec: { host: spec.host },
  }),
};
const Thing = Stored.withVersion(alpha).withVersion(beta);
const conversionWebhook = { service: { namespace: "ops", name: "things", path: "/convert" } };

const old = Object.freeze({
  apiVersion: "example.com/v1alpha1",
  kind: "Thing",
  metadata: { name: "a", uid: "1", labels: { app: "a" } },
  spec: { address: "db:5432" },
  status: { up: 2, observedGeneration: 3, conditions: [{ type: "Ready" }] },
});

test("each version is a kind with the same CRD, in which only the first is stored", () => {
  const { spec } = Thing.crd({ conversionWebhook });
  expect(spec.versions).toMatchObject([
    { name: "v1", served: true, storage: true },
    { name: "v1alpha1", served: true, storage: false, deprecated: true, deprecationWarning: "Use v1." },
    { name: "v1beta1", served: true, storage: false },
  ]);
  expect(spec.conversion).toEqual({
    strategy: "Webhook",
    webhook: { conversionReviewVersions: ["v1"], clientConfig: conversionWebhook },
  });
  expect(Thing.versions.v1alpha1.apiVersion).toBe("example.com/v1alpha1");
  expect(Thing.versions.v1alpha1.crd({ conversionWebhook }).spec).toEqual(spec);
  expect(Thing.versions.v1alpha1.schema.problems(old)).toEqual([]);
  expect(Stored.crd().spec.versions).toHaveLength(1);
});

test("a CRD that would lose data without its webhook is refused", () => {
  expect(() => Thing.crd()).toThrow("conversionWebhook");
});

test("versions without functions need no webhook", () => {
  const Same = Stored.withVersion({ version: "v2", spec: z.object({}) });
  expect(Same.convert).toBeUndefined();
  expect(Same.crd({ conversionWebhook }).spec).not.toHaveProperty("conversion");
});

test("a conversion keeps metadata, conditions and observedGeneration, there and back", async () => {
  const stored = await Thing.convert(old, "example.com/v1");
  expect(stored).toEqual({
    ...old,
    apiVersion: "example.com/v1",
    spec: { host: "db", port: 5432 },
    status: { ready: 2, observedGeneration: 3, conditions: [{ type: "Ready" }] },
  });
  expect(await Thing.convert(stored, old.apiVersion)).toEqual(old);
});

test("two other versions convert by way of the stored one, and may change only labels and annotations", async () => {
  expect(await Thing.convert(old, "example.com/v1beta1")).toEqual({
    apiVersion: "example.com/v1beta1",
    kind: "Thing",
    metadata: { ...old.metadata, annotations: { port: "5432" } },
    spec: { host: "db" },
  });
});

test("mistakes in versions and conversions are named", async () => {
  expect(() => Stored.withVersion({ ...alpha, version: "v1" })).toThrow("a version v1 already");
  expect(() => Stored.withVersion({ ...alpha, fromStored: undefined })).toThrow(
    "fromStored must be a function",
  );
  expect(() => Stored.withVersion({ ...alpha, spec: z.object({ a: z.date() }) })).toThrow(
    "Thing.withVersion v1alpha1: spec.a",
  );
  await expect(Thing.convert(old, "example.com/v9")).rejects.toThrow('"example.com/v9"');
  const Forgetful = Stored.withVersion({ ...alpha, toStored: ({ spec }) => spec });
  await expect(Forgetful.convert(old, "example.com/v1")).rejects.toThrow(
    "toStored of example.com/v1alpha1 must return",
  );
});

test("a version that is not served stays in the CRD and is still converted, but nothing can be declared for it", async () => {
  const Retiring = Stored.withVersion({ ...alpha, served: false });
  expect(Retiring.crd({ conversionWebhook }).spec.versions).toMatchObject([
    { name: "v1", served: true },
    { name: "v1alpha1", served: false },
  ]);
  expect((await Retiring.convert(old, "example.com/v1")).spec).toEqual({ host: "db", port: 5432 });

  const { v1alpha1 } = Retiring.versions;
  const refusal = "example.com/v1alpha1 Thing has served: false";
  for (const entries of [{ for: v1alpha1 }, { for: ConfigMap, owns: [{ resource: v1alpha1 }] }])
    expect(() => defineController({ name: "a", reconcile() {}, ...entries })).toThrow(refusal);
  expect(() => defineValidator({ name: "a.example.com", for: v1alpha1, validate() {} })).toThrow(refusal);
});

test("the stored version must be served", () => {
  expect(() => thing(z.object({}), { served: false })).toThrow(
    "v1 is the stored version, so it must be served",
  );
  expect(() => Stored.withVersion({ ...alpha, served: "false" })).toThrow("served must be true or false");
});

test("labels and annotations go on the CRD of every version, as they were given", () => {
  const marks = { labels: { team: "db" }, annotations: { "Example.com/note": "Any text: {{ at all }}" } };
  const Marked = thing(z.object({}), marks).withVersion({ version: "v2", spec: z.object({}) });
  const expected = { name: "things.example.com", ...structuredClone(marks) };
  marks.labels.team = "changed";
  expect(Marked.versions.v2.crd().metadata).toEqual(expected);
  expect(Stored.crd().metadata).toStrictEqual({ name: "things.example.com" });
});

test.for([
  [{ labels: ["a"] }, "labels must be a plain object"],
  [{ annotations: new Map() }, "annotations must be a plain object"],
  [{ labels: { "a b": "c" } }, 'labels has "a b". Write a key like'],
  [{ labels: { team: "two words" } }, "Put other text in annotations"],
  [{ annotations: { keep: true } }, 'annotations has "keep", whose value must be a string'],
])("%j is refused for a CRD", ([marks, message]) => {
  expect(() => thing(z.object({}), marks)).toThrow(message);
});
