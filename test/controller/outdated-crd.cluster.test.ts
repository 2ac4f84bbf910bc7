import { defineResource } from "keelson";
import { beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { useCluster } from "../support/cluster.js";
import { ManualClock } from "../support/manual-clock.js";
import { stage } from "../support/stage.js";

const cluster = useCluster();
const group = "outdated.controller.test";
const define = (kind, spec, more) =>
  defineResource({
    group,
    version: "v1",
    kind,
    plural: `${kind.toLowerCase()}s`,
    spec: z.object(spec),
    ...more,
  });

const port = z.object({ port: z.int() });
const Installed = define("Store", { size: z.int(), ports: z.array(port) });
const Store = define("Store", {
  size: z.int().refine((size) => size !== 13),
  ports: z.array(port.extend({ protocol: z.string().default("TCP") })),
  retain: z.boolean().default(true),
});
const defaults = { size: 1, ports: [{ port: 80, protocol: "TCP" }], retain: true };

/** Installed as it is, with the sorts of field and default that a published schema might show differently. */
const currentSpec = {
  limit: z.int().nullable().default(null),
  off: z.boolean().default(false),
  empty: z.record(z.string(), z.object({ text: z.string().default("") })).default({}),
  either: z.union([z.int(), z.string()]).default(0),
  loose: z.looseObject({ named: z.array(z.unknown()).nullable() }).optional(),
  union: z.union([z.strictObject({ a: z.int() }), z.strictObject({ b: z.int() })]).optional(),
  inner: z.looseObject({}).meta({ "x-kubernetes-embedded-resource": true }).optional(),
};
const withStatus = { status: z.object({}), startsInProgress: true };
const Current = define("Current", currentSpec, withStatus);
const Versioned = define("Versioned", {}).withVersion({
  version: "v2",
  spec: z.object({ added: z.int().default(2) }),
});

beforeAll(() => cluster.serve(Installed, Current, Versioned));

const store = (s, name, size = 1, metadata = {}) =>
  s.create(Installed, { metadata: { name, ...metadata }, spec: { size, ports: [{ port: 80 }] } });
const warnings = (s) =>
  s.log
    .text("warn")
    .split("\n")
    .filter((line) => line.includes("older than"));

test("defaults that the installed CRD lacks reach all of the user's code, with one warning", async () => {
  const s = await stage(cluster);
  const seen = {};
  const see = (where, { spec }) => Boolean((seen[where] = spec));
  await store(s, "a");
  await s.start([
    {
      for: { resource: Store, filter: ({ object }) => see("filter", object) },
      watches: [
        {
          resource: Store,
          map: (object) => void see("map", object),
          indexes: { any: (object) => String(see("index", object)) },
        },
      ],
      finalizer: {
        name: "example.com/data",
        when: (object) => see("when", object) && object.spec.retain,
        cleanup: (object) => void see("cleanup", object),
      },
      async reconcile(object, ctx) {
        see("reconcile", object);
        see("get", await ctx.get(Store, "a"));
        see("list", (await ctx.list(Store))[0]);
        see("patch", await ctx.patch(Store, "a", { merge: { metadata: { labels: { seen: "yes" } } } }));
      },
    },
    {
      name: "second",
      for: { resource: Store, transform: (object) => object },
      reconcile: (object) => void see("transformed", object),
    },
  ]);
  await s.settle();
  const informer = s.manager.cache.informer(Store);
  await informer.synced;
  expect(informer.get(s.ref("a")).spec).toEqual({ size: 1, ports: [{ port: 80 }] });
  await s.delete(Store, "a");
  await expect.poll(() => s.get(Store, "a")).toBeUndefined();

  const places = [
    "filter",
    "map",
    "index",
    "when",
    "cleanup",
    "reconcile",
    "get",
    "list",
    "patch",
    "transformed",
  ];
  expect(seen).toEqual(Object.fromEntries(places.map((place) => [place, defaults])));
  expect(warnings(s)).toEqual([
    expect.stringMatching(/stores\.outdated.*spec\.ports\[\*]\.protocol, spec\.retain.*helm upgrade/),
  ]);
});

test("cleanup gets the defaults of an object that breaks its schema", async () => {
  const s = await stage(cluster);
  const cleaned = [];
  await store(s, "a", 13, { finalizers: ["example.com/data"] });
  await s.delete(Store, "a");
  await s.start({
    for: Store,
    finalizer: { name: "example.com/data", cleanup: ({ spec }) => void cleaned.push(spec) },
  });
  await expect.poll(() => cleaned).toEqual([{ ...defaults, size: 13 }]);
});

test.each([
  ["update", (ctx, object, spec) => ctx.update(Store, { ...object, spec })],
  ["patch", (ctx, object, spec) => ctx.patch(Store, "a", { merge: { spec } })],
])("an object with filled-in defaults can be written back by %s, once", async (verb, write) => {
  const s = await stage(cluster);
  const results = [];
  await store(s, "a");
  await s.start({
    for: Store,
    async reconcile(object, ctx) {
      results.push((await write(ctx, object, { ...object.spec, size: 2 })).spec);
    },
  });
  await expect.poll(() => results.length).toBeGreaterThan(0);
  await s.settle();
  await s.poke("a", Store);
  await s.settle();
  expect(results).toEqual(s.runs.map(() => ({ ...defaults, size: 2 })));
  expect(s.writes()).toEqual([`${verb} stores/a`]);
});

test("a default of null, and one of a version that is not stored, is filled in without a warning", async () => {
  const s = await stage(cluster);
  const seen = {};
  await s.create(Current, { metadata: { name: "a" }, spec: {} });
  await s.create(Versioned, { metadata: { name: "a" }, spec: {} });
  await s.start([
    {
      for: Current,
      async reconcile({ spec }, ctx) {
        seen.limit = spec.limit;
        await ctx.patch(Current, "a", { merge: { spec } });
      },
    },
    { name: "second", for: Versioned.versions.v2, reconcile: ({ spec }) => void (seen.added = spec.added) },
  ]);
  await s.settle();
  expect(seen).toEqual({ limit: null, added: 2 });
  expect(s.writes()).not.toContain("patch currents/a");
  expect(warnings(s)).toEqual([]);
});

test("a run can put a field back to its default of null after it has set the field", async () => {
  const s = await stage(cluster);
  await s.create(Current, { metadata: { name: "a" }, spec: {} });
  const limits = [];
  await s.start({
    for: Current,
    async reconcile(_, ctx) {
      for (const limit of limits.length === 0 ? [5, null] : [])
        limits.push((await ctx.patch(Current, "a", { merge: { spec: { limit } } })).spec.limit);
    },
  });
  await s.settle();
  expect(limits).toEqual([5, null]);
});

const openApi = `/openapi/v3/apis/${group}/v1`;

/** Starts a controller on a manual clock. `look` lets it take its next look at the OpenAPI document. */
async function inspecting(kind) {
  const s = await stage(cluster);
  const published = async () => (await cluster.client.request(openApi)).text();
  await expect.poll(published, { timeout: 30_000 }).toContain('"kind":"Current"');
  const clock = new ManualClock();
  await s.start({ for: kind }, { clock });
  const looks = () => s.relay.requests({ when: ({ path, status }) => path === openApi && !!status }).length;
  const look = async () => {
    const before = looks();
    await expect.poll(() => clock.advance(5000).then(looks)).toBeGreaterThan(before);
  };
  return { s, clock, look };
}

const Newer = define(
  "Current",
  { ...currentSpec, note: z.string().optional() },
  { ...withStatus, status: z.object({ url: z.string() }) },
);

test("fields that no object shows are named after two looks at the published schema", async () => {
  const { s, look } = await inspecting(Newer);
  await look();
  expect(warnings(s)).toEqual([]);
  await look();
  await expect.poll(() => warnings(s)).toEqual([expect.stringContaining("for spec.note, status.url. ")]);
});

test("the published schema of a current CRD lacks nothing", async () => {
  await inspecting(Current);
  const { components } = await (await cluster.client.request(openApi)).json();
  expect(Current.schema.fieldsLackedBy(components.schemas["test.controller.outdated.v1.Current"])).toEqual(
    [],
  );
});

test("a document that cannot be read troubles nobody, and a stop leaves no timer", async () => {
  const { s, clock, look } = await inspecting(Newer);
  s.relay.fail({ when: ({ path }) => path === openApi }, 403);
  await look();
  await expect.poll(() => s.log.text("debug")).toContain("Cannot check the installed CRD");
  expect(s.log.text("warn") + s.log.text("error")).toBe("");

  await s.start({ for: Newer }, { clock });
  await s.stop();
  expect(clock.pendingTimers).toBe(0);
});
