import { expect, test } from "vitest";
import { z } from "zod";
import { Migration } from "../../src/cli/migrate/migration.js";
import { movedOwnership, needsMoving } from "../../src/cli/migrate/ownership.js";
import { describePath, FieldSet, namedPath } from "../../src/controller/children/field-set.js";
import { thing } from "../resource/support.js";

const crdOf = (resource) => resource.crd({ conversionWebhook: {} });
const migrationOf = (resource, crd = crdOf(resource)) =>
  Migration.open({ client: { get: async () => crd } }, resource);
const pathOf = (path) => (Array.isArray(path) ? path : namedPath(...path.split(".")));
const entry = (manager, paths, more = {}) => ({
  manager,
  operation: "Apply",
  apiVersion: "example.com/v1alpha1",
  fieldsV1: new FieldSet(paths.map(pathOf)).toFieldsV1(),
  ...more,
});
const objectWith = (spec, managedFields, metadata = {}) => ({
  apiVersion: "example.com/v1",
  kind: "Thing",
  metadata: { name: "a", managedFields, ...metadata },
  spec,
});

async function ownersAfter(resource, object) {
  const entries = await movedOwnership(await migrationOf(resource), object);
  expect(new Set(entries.map(({ apiVersion }) => apiVersion))).toEqual(new Set(["example.com/v1"]));
  return entries.map(({ manager, fieldsV1 }) => [
    manager,
    ...FieldSet.fromFieldsV1(fieldsV1).paths().map(describePath).sort(),
  ]);
}

const any = z.looseObject({});
const converting = (fromStored, spec = any, oldSpec = any) =>
  thing(spec).withVersion({ version: "v1alpha1", spec: oldSpec, toStored: (same) => same, fromStored });

function gibibytes(text) {
  if (!/^\d+Gi$/.test(text)) throw new Error("Not a size");
  return parseInt(text);
}

test.for([
  ["renamed", { b: 1, c: 1 }, ({ b, c }) => ({ a: b, z: c }), ["spec.b"]],
  [
    "split",
    { host: "db", port: 1, z: 1 },
    ({ host, port, z }) => ({ a: `${host}:${port}`, z }),
    ["spec.host", "spec.port"],
  ],
  ["joined", { at: "db:1" }, ({ at }) => ({ z: at.split(":")[0], a: Number(at.split(":")[1]) }), ["spec.at"]],
  ["scaled", { mib: 2048 }, ({ mib }) => ({ a: Math.floor(mib / 1024) }), ["spec.mib"]],
  ["parsed strictly", { size: "2Gi" }, ({ size }) => ({ a: gibibytes(size) }), ["spec.size"]],
  ["checked strictly", { b: "on" }, ({ b }) => ({ a: z.literal("on").parse(b) }), ["spec.b"]],
  ["nested", { in: { list: [1], z: true } }, (spec) => ({ a: spec.in.list, z: spec.in.z }), ["spec.in.list"]],
  ["displaced by another", { a: 1, b: 2 }, ({ a, b }) => ({ a: b, z: a }), ["spec.b"]],
])("a field that was %s keeps its owner", async ([, spec, toOld, expected]) => {
  const resource = converting((object) => ({ spec: toOld(object.spec) }));
  const object = objectWith(spec, [entry("owner", ["spec.a"])]);
  expect(await ownersAfter(resource, object)).toEqual([["owner", ...expected]]);
});

test("enums, keyed lists, sets and annotations are followed, and other metadata is left as it is", async () => {
  const spec = z.object({
    mode: z.enum(["Slow", "Fast"]),
    ports: z
      .array(z.object({ name: z.string(), port: z.int() }))
      .meta({ "x-kubernetes-list-map-keys": ["name"] }),
    tags: z.array(z.string()).meta({ "x-kubernetes-list-type": "set" }),
  });
  const resource = converting(
    ({ spec, metadata }) => ({
      metadata: { annotations: {} },
      spec: {
        fast: spec.mode === "Fast",
        ports: Object.fromEntries(spec.ports.map(({ name, port }) => [name, port])),
        tags: spec.tags.join(),
        unit: metadata.annotations.unit,
      },
    }),
    spec,
  );
  const finalizer = [...pathOf("metadata.finalizers"), 'v:"a"'];
  const object = objectWith(
    {
      mode: "Slow",
      ports: [
        { name: "web", port: 80 },
        { name: "admin", port: 81 },
      ],
      tags: ["a"],
    },
    [
      entry("one", ["spec.fast", "spec.ports.web", finalizer]),
      entry("two", ["spec.tags", "spec.unit", "metadata.labels.app"]),
    ],
    { annotations: { unit: "MiB" }, labels: { app: "a" }, finalizers: ["a"] },
  );
  expect(await ownersAfter(resource, object)).toEqual([
    [
      "one",
      'metadata.finalizers["a"]',
      "spec.mode",
      "spec.ports[name=web]",
      "spec.ports[name=web].name",
      "spec.ports[name=web].port",
    ],
    ["two", "metadata.annotations.unit", "metadata.labels.app", "spec.tags", 'spec.tags["a"]'],
  ]);
});

test("one writer's updates in two versions become one entry", async () => {
  const update = { operation: "Update" };
  const object = objectWith({ a: 1, b: 1 }, [
    entry("edit", ["spec.a"], update),
    entry("edit", ["spec.b"], { ...update, apiVersion: "example.com/v1" }),
    entry("edit", ["spec.a"]),
  ]);
  expect(await ownersAfter(thing(any), object)).toEqual([
    ["edit", "spec.a", "spec.b"],
    ["edit", "spec.a"],
  ]);
});

test("the list is never left empty, and what stands in for it needs no second run", async () => {
  const migration = await migrationOf(thing(any));
  for (const manager of ["gone", "keelson-migrate"]) {
    const managedFields = await movedOwnership(migration, objectWith({}, [entry(manager, ["spec.dropped"])]));
    expect(managedFields).toMatchObject([{ manager, apiVersion: "example.com/v1" }]);
    expect(needsMoving(migration, objectWith({}, managedFields))).toBe(false);
  }
});

test("every other version is old, unless it is newer, served and not deprecated", async () => {
  const versions = { v1beta1: {}, v2: {}, v3: { deprecated: true }, v4: { served: false } };
  const migration = await migrationOf(
    Object.entries(versions).reduce(
      (resource, [version, more]) => resource.withVersion({ version, spec: any, ...more }),
      thing(any),
    ),
  );
  const old = ["v1beta1", "v1", "v2", "v3", "v4", "v5"].filter((version) =>
    migration.isOld(`example.com/${version}`),
  );
  expect([old, migration.isOld("other.example.com/v1beta1")]).toEqual([["v1beta1", "v3", "v4", "v5"], false]);
});

test("a CRD of another release is refused", async () => {
  const resource = converting((same) => same);
  const open = (crd) => migrationOf(resource, crd);
  await expect(open(thing(any, { version: "v1alpha1" }).crd())).rejects.toThrow(
    "stored as v1alpha1 in the cluster, and as v1",
  );
  await expect(open(thing(any).withVersion({ version: "v1alpha1", spec: any }).crd())).rejects.toThrow(
    "no conversion webhook",
  );
  await expect(migrationOf(thing(any), crdOf(resource))).rejects.toThrow(
    "v1alpha1 in the cluster, which the module cannot convert",
  );
});
