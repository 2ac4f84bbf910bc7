// A pipeline trusts a plan's exit code. These are the cases in which it could be taken for an all-clear, or for an alarm.
import { join } from "node:path";
import { HorizontalPodAutoscaler, Pod, Secret, ServiceAccount } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createNamespace } from "../../src/testing/sandbox/site.js";
import { useBuild } from "../cli/built.js";
import { temporaryFolder } from "../cli/support.js";
import { build, kinds, noted, Shop } from "./shop.js";
import { edited, site } from "./support.js";

useBuild();
let cluster;
beforeAll(async () => {
  cluster = await startCluster({ crds: [Shop], controllerManager: false });
});
afterAll(() => cluster?.stop());

const gate = "--fail-on=restart,delete,breaking";
const versioned = (v) =>
  `await ctx.apply(Deployment, deployment(name, {}, [{ name: "V", value: "${v}" }])); ctx.setStatus({ note: "1" });`;
async function converged(source, ...names) {
  const here = await site(cluster, kinds);
  for (const name of names) await here.create(Shop, name, { spec: {} });
  await here.run(source, noted("1", ...names));
  return here;
}

test("a new API version, whose objects are served under the old one, is no all-clear", async () => {
  const { planText } = await converged(build(versioned(1)), "a");
  const next = edited(
    build(versioned(2)),
    ['version: "v1"', 'version: "v2"'],
    [
      "});\n  const deployment",
      '}).withVersion({ version: "v1", spec: z.object({ size: z.int().default(1) }), status: z.object({ note: z.string().optional() }) });\n  const deployment',
    ],
  );
  expect((await planText(next, gate)).code).toBe(1);
});

test("a restart that follows from a child's resourceVersion is found", async () => {
  const source = (v) =>
    build(`
    const map = await ctx.apply(ConfigMap, { metadata: { name }, data: { v: "${v}" } });
    await ctx.apply(Deployment, deployment(name, {}, [{ name: "CONFIG", value: map.metadata.resourceVersion }]));
    ctx.setStatus({ note: "${v}" });`);
  const { planText, run } = await converged(source(1), "a");
  const { code } = await planText(source(2), gate);
  expect((await run(source(2), noted("2", "a"))).writes).toContain("update Deployment/a");
  expect(code).toBe(3);
});

test("a prune of an optional kind whose list is slow is found", async () => {
  const source = (body) =>
    edited(build(`${body} await ctx.prune(); ctx.setStatus({ note: "1" });`), [
      "owns: [ConfigMap,",
      "owns: [{ resource: ConfigMap, optional: true },",
    ]);
  const { planText, relay } = await converged(
    source("await ctx.apply(ConfigMap, { metadata: { name } });"),
    "a",
  );
  const lift = relay.delayRequests({ resource: "configmaps", verb: ["list", "watch"] }, 4500);
  const slow = await planText(source(""), gate);
  lift();
  relay.fail(
    { resource: "configmaps" },
    {
      code: 403,
      reason: "Forbidden",
      message: 'configmaps is forbidden: User "me" cannot list resource "configmaps"',
    },
  );
  const forbidden = await planText(source(""), gate);
  expect([slow.code, forbidden.code]).toEqual([3, 1]);
});

test("a dry run that the server could not judge makes the plan incomplete", async () => {
  const { planText, relay } = await converged(build(versioned(1)), "a");
  const codes = [];
  for (const status of [
    500,
    401,
    { code: 400, reason: "BadRequest", message: 'admission webhook "x.test" does not support dry run' },
  ]) {
    const lift = relay.fail({ resource: "deployments", verb: "write" }, status);
    codes.push((await planText(build(versioned(2)), "--fail-on=restart,delete")).code);
    lift();
  }
  expect(codes).toEqual([1, 1, 1]);
});

test("a denied write that the run catches or wraps makes the plan incomplete", async () => {
  const { planText, relay } = await converged(build(versioned(1)), "a");
  relay.fail(
    { resource: "deployments", verb: "write" },
    {
      code: 403,
      reason: "Forbidden",
      message: 'deployments.apps "a" is forbidden: User "me" cannot patch resource "deployments"',
    },
  );
  const caught = await planText(
    build(
      `try { ${versioned(2)} } catch (error) { ctx.setCondition("Ready", false, "ApplyFailed", error.message); }`,
    ),
    gate,
  );
  const wrapped = await planText(
    build(`try { ${versioned(2)} } catch (cause) { throw new Error("Could not deploy", { cause }); }`),
    "--fail-on=restart,delete",
  );
  expect([caught.code, wrapped.code]).toEqual([1, 1]);
});

test("a plan that ran nothing does not say No changes", async () => {
  const { planText } = await converged(build(versioned(1)), "a");
  const results = [
    await planText(edited(build(versioned(2)), ["plannable: true,", ""]), gate),
    await planText(build(versioned(2)), gate, "-n", "no-such-namespace"),
    await planText(build(`await ctx.client.exec({ namespace, name }, ["true"]); ${versioned(2)}`), gate),
    await planText(build(versioned(2), "shouldStart: () => false,"), gate),
  ];
  expect(results.map(({ stdout }) => stdout.startsWith("No changes."))).toEqual([false, false, false, false]);
  expect(results.map(({ code }) => code)).toEqual([1, 1, 0, 1]);
});

test("a previewed rotation does not show the live Secret's old value", async () => {
  const { planText, create, run } = await site(cluster, kinds);
  await create(Secret, "given", { stringData: { password: "live-hunter2" } });
  await create(Shop, "a", { spec: {} });
  const source = build(`const password = atob((await ctx.get(Secret, "given")).data.password);
    await ctx.apply(ConfigMap, { metadata: { name }, data: { url: "db://" + password + "@host" } }); ctx.setStatus({ note: "1" });`);
  await run(source, noted("1", "a"));
  const folder = await temporaryFolder({
    "new.yaml":
      "{ apiVersion: v1, kind: Secret, metadata: { name: given }, stringData: { password: next-hunter2 } }",
    "bad.yaml":
      "apiVersion: v1\nkind: Secret\nmetadata: { name: given }\nstringData:\n  password: bad-hunter2: x\n",
    "bad2.yaml": "apiVersion: v1\nkind: Secret\nmetadata: { name: given }\ndata:\n  password: bad-hunter2!\n",
  });
  const results = [];
  for (const file of ["new", "bad", "bad2"])
    results.push(await planText(source, "-f", join(folder, `${file}.yaml`)));
  expect(results.map(({ stdout, stderr }) => (stdout + stderr).includes("hunter2"))).toEqual([
    false,
    false,
    false,
  ]);
});

test("a file in another API version is refused, and one in an unwatched namespace runs nothing", async () => {
  const { planText, create, run } = await site(cluster, kinds);
  const there = await createNamespace(cluster.client);
  const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "x" };
  await create(HorizontalPodAutoscaler, "h", { spec: { scaleTargetRef, maxReplicas: 2 } });
  await create(Shop, "a", { spec: {} });
  const source = build(
    `const { spec } = await ctx.get(HorizontalPodAutoscaler, "h");
    await ctx.apply(Deployment, deployment(name, {}, [{ name: "MAX", value: String(spec.maxReplicas) }])); ctx.setStatus({ note: "1" });`,
    "reads: [HorizontalPodAutoscaler],",
  );
  await run(source, noted("1", "a"));
  const hpa = (v) =>
    JSON.stringify({
      apiVersion: `autoscaling/${v}`,
      kind: "HorizontalPodAutoscaler",
      metadata: { name: "h" },
      spec: { scaleTargetRef, maxReplicas: 9 },
    });
  const folder = await temporaryFolder({
    v1: hpa("v1"),
    v2: hpa("v2"),
    away: JSON.stringify({
      apiVersion: "plan.test/v1",
      kind: "Shop",
      metadata: { name: "n", namespace: there },
      spec: {},
    }),
  });
  const codes = [];
  for (const file of ["v2", "v1", "away"])
    codes.push((await planText(source, gate, "-f", join(folder, file))).code);
  expect(codes).toEqual([3, 1, 0]);
});

test("a finalizer that the unchanged build manages by hand is not abandoned", async () => {
  const source = build(
    `await ctx.modify(Shop, name, ({ metadata }) => void (metadata.finalizers = metadata.deletionTimestamp ? [] : ["plan.test/in-use"]));
    ctx.setStatus({ note: "1" });`,
    "reconcileTerminating: true,",
  );
  const { planText } = await converged(source, "a");
  expect((await planText(source, gate)).code).toBe(0);
});

test("a replaced workload that a finalizer holds still counts as a restart", async () => {
  const source = (label) =>
    build(`const body = deployment(name); body.metadata.finalizers = ["other.test/hold"];
    body.spec.selector.matchLabels.v = body.spec.template.metadata.labels.v = "${label}";
    await ctx.apply(Deployment, body, { replace: true }); ctx.setStatus({ note: "1" });`);
  const { planText } = await converged(source("one"), "a");
  expect((await planText(source("two"), "--fail-on=restart")).code).toBe(3);
});

test("a new failure that differs from the old one in a number or a name is news", async () => {
  const { planText, create, run } = await site(cluster, kinds);
  await create(Shop, "a", { spec: {} });
  const source = (text) => build(`throw new TerminalError("${text}");`);
  await run(source("Secret s3-creds is missing"), (objects) => objects.get("Shop/a").status);
  expect((await planText(source("Secret tls-v2 is missing"), gate)).code).toBe(3);
});

test("a setup that writes is refused, and a shouldStart may ask for its rights", async () => {
  const { planText, namespace } = await converged(build(versioned(1)), "a");
  const results = [
    await planText(
      build(
        versioned(2),
        "",
        `export const setup = ({ client }) => client.apply(ConfigMap, { metadata: { namespace: "${namespace}", name: "x" } }, { fieldManager: "x" });`,
      ),
      gate,
    ),
    await planText(
      build(
        versioned(2),
        `shouldStart: async ({ client }) => (await client.create({ apiVersion: "authorization.k8s.io/v1", kind: "SelfSubjectAccessReview" }, { metadata: {}, spec: { resourceAttributes: { verb: "list", resource: "pods" } } })).status.allowed,`,
      ),
      gate,
    ),
  ];
  expect(results.map(({ code }) => code)).toEqual([1, 3]);
});

test("a Secret's ordinary words do not garble a diff", async () => {
  const { planText, create, run } = await site(cluster, kinds);
  await create(Secret, "given", { stringData: { mode: "after", kind: "template", tls: "true" } });
  await create(Shop, "a", { spec: {} });
  const source = (v) => build(`await ctx.get(Secret, "given"); ${versioned(v)}`);
  await run(source("one"), noted("1", "a"));
  expect((await planText(source("two"), gate)).stdout).toContain('"one" -> "two"');
});

test("evictions, deletes of all sorts and derived clients change nothing", async () => {
  const { planText, create } = await site(cluster, [...kinds, Pod]);
  const there = await createNamespace(cluster.client);
  await create(ServiceAccount, "default");
  await create(Shop, "a", { spec: {} });
  for (const name of ["p", "q", "r"])
    await create(Pod, name, { spec: { containers: [{ name: "a", image: "a" }] } });
  const { stdout } = await planText(
    build(`const { client } = ctx;
    await client.create(Pod, { apiVersion: "policy/v1", kind: "Eviction", metadata: { namespace, name: "p" }, deleteOptions: { gracePeriodSeconds: 0 } }, { subresource: "eviction" });
    await client.derive({}).delete(Pod, { namespace, name: "q" }, { propagationPolicy: "Foreground", dryRun: false });
    await client.patch(Pod, { namespace, name: "r" }, { strategic: { spec: { containers: [{ name: "a", image: "b" }] } } }, { dryRun: false });
    await client.delete(Namespace, "${there}");`),
    gate,
  );
  expect(stdout).toContain("2 Pods are deleted");
  expect(
    (await cluster.client.get({ apiVersion: "v1", kind: "Namespace" }, there)).metadata.deletionTimestamp,
  ).toBeUndefined();
});

test("a deleted owner's cleanup, remote child and external are reported and not touched", async () => {
  const { planText, namespace, create, flags, run } = await site(cluster, kinds);
  const there = await createNamespace(cluster.client);
  flags.push("--watch", `${namespace},${there}`);
  await create(Shop, "a", { spec: {} });
  const source = (remove) =>
    build(
      `await ctx.external(bucket); await ctx.apply(ConfigMap, { metadata: { name, namespace: "${there}" } }); ctx.setStatus({ note: "1" });`,
      'externals: [bucket], finalizer: { name: "plan.test/x", cleanup() {} },',
      `const bucket = defineExternal({ name: "bucket", create: () => "id", delete: ${remove}, find: () => "id" });`,
    );
  await run(source("() => {}"), noted("1", "a"));
  await cluster.client.delete(Shop, { namespace, name: "a" });
  const { stdout, code } = await planText(source("() => process.exit(9)"), gate);
  expect(code).toBe(3);
  expect(stdout).toContain("1 ConfigMap is");
  expect(stdout).toContain('the external "bucket" is deleted');
});
