import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { defineResource } from "keelson";
import {
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  Role,
  RoleBinding,
  Secret,
  Service,
  ServiceAccount,
} from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { createNamespace } from "../../src/testing/sandbox/site.js";
import { keelson, project, useBuild } from "../cli/built.js";
import { objectsIn, temporaryFolder } from "../cli/support.js";
import { build, kinds, noted, Shop } from "./shop.js";
import { edited, site, summariesOf, writesOf } from "./support.js";

useBuild();

// No controller manager runs, so whatever changes is the operator's doing.
let cluster;
beforeAll(async () => {
  cluster = await startCluster({ crds: [Shop], controllerManager: false });
});
afterAll(() => cluster?.stop());

const diffOf = ({ findings }, kind) => findings.find(({ objects }) => objects[0]?.kind === kind).sample.diff;

test("later reads and writes of a run see its dry runs, those of ctx.client too", async () => {
  const { plan, run, create } = await site(cluster, kinds);
  await create(Shop, "a", { spec: {} });
  await create(ConfigMap, "old", { data: { a: "1" } });
  await create(ConfigMap, "doomed", { metadata: { labels: { doomed: "yes" } } });
  await create(Deployment, "theirs", {
    spec: {
      selector: { matchLabels: { a: "b" } },
      template: { metadata: { labels: { a: "b" } }, spec: { containers: [{ name: "a", image: "a" }] } },
    },
  });
  const source = build(
    `if (shop.status?.note) return;
    const { client } = ctx;
    const at = (name) => ({ namespace, name });
    await ctx.apply(ConfigMap, { metadata: { name }, data: { a: "1", gone: "1" } });
    await ctx.apply(ConfigMap, { metadata: { name }, data: { a: "2" } });
    await ctx.patch(ConfigMap, name, { json: [{ op: "add", path: "/data/b", value: "3" }] });
    await client.patch(ConfigMap, at("old"), { merge: { data: { b: "2", c: "3" } } });
    await client.modify(ConfigMap, at("old"), ({ data }) => void delete data.c);
    await client.create(ConfigMap, { metadata: at("brief") });
    await client.delete(ConfigMap, at("brief"));
    await client.deleteAll(ConfigMap, { namespace, labels: "doomed" });
    await client.patch(Deployment, at("theirs"), { merge: { spec: { replicas: 4 } } }, { subresource: "scale" });
    ctx.event("Normal", "Planned");
    const names = (objects) => objects.map(({ metadata }) => metadata.name).sort();
    ctx.setStatus({ note: JSON.stringify([
      (await ctx.get(ConfigMap, name)).data, (await client.get(ConfigMap, at("old"))).data, await ctx.get(ConfigMap, "doomed"),
      names(await ctx.list(ConfigMap)), names(await client.list(ConfigMap, { namespace })), names(await ctx.owned(ConfigMap)),
      shop.metadata.finalizers,
    ]) });`,
    'finalizer: { name: "plan.test/x", cleanup() {} },',
  );
  const note = JSON.stringify([
    { a: "2", b: "3" },
    { a: "1", b: "2" },
    null,
    ["a", "old"],
    ["a", "old"],
    ["a"],
    ["plan.test/x"],
  ]);
  const planned = await plan(source);
  expect(diffOf(planned, "Shop")).toEqual([
    { path: "metadata.finalizers", after: ["plan.test/x"] },
    { path: "status.note", after: note },
    { path: "status.observedGeneration", after: 1 },
  ]);
  expect(diffOf(planned, "Deployment")).toEqual([{ path: "spec.replicas", before: 1, after: 4 }]);
  expect((await run(source, noted(note, "a"))).writes).toEqual(writesOf(planned));
});

test("a field that is handed over is planned to stay, and an adopted object to lose its maker's fields", async () => {
  const { plan, run, create } = await site(cluster, kinds);
  await create(Shop, "a", { spec: {} });
  await create(Service, "a", { spec: { ports: [{ name: "web", port: 80 }], sessionAffinity: "ClientIP" } });
  await run(
    build('await ctx.apply(Deployment, deployment(name, { replicas: 5 })); ctx.setStatus({ note: "1" });'),
    noted("1", "a"),
  );
  const next = build(`
    await ctx.apply(Deployment, deployment(name, { replicas: 1 }), { handOver: ["spec.replicas"] });
    await ctx.apply(Service, { metadata: { name }, spec: { ports: [{ name: "web", port: 80 }] } }, { adopt: true });
    ctx.setStatus({ note: "2" });`);
  const planned = await plan(next);
  expect(diffOf(planned, "Service")).toContainEqual({
    path: "spec.sessionAffinity",
    before: "ClientIP",
    after: "None",
  });
  const { writes, after } = await run(next, noted("2", "a"));
  expect(writes).toEqual(["update Service/a", "update Shop/a"]);
  expect(writesOf(planned)).toEqual(writes);
  expect(after.get("Service/a").spec.sessionAffinity).toBe("None");
});

test("nothing but opted-in controllers runs, and what has no dry run is refused and named", async () => {
  const { plan, create, namespace } = await site(cluster, kinds);
  for (const name of ["exec", "raw", "proxy", "own"]) await create(Shop, name, { spec: {} });
  const source = build(
    `if (name === "exec") await ctx.client.exec({ namespace, name }, ["true"]).catch(() => {});
    if (name === "raw") await ctx.client.request("/api/v1/namespaces/${namespace}/configmaps", { method: "POST", body: { metadata: { name } } });
    if (name === "proxy") await ctx.client.create(Service, { metadata: { namespace, name } }, { subresource: "proxy" });
    if (name === "own") await outside.create(ConfigMap, { metadata: { namespace, name } });`,
    'sources: [() => process.exit(9)], serviceAccount: { name: "new", create: true },',
    `let outside;
    export const managerOptions = { leaderElection: { name: "shop" }, metrics: { port: 0 } };
    export const other = defineController({ name: "other", for: Shop, reconcile: () => process.exit(9) });
    export const task = { name: "sweep", run: () => process.exit(9) };
    export function setup(manager) {
      outside = manager.client;
      manager.engine.start(defineController({ name: "late", for: Shop, reconcile: () => process.exit(9) }));
      manager.handlers.add(Shop, "exit", () => process.exit(9));
    }`,
  );
  const { findings, unforeseen, code } = await plan(source);
  expect(code).toBe(0);
  expect(summariesOf(unforeseen)).toEqual([
    expect.stringMatching(/^1 Shop: A write to the subresource proxy has no dry run/),
    expect.stringMatching(/^1 Shop: client.exec has no dry run/),
    expect.stringMatching(/^1 Shop: client.request with a write has no dry run/),
    'The controller "late" is not run, as it does not have plannable: true.',
    'The controller "other" is not run, as it does not have plannable: true.',
    "The handler chain for Shop.plan.test/v1 is not run.",
    'The task or server "sweep" is not run.',
  ]);
  expect(findings).toMatchObject([
    { type: "failure", sample: { message: expect.stringContaining("keelson plan changes nothing") } },
  ]);
});

test("no value of a Secret is shown, in a diff of any kind or in a failure", async () => {
  const { planText, run, create } = await site(cluster, kinds);
  for (const name of ["a", "b"]) await create(Shop, name, { spec: {} });
  const stringData = { password: "first-hunter2" };
  const annotations = {
    "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify({
      stringData: { other: "forgotten-hunter2" },
    }),
  };
  await create(Secret, "given", { metadata: { annotations }, stringData });
  await run(
    build(
      'await ctx.apply(Secret, { metadata: { name }, stringData: { pin: "old-hunter2", same: "x" } }); ctx.setStatus({ note: "1" });',
    ),
    noted("1", "a", "b"),
  );
  const next = build(`
    const password = atob((await ctx.get(Secret, "given")).data.password);
    if (name === "b") throw new Error("The login " + password + " failed\\u001b[2J\\nNo changes.");
    await ctx.apply(Secret, { metadata: { name }, stringData: { pin: "new-hunter2", same: "x" } });
    await ctx.patch(Secret, "given", { merge: { metadata: { annotations: null } } });
    await ctx.client.create(Secret, { metadata: { namespace, name: "made" }, stringData: { key: "made-hunter2" } });
    await ctx.apply(Deployment, deployment(name, {}, [{ name: "URL", value: "db://" + password + "/made-hunter2" }]));`);
  const [text, json] = [await planText(next), await planText(next, "--json")];
  const everything = [text, json].flatMap(({ stdout, stderr }) => [stdout, stderr]).join();
  for (const value of ["first", "old", "new", "made"])
    expect(everything).not.toContain(btoa(`${value}-hunter2`));
  expect(everything).not.toContain("hunter2");
  expect(text.stdout).toContain('~ data.pin: "[redacted]" -> "[redacted, and different]"');
  expect(text.stdout).not.toContain("data.same");
  expect(text.stdout).toContain("db://[redacted]/[redacted]");
  expect(text.stdout).toContain("The login [redacted] failed\\u001b[2J\\u000aNo changes.");
});

test("a run that asks the service about a thing that the plan did not make is planned whole, or said not to be", async () => {
  const { plan, run, create } = await site(cluster, kinds);
  await create(Shop, "a", { spec: {} });
  const polling = (request, ifAbsent, more = "") =>
    build(
      `let id = await ctx.external(bucket, ${request});
      if (!id.startsWith("id-")) ${ifAbsent};
      await ctx.prune();
      ctx.setStatus({ note: "1" });`,
      "externals: [bucket],",
      `const bucket = defineExternal({ name: "bucket", create: (_, { key }) => "id-" + key, delete() {}, find() {}, ${more} });`,
    );
  await run(polling('{ key: "logs" }', ""), noted("1", "a"));

  const whole = await plan(
    polling('{ key: "data" }', 'await ctx.external(bucket, { key: "data", vanished: id })'),
    "--fail-on=delete",
  );
  expect([whole.code, ...summariesOf(whole.findings)]).toEqual([
    3,
    '1 Shop: the external "bucket" is deleted.',
    '1 Shop: the external "bucket" is created.',
  ]);
  const refused = await plan(
    polling('{ key: "data" }', 'throw new Error("Malformed id")'),
    "--fail-on=delete",
  );
  expect([refused.code, ...summariesOf(refused.unchecked)]).toEqual([
    1,
    expect.stringContaining('the id "planned"'),
  ]);

  const swapped = await plan(polling('{ key: "data", adopt: "id-old" }', "", "retain: () => true"));
  expect(summariesOf(swapped.findings)).toEqual([
    '1 Shop: the external "bucket" is adopted.',
    '1 Shop: the external "bucket" is left in place.',
  ]);
});

test("an external's create and delete are reported and not called, and dropping its definition is found", async () => {
  const { plan, run, create } = await site(cluster, kinds);
  await create(Shop, "a", { spec: {} });
  const external = (create, remove) =>
    `const bucket = defineExternal({ name: "bucket", create: ${create}, delete: ${remove}, find: (_, { key }) => key === "logs" ? "id-logs" : undefined });`;
  const asking = (key) =>
    `ctx.setStatus({ note: await ctx.external(bucket, { key: "${key}" }) }); await ctx.prune();`;
  await run(
    build(asking("logs"), "externals: [bucket],", external('() => "id-logs"', "() => {}")),
    noted("id-logs", "a"),
  );
  const forbidden = external("() => process.exit(9)", "() => process.exit(9)");
  expect((await plan(build(asking("logs"), "externals: [bucket],", forbidden))).findings).toEqual([]);

  const planned = await plan(build(asking("data"), "externals: [bucket],", forbidden), "--fail-on=delete");
  expect(planned.code).toBe(3);
  expect(planned.findings.filter(({ type }) => type === "external")).toMatchObject([
    { summary: '1 Shop: the external "bucket" is deleted.', sample: { message: 'bucket/logs "id-logs"' } },
    { summary: '1 Shop: the external "bucket" is created.', sample: { message: "bucket/data" } },
  ]);
  expect(summariesOf((await plan(build(""))).findings)).toEqual([
    '1 Shop has the external "bucket", which the controller "shop" no longer declares and cannot delete.',
  ]);
});

test("a child and an external that are retained are not reported as deleted", async () => {
  const { plan, run, create } = await site(cluster, kinds);
  await create(Shop, "a", { spec: {} });
  const bucket = (retain) =>
    `const bucket = defineExternal({ name: "bucket", create: () => "id", find: () => "id", delete: () => process.exit(9), retain: () => ${retain} });`;
  const asking = `await ctx.apply(ConfigMap, { metadata: { name } }, { retain: true });
    ctx.setStatus({ note: await ctx.external(bucket) });`;
  await run(build(asking, "externals: [bucket],", bucket(true)), noted("id", "a"));
  expect((await plan(build(asking, "externals: [bucket],", bucket(true)))).findings).toEqual([]);

  const dropping = (retain) =>
    plan(build("await ctx.prune();", "externals: [bucket],", bucket(retain)), "--fail-on=delete");
  const deletions = ({ code, findings }) => [
    code,
    summariesOf(findings).filter((text) => /deleted|pruned/.test(text)),
  ];
  expect(deletions(await dropping(true))).toEqual([0, []]);
  expect(deletions(await dropping(false))).toEqual([3, ['1 Shop: the external "bucket" is deleted.']]);
});

test("a renamed controller, a dropped kind and a renamed finalizer are found, and others' marks are not", async () => {
  const { plan, run, create } = await site(cluster, kinds);
  for (const name of ["a", "b"])
    await create(Shop, name, { metadata: { finalizers: ["others.test/hold"] }, spec: {} });
  const applyMap = "await ctx.apply(ConfigMap, { metadata: { name } });";
  const applySecret = "await ctx.apply(Secret, { metadata: { name } });";
  const old = build(
    `${applyMap} ${applySecret} ctx.setStatus({ note: "1" });`,
    'finalizer: { name: "plan.test/old", cleanup() {} },',
  );
  await run(old, noted("1", "a", "b"));
  const abandoned = async (source) =>
    summariesOf((await plan(source)).findings.filter(({ type }) => type === "abandoned"));

  expect(await abandoned(old)).toEqual([]);
  expect(
    await abandoned(
      edited(old, [applySecret, ""], ["Secret, Service]", "Service]"], ["plan.test/old", "plan.test/new"]),
    ),
  ).toEqual([
    '2 Secrets are left behind, as the controller "shop" no longer owns that kind. Keep the kind in owns and prune them, or delete them.',
    "2 Shops have the finalizer plan.test/old, which no controller of this build releases.",
  ]);
  expect(await abandoned(edited(old, ['name: "shop"', 'name: "store"']))).toEqual(
    ["ConfigMaps", "Secrets"].map(
      (kind) =>
        `2 ${kind} were applied by the controller "shop", which this build lacks, so nothing prunes them or removes their old fields.`,
    ),
  );
});

test("a CRD of the same release that the build no longer exports is found, with its objects' finalizers", async () => {
  const { plan, create, namespace } = await site(cluster, kinds);
  const { client } = cluster;
  const labels = { "app.kubernetes.io/name": "blue-demo" };
  const defined = (kind, more) =>
    defineResource({
      group: "plan.test",
      version: "v1",
      kind,
      plural: `${kind.toLowerCase()}s`,
      spec: z.object({}),
      ...more,
    });
  const [Till, Stall] = [
    defined("Till", { labels }),
    defined("Stall", { labels: { "app.kubernetes.io/name": "another" } }),
  ];
  await cluster.install([Till, Stall]);
  const label = (value) =>
    client.patch(CustomResourceDefinition, "shops.plan.test", { merge: { metadata: { labels: value } } });
  await label(labels);
  onTestFinished(() => label(null));
  await create(Shop, "a", { spec: {} });
  await client.create(
    Till,
    { metadata: { namespace, name: "a", finalizers: ["plan.test/till"] }, spec: {} },
    { fieldManager: "keelson/till" },
  );

  expect(summariesOf((await plan(build(""))).findings.filter(({ type }) => type === "abandoned"))).toEqual([
    "1 Till has the finalizer plan.test/till, which no controller of this build releases.",
    "The CRD tills.plan.test is installed for this operator, and this build does not export its resource.",
  ]);
});

test("a tighter schema is compared with the CRD and the live objects, and an old failure is no news", async () => {
  const { plan, run, create } = await site(cluster, kinds);
  for (const size of [1, 7, 8, 13]) await create(Shop, `size-${size}`, { spec: { size } });
  const old = build(
    'if (shop.spec.size === 13) throw new TerminalError("Unlucky"); ctx.setStatus({ note: "1" });',
  );
  await run(
    old,
    (objects) => noted("1", "size-1", "size-7", "size-8")(objects) && objects.get("Shop/size-13").status,
  );
  expect((await plan(old)).findings).toEqual([]);

  const planned = await plan(
    edited(old, ["z.int().default(1)", "z.int().max(5).default(1)"], ["=== 13", "=== 1"]),
    "--fail-on=breaking",
  );
  expect(planned.code).toBe(3);
  expect(summariesOf(planned.findings.filter(({ classes }) => classes.includes("breaking")))).toEqual([
    "3 Shops break the new schema.",
    '1 Shop fails in the controller "shop".',
    expect.stringMatching(/^The CRD shops.plan.test, in v1: spec.size: .*maximum/),
  ]);
});

test("an old failure that may pass is said to hide the steps after it", async () => {
  const { plan, run, create } = await site(cluster, kinds);
  await create(Shop, "a", { spec: {} });
  const source = edited(build('throw new Error("The till is down");'), [
    "plannable: true",
    "plannable: true, retry: { minMs: 1, maxMs: 10 }",
  ]);
  await run(source, (objects) => objects.get("Shop/a")?.status?.conditions?.length > 0);
  const { code, findings, unforeseen } = await plan(source, "--fail-on=breaking");
  expect({ code, findings }).toEqual({ code: 0, findings: [] });
  expect(summariesOf(unforeseen)).toEqual([
    "1 Shop fails already, and the steps after that failure are not planned.",
  ]);
});

test("a file previews an edit, a new object, and a change to what runs read", async () => {
  const { plan, planText, run, create } = await site(cluster, kinds);
  for (const name of ["a", "b"]) await create(Shop, name, { spec: {} });
  await create(ConfigMap, "settings", { data: { level: "info" } });
  const source = build(`
    const { data } = await ctx.get(ConfigMap, "settings");
    await ctx.apply(Deployment, deployment(name, { replicas: shop.spec.size }, [{ name: "LEVEL", value: data.level }]));
    ctx.setStatus({ note: "1" });`);
  await run(source, noted("1", "a", "b"));
  const shop = (name, spec) =>
    `apiVersion: plan.test/v1\nkind: Shop\nmetadata: { name: ${name} }\nspec: ${spec}\n`;
  const folder = await temporaryFolder({
    "shops.yaml": `\ufeff${shop("a", "{ size: 3 }")}---\n${shop("c", "{}")}`.replaceAll("\n", "\r\n"),
    "settings.yaml":
      "{ apiVersion: v1, kind: ConfigMap, metadata: { name: settings }, data: { level: debug } }",
    "typo.yaml": shop("a", "{ sise: 3 }"),
  });

  const planned = await plan(source, "-f", join(folder, "shops.yaml"));
  expect(writesOf(planned)).toEqual([
    "create Deployment/c",
    "update Deployment/a",
    "update Shop/a",
    "update Shop/c",
  ]);
  expect(summariesOf(planned.findings)).toContain("1 Deployment: spec.replicas changes.");
  expect(summariesOf((await plan(source, "-f", join(folder, "settings.yaml"))).findings)).toEqual([
    "2 Deployments: the Pod template changes, so Pods restart.",
  ]);
  const refused = await planText(source, "-f", join(folder, "typo.yaml"));
  expect(refused).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/would refuse Shop .*unknown field "spec.sise"/),
  });
  expect(refused.stderr).not.toContain("fieldValidation");
});

test("it plans in each member, and a member that is out of reach makes the plan incomplete", async () => {
  const [{ plan, run, create, namespace }, there] = [
    await site(cluster, kinds),
    await createNamespace(cluster.client),
  ];
  const kubeconfig = await readFile(cluster.kubeconfigPath, "utf8");
  const join = (name, text) =>
    create(Secret, name, { metadata: { labels: { fleet: "yes" } }, stringData: { kubeconfig: text } });
  await join("east", kubeconfig);
  await create(Shop, "a", { spec: {} });
  const old = build(
    `for (const member of await ctx.clusters())
      if (member.isReachable) await member.apply(ConfigMap, { metadata: { namespace: "${there}", name }, data: { v: "1" } });
    ctx.setStatus({ note: "1" });`,
    "fleet: { owns: [ConfigMap] },",
    `export const managerOptions = { fleet: { secrets: { namespace: "${namespace}", labels: "fleet" }, namespace: "${there}" } };`,
  );
  await run(old, noted("1", "a"));
  expect(await plan(old)).toEqual({ findings: [], unforeseen: [], unchecked: [], code: 0 });

  await join("broken", "not a kubeconfig");
  const next = edited(
    old,
    ['v: "1"', 'v: "2"'],
    [
      "export const shops",
      `export const mark = defineController({
    name: "mark", for: ConfigMap, runsIn: "fleet", plannable: true,
    reconcile: ({ metadata }, ctx) => metadata.name === "a" && ctx.patch(ConfigMap, "a", { merge: { metadata: { labels: { in: ctx.clusterName } } } }),
  });
  export const shops`,
    ],
  );
  const { findings, unchecked, code } = await plan(next);
  const objects = [
    { apiVersion: "v1", kind: "ConfigMap", namespace: there, name: "a", cluster: `${namespace}/east` },
  ];
  expect(findings).toMatchObject([
    { objects, sample: { diff: [{ path: "data.v", before: "1", after: "2" }] } },
    { objects, sample: { diff: [{ path: "metadata.labels.in", after: "east" }] } },
  ]);
  expect(summariesOf(unchecked)).toEqual([`The cluster ${namespace}/broken could not be looked into.`]);
  expect(code).toBe(1);
  expect((await cluster.client.get(ConfigMap, objects[0])).data).toEqual({ v: "1" });
});

test("with the account of manifests --member, an unchanged fleet has no changes, and a new kind names the member", async () => {
  const { client } = cluster;
  const [{ plan, planText, run, create, namespace }, there] = [
    await site(cluster, kinds),
    await createNamespace(client),
  ];
  const old = build(
    `for (const member of await ctx.clusters()) {
      await member.apply(ConfigMap, { metadata: { namespace: "${there}", name } });
    }
    ctx.setStatus({ note: "1" });`,
    "fleet: { owns: [ConfigMap] },",
    `export const managerOptions = { fleet: { secrets: { namespace: "${namespace}", labels: "fleet" }, namespace: "${there}" } };
    export const there = defineController({ name: "there", for: Shop, runsIn: "fleet", plannable: true, reconcile() {} });`,
  );
  const { stdout } = await keelson(["manifests", "--member", "--no-crds", "-n", there], {
    cwd: await project({ "operator.js": old }),
  });
  for (const object of objectsIn(stdout))
    await client.create({ apiVersion: object.apiVersion, kind: object.kind }, object);
  const request = { metadata: { namespace: there, name: "demo-member" }, spec: {} };
  const { status } = await client.create(ServiceAccount, request, { subresource: "token" });
  const kubeconfig = (await readFile(cluster.kubeconfigPath, "utf8")).replace(
    cluster.config.user.token,
    status.token,
  );
  await create(Secret, "east", { metadata: { labels: { fleet: "yes" } }, stringData: { kubeconfig } });
  await create(Shop, "a", { spec: {} });
  await run(old, noted("1", "a"));
  expect.soft((await planText(old)).stdout).toBe("No changes.\n");

  const write = `await member.apply(Secret, { metadata: { namespace: "${there}", name } }); await member.apply(`;
  const read = `await member.client.get(Secret, { namespace: "${there}", name }); await member.apply(`;
  for (const next of [
    edited(old, ["owns: [ConfigMap] }", "owns: [ConfigMap, Secret] }"], ["await member.apply(", write]),
    edited(old, ["await member.apply(", read]),
  ]) {
    const { unchecked, code } = await plan(next);
    expect([code, ...summariesOf(unchecked)]).toEqual(
      expect.arrayContaining([
        1,
        `1 Shop: the operator's account in the cluster ${namespace}/east lacks a permission that the run needs.`,
      ]),
    );
    for (const { sample } of unchecked)
      expect(sample.message).toMatch(/^Apply .*"keelson manifests --member".* cannot /);
  }
});

test("a missing permission or CRD makes the plan incomplete, and never passes for no changes", async () => {
  const { planText, plan, create, namespace } = await site(cluster, kinds);
  await create(Shop, "a", { spec: {} });
  const source = build("await ctx.apply(ConfigMap, { metadata: { name } });");
  const missing = edited(source, [
    "Secret, Service]",
    'Secret, Service, { apiVersion: "absent.test/v1", kind: "Absent" }]',
  ]);
  const { stdout, code } = await planText(missing);
  expect(code).toBe(1);
  expect(stdout).toMatch(
    /^No changes in what was planned.[^]*"shop" cannot run until its CRDs are installed/,
  );

  await create(ServiceAccount, "viewer");
  await create(Role, "viewer", {
    rules: [{ apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch"] }],
  });
  await create(RoleBinding, "viewer", {
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "viewer" },
    subjects: [{ kind: "ServiceAccount", namespace, name: "viewer" }],
  });
  const request = { metadata: { namespace, name: "viewer" }, spec: {} };
  const { status } = await cluster.client.create(ServiceAccount, request, { subresource: "token" });
  const kubeconfig = (await readFile(cluster.kubeconfigPath, "utf8")).replace(
    cluster.config.user.token,
    status.token,
  );
  const denied = await plan(
    source,
    "--kubeconfig",
    join(await temporaryFolder({ kubeconfig }), "kubeconfig"),
  );
  expect(denied).toMatchObject({ findings: [], code: 1 });
  expect(summariesOf(denied.unchecked)).toEqual([
    "1 Shop: you lack a permission that the run needs.",
    "The CRD and the objects of Shop.plan.test could not be checked.",
  ]);
  expect(JSON.stringify(denied)).not.toContain("makes your RBAC");
});

test("it takes no ambient cluster, and no unknown class", async () => {
  const options = {
    cwd: await project({ "operator.js": build("") }),
    env: { KUBECONFIG: cluster.kubeconfigPath },
  };
  expect(await keelson(["plan"], options)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("name the cluster"),
  });
  const typo = await keelson(["plan", "--kubeconfig", cluster.kubeconfigPath, "--fail-on=restarts"], options);
  expect(typo).toMatchObject({ code: 2, stderr: expect.stringContaining("restart, delete and breaking") });
});
