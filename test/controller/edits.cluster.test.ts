// Objects that a controller changes but does not own.
import { defineController, defineKind, NotFoundError } from "keelson";
import { ConfigMap, Secret, Service } from "keelson/kinds";
import { beforeAll, expect, test } from "vitest";
import { grantsFor } from "../../src/manager/grants.js";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";

const cluster = useCluster();

// As in the Gateway API, `parents` is an atomic list that several controllers write, and its items have defaults.
const Route = defineKind({
  apiVersion: "edits.test/v1",
  kind: "Route",
  plural: "routes",
  scope: "Namespaced",
});
const text = { type: "string" };
const parent = {
  type: "object",
  properties: { by: text, says: text, kind: { ...text, default: "Gateway" } },
};
const status = { type: "object", properties: { note: text, parents: { type: "array", items: parent } } };
beforeAll(() =>
  cluster.serve({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: "routes.edits.test" },
    spec: {
      group: "edits.test",
      scope: "Namespaced",
      names: { kind: "Route", plural: "routes" },
      versions: [
        {
          name: "v1",
          served: true,
          storage: true,
          subresources: { status: {} },
          schema: { openAPIV3Schema: { type: "object", properties: { status } } },
        },
      ],
    },
  }),
);

const onStatus = { subresource: "status" };
const setEntry = (by, says) => (route) => {
  const parents = ((route.status ??= {}).parents ??= []);
  const at = parents.findIndex((each) => each.by === by);
  parents[at < 0 ? parents.length : at] = { by, says };
};
const entries = async (s) =>
  (await s.get(Route, "r")).status?.parents?.map(({ by, says }) => `${by}:${says}`);
const rival = (s, says) => s.client.modify(Route, s.ref("r"), setEntry("rival", says), onStatus);

async function withRoute() {
  const s = await stage(cluster);
  await Promise.all([s.create(Route, { metadata: { name: "r" } }), s.put("a", { says: "one" })]);
  return s;
}

test.for([
  ["whole", {}],
  ["metadataOnly", { metadataOnly: true }],
])("a patch of a %s object leaves no marks, is sent once, and is put back", async ([, options]) => {
  const s = await withRoute();
  const merge = { metadata: { annotations: { mine: "1" } } };
  await s.start({
    edits: [{ resource: Route, ...options }],
    reconcile: (_, ctx) => ctx.patch(Route, "r", { merge }),
  });
  await s.settle();
  expect([s.ran(), s.writes()]).toEqual([["a"], ["patch routes/r"]]);
  await s.reset();
  await s.poke("r", Route);
  await s.settle();
  expect([s.ran(), s.writes()]).toEqual([["a"], []]);

  await s.edit(Route, "r", { metadata: { annotations: { mine: null } } });
  await s.settle();
  const { annotations, labels, ownerReferences } = (await s.get(Route, "r")).metadata;
  expect([annotations, labels, ownerReferences]).toEqual([{ mine: "1", poke: "1" }, undefined, undefined]);
});

test("a status that the object itself dropped is still sent to the subresource, once", async () => {
  const s = await withRoute();
  const patch = { merge: { status: { note: "x" } } };
  await s.start({
    edits: [Route],
    async reconcile({ data }, ctx) {
      await ctx.patch(Route, "r", patch, data.says === "one" ? {} : onStatus);
    },
  });
  await s.reset();
  await s.put("a", { says: "two" });
  await s.settle();
  await s.poke("a");
  await s.settle();
  expect([s.ran(), s.writes()]).toEqual([["a", "a"], ["patch routes/r/status"]]);
});

test.for([
  ["whole", {}],
  ["trimmed", { transform: (route) => ({ ...route, status: { parents: [] } }) }],
])("modify keeps an entry that is written just before its own, with a %s cache", async ([, options]) => {
  const s = await withRoute();
  s.relay.beforeRequest({ verb: "patch", times: 1 }, () => rival(s, "first"));
  await s.start({
    edits: [{ resource: Route, ...options }],
    reconcile: ({ data }, ctx) => ctx.modify(Route, "r", setEntry("us", data.says), onStatus),
  });
  await s.reset();
  expect(await entries(s)).toEqual(["rival:first", "us:one"]);

  // The server's default in our entry is no reason to write it again.
  await rival(s, "second");
  await s.settle();
  expect([s.ran(), s.writes()]).toEqual([["a"], []]);

  await s.reset();
  await s.put("a", { says: "two" });
  await s.settle();
  expect([s.ran(), s.writes()]).toEqual([["a"], ["patch routes/r/status"]]);
  expect(s.relay.requests({ verb: ["get", "list"], resource: "routes" })).toHaveLength(
    options.transform ? 1 : 0,
  );
  expect(await entries(s)).toEqual(["rival:second", "us:two"]);
  expect(s.log.text("warn", "error")).toBe("");
});

test("a version that only modify saw wakes the run, though a new list merges it with the run's own", async () => {
  const s = await withRoute();
  const listed = [];
  await s.start({
    edits: [Route],
    async reconcile({ data }, ctx) {
      listed.push((await ctx.list(Route))[0].metadata.labels);
      await ctx.modify(Route, "r", setEntry("us", data.says), onStatus);
    },
  });
  await s.reset();
  await s.relay.forceRelist({ resource: "routes" }, async () => {
    await s.edit(Route, "r", { metadata: { labels: { new: "1" } } });
    await s.put("a", { says: "two" });
    await expect.poll(() => entries(s)).toEqual(["us:two"]);
    await s.idle();
  });
  await s.settle();
  expect(listed).toEqual([undefined, undefined, { new: "1" }]);
});

test("many keys each keep their entry in one list", async () => {
  const s = await withRoute();
  await Promise.all(["b", "c", "d", "e"].map((name) => s.parent(name)));
  await s.start({
    edits: [Route],
    reconcile: ({ metadata }, ctx) => ctx.modify(Route, "r", setEntry(metadata.name, "x"), onStatus),
  });
  await s.settle();
  expect((await entries(s)).sort()).toEqual(["a:x", "b:x", "c:x", "d:x", "e:x"]);
});

test("a controller for the foreign kind has its entry beside its status, and takes it out in cleanup", async () => {
  const s = await withRoute();
  await rival(s, "first");
  await s.edit(Route, "r", { metadata: { finalizers: ["edits.test/other"] } });
  await s.start({
    for: Route,
    async reconcile(_, ctx) {
      ctx.setStatus({ note: "mine" });
      await ctx.modify(Route, "r", setEntry("us", "one"), onStatus);
    },
    finalizer: {
      name: "edits.test/entry",
      cleanup: (_, ctx) =>
        ctx.modify(
          Route,
          "r",
          ({ status }) => (status.parents = status.parents.filter(({ by }) => by !== "us")),
          onStatus,
        ),
    },
  });
  await s.settle();
  expect([await entries(s), (await s.get(Route, "r")).status.note]).toEqual([
    ["rival:first", "us:one"],
    "mine",
  ]);
  expect([s.ran(), s.relay.writes().filter(({ status }) => status >= 400)]).toEqual([["r"], []]);

  await s.delete(Route, "r");
  await s.settle();
  expect(await entries(s)).toEqual(["rival:first"]);
  expect((await s.get(Route, "r")).metadata.finalizers).toEqual(["edits.test/other"]);
});

test("what cannot be done to such an object is refused by name, and nothing is sent", async () => {
  const s = await withRoute();
  await s.secret("x");
  const body = { metadata: { name: "r" } };
  let errors;
  await s.start({
    reads: [Service],
    edits: [Route, { resource: Secret, metadataOnly: true }],
    async reconcile(_, ctx) {
      const calls = [
        ctx.apply(Route, body),
        ctx.create(Route, body),
        ctx.ensure(Route, "r", () => ({})),
        ctx.update(Route, body),
        ctx.delete(Route, "r"),
        ctx.owned(Route),
        ctx.patch(Service, "r", { merge: {} }),
        ctx.patch(Route, "r", { merge: {} }, { subresource: "scale" }),
        ctx.modify(Route, "r", setEntry("us", "one")),
        ctx.modify(Route, "r", (route) => (route.metadata.labels = { a: "b" }), onStatus),
        ctx.modify(Route, "r", (route) => ({ ...route, spec: {} })),
        ctx.modify(Route, "r", (route) => (route.metadata.name = "s")),
        ctx.modify(Secret, "x", (secret) => (secret.data = {})),
        ctx.modify(Route, "absent", () => undefined),
      ];
      errors = await Promise.all(calls.map((call) => call.catch((error) => error)));
    },
  });
  await s.settle();
  expect(errors.pop()).toBeInstanceOf(NotFoundError);
  expect(errors.map(String)).toEqual(
    [
      ...Array(6).fill('in "edits", so those objects are not its own'),
      'add it to "edits"',
      'the only subresource is "status"',
      'pass { subresource: "status" }',
      "cannot change the metadata",
      "in place",
      "must stay as they are",
      "caches only its metadata",
    ].map((part) => expect.stringContaining(part)),
  );
  expect(s.writes()).toEqual([]);

  await s.reset();
  await s.create(Route, { metadata: { name: "absent" } });
  await s.settle();
  expect(s.ran()).toEqual(["a"]);
});

test("a Secret's old and new values are masked in what a change throws", async () => {
  const s = await withRoute();
  await s.secret("x", "the-old-password");
  await s.start({
    edits: [Secret],
    reconcile: (_, ctx) =>
      ctx.modify(Secret, "x", (secret) => {
        secret.data = child("x", "the-new-password").data;
        throw new Error("From the-old-password to the-new-password");
      }),
  });
  await expect.poll(() => s.log.text("error")).toContain("From ");
  expect(s.log.text()).not.toContain("password");
});

test("the derived rights have no create, update or delete", () => {
  const { definition } = defineController({ name: "a", for: ConfigMap, edits: [Route], reconcile() {} });
  const account = { namespace: "n", name: "a" };
  const grants = grantsFor({
    account,
    options: {},
    definitions: [definition],
    watches: [],
    handled: [],
    permissions: [],
  });
  expect(
    grants.filter(({ group }) => group === "edits.test").map(({ resource, verbs }) => `${resource} ${verbs}`),
  ).toEqual(["routes list,watch", "routes get,patch", "routes/status patch"]);
});
