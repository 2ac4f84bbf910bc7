import {
  ConfigMap,
  Secret,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";

const cluster = useCluster();

const applyListed = (parent, ctx) =>
  Promise.all(Object.keys(parent.data ?? {}).map((name) => ctx.apply(Secret, child(name))));
const drop = (s, name) => s.edit(ConfigMap, "a", { data: { [name]: null } });

async function reconcile(parent, ctx) {
  await applyListed(parent, ctx);
  await ctx.prune();
}

async function withChildren(controllers) {
  const s = await stage(cluster);
  await s.parent("a", { x: "", y: "" });
  await s.start(controllers);
  await s.reset();
  return s;
}

test("prune deletes what is no longer applied, spares a skipped apply, and wakes nobody", async () => {
  const s = await withChildren({ reconcile });
  await drop(s, "y");
  await s.settle();
  expect([s.writes(), s.ran()]).toEqual([["delete secrets/y"], ["a"]]);
});

test("a run that returns early prunes nothing", async () => {
  const s = await withChildren({
    reconcile: (parent, ctx) => parent.data.y === "" && reconcile(parent, ctx),
  });
  await drop(s, "y");
  await s.settle();
  expect(await s.secrets()).toEqual(["x", "y"]);
});

test("a kept child is spared", async () => {
  const s = await withChildren({
    reconcile(parent, ctx) {
      ctx.keep(Secret, "y");
      return reconcile(parent, ctx);
    },
  });
  await drop(s, "y");
  await s.settle();
  expect(await s.secrets()).toEqual(["x", "y"]);
});

test("created children, a sibling controller's and another owner's are spared, whatever labels they copied", async () => {
  const s = await withChildren([
    {
      async reconcile(parent, ctx) {
        const [{ metadata }] = await applyListed(parent, ctx);
        if (parent.metadata.name === "a" && !(await ctx.get(Secret, "created")))
          await ctx.create(Secret, child("created", "", { labels: metadata.labels }));
        await ctx.prune();
      },
    },
    { name: "sibling", reconcile: ({ data }, ctx) => data.x === "" && ctx.apply(Secret, child("siblings")) },
  ]);
  await s.parent("b", { others: "" });
  await s.settle();
  await drop(s, "y");
  await s.settle();
  expect(s.writes()).toEqual(["apply secrets/others", "delete secrets/y"]);
});

test("prune throws after a write that failed, even if that was caught", async () => {
  let outcome;
  const s = await withChildren({
    async reconcile(parent, ctx) {
      if (parent.data.y === "") return reconcile(parent, ctx);
      await ctx.apply(Secret, child("Not_A_Name")).catch(() => undefined);
      outcome = await ctx.prune().catch(String);
    },
  });
  await drop(s, "y");
  await s.settle();
  expect(outcome).toContain("a write of this run failed");
  expect(await s.secrets()).toEqual(["x", "y"]);
});

test.for([
  ["before", (parent, ctx) => [applyListed(parent, ctx), ctx.prune()]],
  ["after", (parent, ctx) => [ctx.prune(), applyListed(parent, ctx)]],
])("prune throws while a write that began just %s it is pending", async ([, both]) => {
  let outcome;
  const s = await withChildren({
    async reconcile(parent, ctx) {
      if (parent.data.y === "") return reconcile(parent, ctx);
      outcome = await Promise.all(both(parent, ctx)).catch(String);
    },
  });
  await drop(s, "y");
  await s.settle();
  expect(outcome).toContain("a write of this run is pending");
  expect(s.writes()).toEqual([]);
});

test.for([
  ["replaced", (s) => s.delete(Secret, "y").then(() => s.secret("y"))],
  ["released", (s) => s.edit(Secret, "y", { metadata: { ownerReferences: null } })],
])("a child that was %s just before its delete survives", async ([, change]) => {
  const s = await withChildren({ reconcile });
  s.relay.beforeRequest({ verb: "delete", times: 1 }, () => change(s));
  await drop(s, "y");
  await s.settle();
  expect(await s.secrets()).toEqual(["x", "y"]);
});

test("keep refuses a whole object, which would shield nothing", async () => {
  let outcome;
  const s = await withChildren({
    async reconcile(parent, ctx) {
      if (parent.data.y === "") return reconcile(parent, ctx);
      const secrets = await ctx.owned(Secret);
      const keepAll = async () => {
        for (const secret of secrets) ctx.keep(Secret, secret);
        await ctx.prune();
      };
      outcome = await keepAll().catch(String);
    },
  });
  await drop(s, "y");
  await s.settle();
  expect(outcome).toContain("Name the Secret with a string");
  expect(await s.secrets()).toEqual(["x", "y"]);
});

test("a delete that an admission policy refuses is retried until the policy is lifted", async () => {
  const s = await withChildren({ reconcile });
  const name = `keep-x.${s.namespace}`;
  await s.client.create(ValidatingAdmissionPolicy, {
    metadata: { name },
    spec: {
      matchConstraints: {
        namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": s.namespace } },
        resourceRules: [
          { apiGroups: [""], apiVersions: ["v1"], operations: ["DELETE"], resources: ["secrets"] },
        ],
      },
      validations: [{ expression: 'oldObject.metadata.name != "x"', message: "x must stay" }],
    },
  });
  await s.client.create(ValidatingAdmissionPolicyBinding, {
    metadata: { name },
    spec: { policyName: name, validationActions: ["Deny"] },
  });
  await expect
    .poll(() => s.delete(Secret, "x", { dryRun: true }).catch(String))
    .toEqual(expect.stringContaining("x must stay"));

  await s.edit(ConfigMap, "a", { data: null });
  await expect.poll(() => s.relay.writes({ name: "x" }).length).toBeGreaterThan(2);
  expect(await s.secrets()).toEqual(["x"]);
  expect(s.log.text("error")).toContain("x must stay");

  await s.client.delete(ValidatingAdmissionPolicyBinding, name);
  await s.client.delete(ValidatingAdmissionPolicy, name);
  await expect.poll(s.secrets).toEqual([]);
});
