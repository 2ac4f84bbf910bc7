import { defineKind, draft } from "keelson";
import { ConfigMap, Deployment, Secret } from "keelson/kinds";
import { beforeAll, expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { applying, deployment, envOf, inContainer, podOf, useBackup } from "./others-fields.js";

const cluster = useCluster();
const Backup = useBackup(cluster, "kept");

const metadata = { name: "x" };
const keys = async (s) => Object.keys((await s.live()).data ?? {});

test("a password from create outlasts an apply of the Secret's other keys", async () => {
  const s = await applying(cluster, Secret);
  await s.want(async (ctx) => {
    if (!(await ctx.get(Secret, "x")))
      await ctx.create(Secret, { metadata, stringData: { user: "app", password: "generated" } });
    await ctx.apply(Secret, { metadata, stringData: { user: "app", host: "db" } });
  });
  expect(await keys(s)).toEqual(["host", "password", "user"]);
  await s.want({ metadata, stringData: { host: "db" } });
  expect(await keys(s)).toEqual(["host", "password"]);
});

test.for([Secret, ConfigMap])("adopting a $kind keeps the keys that the body never had", async (kind) => {
  const s = await applying(cluster, kind);
  // The stage reconciles every ConfigMap, and a child must not apply itself.
  const applyOnce = (data) => (ctx) =>
    s.runs.at(-1).name === "a" ? ctx.apply(kind, { metadata, data }, { adopt: true }) : undefined;
  await s.make({ data: { user: "YQ==", password: "Yg==" } }, "kubectl-create");
  await s.want(applyOnce({ user: "YQ==", host: "Yw==" }));
  expect(await keys(s)).toEqual(["host", "password", "user"]);
});

test("a body that shares only a map with the maker replaces nothing", async () => {
  const s = await applying(cluster, Backup);
  const spec = { disk: { path: "/" }, note: "theirs", limits: { cpu: "1" } };
  await s.make({ spec }, "kubectl-create");
  await s.want({ metadata, spec: { extra: "ours" } }, { adopt: true });
  expect((await s.live()).spec).toEqual({ ...spec, extra: "ours", replicas: 1 });
});

test("an apply of one field leaves the rest of what create wrote", async () => {
  const s = await applying(cluster, Deployment);
  await s.want(async (ctx) => {
    if (!(await ctx.get(Deployment, "x")))
      await ctx.create(Deployment, deployment({ container: { env: envOf("A") } }));
    await ctx.apply(Deployment, { metadata, ...inContainer({ image: "app:2" }) });
  });
  expect(podOf(await s.live())).toMatchObject({
    serviceAccountName: "none",
    containers: [{ image: "app:2", env: envOf("A") }],
  });
});

test("adoption keeps the annotation that stops Helm from deleting the object", async () => {
  const s = await applying(cluster, Secret);
  const policy = { "helm.sh/resource-policy": "keep" };
  await s.make({ metadata: { annotations: { ...policy, old: "1" } }, stringData: { a: "1" } }, "helm");
  await s.want({ metadata, stringData: { a: "1" } }, { adopt: true });
  expect((await s.live()).metadata.annotations).toEqual(policy);
});

test("another party's data is not removed to make room", async () => {
  const s = await applying(cluster, Secret);
  await s.want({ metadata, stringData: { ours: "1" } });
  await s.change({ stringData: { theirs: "t".repeat(400_000) } });
  await s.want({ metadata, stringData: { ours: "o".repeat(700_000) } });
  expect([await keys(s), s.error]).toEqual([["ours", "theirs"], expect.stringContaining("Too long")]);
});

const group = "kept.controller.test";
const Note = defineKind({ apiVersion: `${group}/v1`, kind: "Note", plural: "notes", scope: "Namespaced" });
const properties = { phase: { type: "string" }, tries: { type: "integer", default: 0 } };
const openAPIV3Schema = { type: "object", properties: { status: { type: "object", properties } } };
beforeAll(() =>
  cluster.serve({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `notes.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: "Note", plural: "notes" },
      versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  }),
);

test("an update of the status is sent to a kind that has no status subresource", async () => {
  const s = await applying(cluster, Note);
  await s.want({ metadata });
  for (const phase of ["First", "Second"]) {
    await s.want(async (ctx) => ctx.update(Note, { ...draft(await ctx.get(Note, "x")), status: { phase } }));
    expect((await s.live()).status).toEqual({ phase, tries: 0 });
  }
  expect(await s.isQuiet()).toBe(true);
});
