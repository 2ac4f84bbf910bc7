// These have a control plane of their own, since a migration searches every kind of its cluster.
import { execFile } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { defineKind } from "keelson";
import {
  ClusterRole,
  ClusterRoleBinding,
  ConfigMap,
  CustomResourceDefinition,
  Secret,
  ServiceAccount,
} from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { defineMutator, defineValidator, webhookServer } from "keelson/webhook";
import { afterAll, beforeAll, expect, test } from "vitest";
import { silence } from "../../src/core/logger.js";
import { etcdUrl } from "../../src/testing/control-plane/flags.js";
import { installCrds } from "../../src/testing/control-plane/install-crds.js";
import { createNamespace } from "../../src/testing/sandbox/site.js";
import { issueCertificate } from "../../src/webhook/certificates/issue.js";
import { keelson, project, startKeelson, useBuild } from "./built.js";
import { objectsIn } from "./support.js";

useBuild();
let cluster, client;
beforeAll(async () => ({ client } = cluster = await startCluster()));
afterAll(() => cluster?.stop());

const kindAt = (group, version, kind) => defineKind({ apiVersion: `${group}/${version}`, kind });
const storedVersionsOf = async (name) =>
  (await client.get(CustomResourceDefinition, name)).status.storedVersions;
const migrate = (cwd, ...args) =>
  startKeelson(["migrate", "--kubeconfig", cluster.kubeconfigPath, ...args], { cwd });
const contentOf = (objects) =>
  objects.map(({ metadata: { name, generation }, spec, status }) => ({ name, generation, spec, status }));

async function crdsOf(cwd, ...args) {
  const { stdout } = await keelson(["manifests", ...args], { cwd });
  return objectsIn(stdout).filter(({ kind }) => kind === "CustomResourceDefinition");
}

/** The version in which etcd holds each object of a group, by name. */
async function inEtcd(group) {
  const { binaries, folder } = cluster.controlPlane;
  const args = [`--endpoints=${etcdUrl}`, "get", `/registry/${group}/`, "--prefix", "--print-value-only"];
  const { stdout } = await promisify(execFile)(binaries.etcdctl, args, { cwd: folder });
  const objects = stdout
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  return Object.fromEntries(
    objects.map(({ apiVersion, metadata }) => [metadata.name, apiVersion.split("/")[1]]),
  );
}

/** A Secret orders a Store, which is applied only by the first release and the last. */
const releases = `
  import { defineController, defineResource } from "keelson";
  import { Secret } from "keelson/kinds";
  import { z } from "zod";

  const release = Number(process.argv[2]);
  const names = { group: "retire.test", kind: "Store", plural: "stores" };
  const status = z.object({ seen: z.boolean() });
  const old = { version: "v1alpha1", status, spec: z.object({ size: z.int(), note: z.string().optional(), team: z.string().optional() }) };
  const current = () => defineResource({
    ...names, version: "v1", status, labels: { team: "db" }, annotations: { "retire.test/note": "Any text" },
    spec: z.object({ sizeMiB: z.int(), comment: z.string().optional(), owner: z.string().optional(), tier: z.string().default("basic") }),
  });
  export const Store = release === 1 ? defineResource({ ...names, ...old }) : release === 4 ? current() : current().withVersion({
    ...old,
    served: release === 2,
    toStored: ({ spec }) => ({ spec: { sizeMiB: spec.size * 1024, comment: spec.note, owner: spec.team } }),
    fromStored: ({ spec }) => ({ spec: { size: spec.sizeMiB / 1024, note: spec.comment, team: spec.owner } }),
  });
  const spec = { 1: { size: 1, note: "from the first release" }, 4: { sizeMiB: 2048 } }[release];
  export const orders = defineController({
    name: "orders", for: Secret, owns: [Store],
    reconcile: ({ metadata: { name } }, ctx) => spec ? ctx.apply(Store, { metadata: { name }, spec }) : ctx.keep(Store, name),
  });
  export const stores = release === 1 && defineController({ name: "stores", for: Store, reconcile: (_, ctx) => ctx.setStatus({ seen: true }) });`;

test("a version is retired over four releases, and its objects, their owners and their children outlive it", async () => {
  const namespace = await createNamespace(client);
  const { cert, key } = await issueCertificate(["127.0.0.1"], new Date());
  const cwd = await project({ "operator.js": releases, "tls/tls.crt": cert, "tls/tls.key": key });
  const [Old, Store] = ["v1alpha1", "v1"].map((version) => kindAt("retire.test", version, "Store"));
  let operator;
  const release = async (number) => {
    const [[crd]] = await Promise.all([crdsOf(cwd, "--", number), operator?.stop()]);
    const flags = [
      "-n",
      namespace,
      "--webhook-cert-dir=tls",
      "--webhook-port=0",
      "--kubeconfig",
      cluster.kubeconfigPath,
    ];
    operator = startKeelson(["run", ...flags, "--", number], { cwd });
    const webhook = crd.spec.conversion?.webhook;
    if (webhook) {
      const [origin] = await operator.says(/https:\/\/127\.0\.0\.1:\d+/);
      webhook.clientConfig = { url: origin + webhook.clientConfig.service.path, caBundle: btoa(cert) };
    }
    await installCrds(client, [crd]);
    return crd;
  };
  const ref = (name) => ({ namespace, name });
  const applyAs = (fieldManager, kind, name, rest) =>
    client.apply(kind, { metadata: ref(name), ...rest }, { fieldManager });

  await release("1");
  await client.create(Secret, { metadata: ref("ordered") });
  const { uid } = (await client.create(Old, { metadata: ref("plain"), spec: { size: 3 } })).metadata;
  const seen = async () => (await client.list(Old)).map(({ status }) => status?.observedGeneration);
  await expect.poll(seen).toEqual([1, 1]);
  await applyAs("people", Old, "ordered", { spec: { team: "shop" } });
  await expect.poll(seen).toEqual([2, 1]);
  // No controller declares these children.
  const ownerReferences = [{ apiVersion: Old.apiVersion, kind: "Store", name: "plain", uid }];
  for (const name of ["collected", "released"])
    await applyAs("others", ConfigMap, name, {
      metadata: { ...ref(name), ownerReferences },
      data: { a: "b" },
    });
  expect(await migrate(cwd, "--", "2").ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is stored as v1alpha1 in the cluster, and as v1 in the module"),
  });

  await release("2");
  const before = contentOf(await client.list(Store));
  const [last] = await crdsOf(cwd, "--", "4");
  await expect(installCrds(client, [last])).rejects.toThrow("storedVersions");
  expect(await inEtcd("retire.test")).toEqual({ ordered: "v1alpha1", plain: "v1alpha1" });
  expect(await migrate(cwd, "--", "2").ended).toMatchObject({
    code: 0,
    stdout: "stores.retire.test is stored only as v1. Rewrote 2 objects, and the owner references of 2.\n",
    stderr: expect.stringContaining("Store.retire.test: rewriting as v1, 2 of 2"),
  });
  expect(await inEtcd("retire.test")).toEqual({ ordered: "v1", plain: "v1" });
  expect(await storedVersionsOf("stores.retire.test")).toEqual(["v1"]);
  const migrated = await client.list(Store);
  expect(contentOf(migrated)).toEqual(
    before.map((each) => ({ ...each, spec: { ...each.spec, tier: "basic" } })),
  );
  expect(JSON.stringify([migrated, await client.list(ConfigMap, { namespace })])).not.toMatch(
    /v1alpha1|keelson-migrate/,
  );
  expect((await migrate(cwd, "--", "2").ended).stdout).toContain(
    "Rewrote 0 objects, and the owner references of 0.",
  );
  expect(await client.list(Store)).toEqual(migrated);

  // A straggler still writes the old version, and a run after the third release mends that too.
  await applyAs("straggler", Old, "plain", { spec: { note: "late" } });
  await release("3");
  await expect.poll(() => client.list(Old).catch((error) => error.name)).toBe("KindNotServedError");
  expect(await migrate(cwd, "--", "3").ended).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Rewrote 1 object,"),
  });

  const spec = { sizeMiB: 1024 };
  const { metadata } = await applyAs("people", Store, "missed", {
    metadata: { ...ref("missed"), labels: { a: "b" } },
    spec,
  });
  const managedFields = metadata.managedFields.map((entry) => ({ ...entry, apiVersion: Old.apiVersion }));
  await client.patch(Store, ref("missed"), { merge: { metadata: { managedFields } } });

  const crd = await release("4");
  expect((await client.get(CustomResourceDefinition, crd.metadata.name)).metadata).toMatchObject({
    labels: { team: "db" },
    annotations: { "retire.test/note": "Any text" },
  });
  await expect
    .poll(async () => (await client.get(Store, ref("ordered"))).spec)
    .toEqual({ sizeMiB: 2048, owner: "shop", tier: "basic" });
  await expect(applyAs("rival", Store, "ordered", { spec: { owner: "theirs" } })).rejects.toThrow(
    'conflict with "people"',
  );
  expect((await applyAs("straggler", Store, "plain", {})).spec).toEqual({ sizeMiB: 3072, tier: "basic" });
  expect(
    (await applyAs("others", ConfigMap, "released", { data: { a: "b" } })).metadata.ownerReferences,
  ).toBeUndefined();

  // An object that was missed can be mended even now.
  const unlabel = () => applyAs("people", Store, "missed", { spec });
  await expect(unlabel()).rejects.toThrow("invalid group/version");
  expect((await migrate(cwd, "--", "4").ended).code).toBe(0);
  expect((await unlabel()).metadata.labels).toBeUndefined();

  await cluster.install([crd]);
  await client.delete(Store, ref("plain"));
  await expect.poll(() => client.get(ConfigMap, ref("collected"))).toBeUndefined();
});

/** Four resources with no status, whose v1 is stored from the second release on and has a new default. */
const papers = `
  import { defineController, defineResource } from "keelson";
  import { ServiceAccount } from "keelson/kinds";
  import { z } from "zod";

  const old = { version: "v1beta1", spec: z.object({ text: z.string() }) };
  const current = { version: "v1", spec: old.spec.extend({ font: z.string().default("serif") }) };
  export const [Note, Memo, Card, Slip] = ["Note", "Memo", "Card", "Slip"].map((kind) => {
    const names = { group: "trouble.test", kind, plural: kind.toLowerCase() + "s" };
    return process.argv[2] === "first" ? defineResource({ ...names, ...old }) : defineResource({ ...names, ...current }).withVersion(old);
  });
  export const cards = defineController({ name: "cards", for: Card, owns: [ServiceAccount], reconcile() {} });`;

test("an interruption, refusals and a changed CRD leave storedVersions alone, and a later run finishes", async () => {
  const namespace = await createNamespace(client);
  const cwd = await project({ "operator.js": papers });
  const [OldNote, OldCard] = ["Note", "Card"].map((kind) => kindAt("trouble.test", "v1beta1", kind));
  const Note = defineKind({ apiVersion: "trouble.test/v1", kind: "Note", plural: "notes" });
  const [first, second] = await Promise.all([crdsOf(cwd, "--", "first"), crdsOf(cwd)]);
  await installCrds(client, first);
  const create = (kind, name) => client.create(kind, { metadata: { namespace, name }, spec: { text: name } });
  const names = [
    "edited",
    "refused",
    "spoilt",
    "deleted",
    ...Array.from({ length: 20 }, (_, at) => `n${at}`),
  ];
  const [{ metadata: owner }] = await Promise.all([
    create(OldCard, "card"),
    ...names.map((name) => create(OldNote, name)),
  ]);
  const ownerReferences = [
    { apiVersion: OldCard.apiVersion, kind: "Card", name: owner.name, uid: owner.uid },
  ];
  await client.create(ServiceAccount, { metadata: { namespace, name: "child", ownerReferences } });
  await installCrds(client, second);

  let review, mutate;
  const options = { for: Note, operations: ["UPDATE"] };
  const webhooks = [
    defineValidator({ ...options, name: "check.trouble.test", validate: (note, ctx) => review?.(note, ctx) }),
    defineMutator({ ...options, name: "change.trouble.test", mutate: (note) => mutate?.(note) }),
  ];
  await using server = webhookServer({ webhooks, port: 0 });
  await server.listen({ client, log: silence });
  await server.register();
  const plurals = ["notes", "memos", "cards", "slips"];
  const storedVersions = () => Promise.all(plurals.map((name) => storedVersionsOf(`${name}.trouble.test`)));
  const both = ["v1beta1", "v1"];
  const leftBehind = async () =>
    Object.entries(await inEtcd("trouble.test")).flatMap(([name, version]) => (version === "v1" ? [] : name));

  const interrupted = migrate(cwd);
  review = () => {
    review = undefined;
    void interrupted.stop("SIGINT");
  };
  expect(await interrupted.ended).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("was interrupted"),
  });
  expect(await leftBehind()).toContain("refused");
  expect(await storedVersions()).toEqual([both, both, both, both]);

  // From here on it has only the permissions that the manual names, and at first none for the children.
  const rules = [
    { apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"], verbs: ["get"] },
    {
      apiGroups: ["apiextensions.k8s.io"],
      resources: ["customresourcedefinitions/status"],
      verbs: ["get", "update"],
    },
    { apiGroups: ["trouble.test"], resources: plurals, verbs: ["get", "list", "patch"] },
  ];
  const metadata = { name: "migrator" };
  await client.create(ClusterRole, { metadata, rules });
  await client.create(ClusterRoleBinding, {
    metadata,
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", ...metadata },
    subjects: [{ kind: "User", ...metadata }],
  });
  const access = JSON.parse(await readFile(cluster.kubeconfigPath, "utf8"));
  access.users[0].user.as = "migrator";
  await writeFile(join(cwd, "limited"), JSON.stringify(access));
  const limited = () => keelson(["migrate", "--kubeconfig", "limited"], { cwd });

  // Each of these happens once, between a read and a write of the migration.
  const meanwhile = new Map([
    [
      "edited",
      () =>
        client.patch(
          OldNote,
          { namespace, name: "edited" },
          { merge: { metadata: { labels: { a: "b" } } } },
          { fieldManager: "editor" },
        ),
    ],
    ["deleted", () => client.delete(Note, { namespace, name: "deleted" })],
    [
      "n0",
      () =>
        client.patch(CustomResourceDefinition, "memos.trouble.test", {
          merge: { spec: { names: { shortNames: ["me"] } } },
        }),
    ],
  ]);
  review = async ({ metadata: { name } }, ctx) => {
    const act = meanwhile.get(name);
    meanwhile.delete(name);
    await act?.();
    if (name === "refused") ctx.deny("not this one");
  };
  mutate = (note) => note.metadata.name === "spoilt" && (note.spec.text = "changed");
  const refused = await limited();
  expect(refused.stderr).toMatch(/^warning: you may not list ConfigMap, /m);
  expect(refused.stderr.match(/^failed: .*/gm).sort()).toEqual([
    expect.stringContaining("Cannot list ServiceAccount"),
    expect.stringMatching(`Note ${namespace}/refused: admission webhook .* not this one`),
    expect.stringContaining(`Note ${namespace}/spoilt: A mutating webhook`),
    expect.stringContaining("memos.trouble.test was changed during the migration"),
  ]);
  expect([refused.code, meanwhile.size, await storedVersions()]).toEqual([1, 0, [both, both, both, ["v1"]]]);
  expect(await leftBehind()).toEqual(["refused", "spoilt"]);

  review = mutate = undefined;
  const forChildren = { apiGroups: [""], resources: ["serviceaccounts"], verbs: ["get", "list", "patch"] };
  await client.update(ClusterRole, { metadata, rules: [...rules, forChildren] });
  expect((await limited()).code).toBe(0);
  expect([await storedVersions(), await leftBehind()]).toEqual([plurals.map(() => ["v1"]), []]);
  const child = await client.get(ServiceAccount, { namespace, name: "child" });
  expect(child.metadata.ownerReferences).toMatchObject([{ apiVersion: "trouble.test/v1" }]);
  const notes = await client.list(Note);
  const kept = names.filter((name) => name !== "deleted").sort();
  expect(contentOf(notes)).toEqual(
    kept.map((name) => ({ name, generation: 1, spec: { text: name, font: "serif" } })),
  );
  expect(JSON.stringify(notes)).not.toMatch(/v1beta1|keelson-migrate/);
  expect(notes[0].metadata.labels).toEqual({ a: "b" });
});

test("migrate takes no cluster from the environment, and says when a cluster has none of the CRDs", async () => {
  const cwd = await project({ "operator.js": papers.replace("trouble.test", "absent.test") });
  expect(await keelson(["migrate"], { cwd, env: { KUBECONFIG: cluster.kubeconfigPath } })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("name one with --kubeconfig or --context"),
  });
  expect(await migrate(cwd).ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("has none of the module's CRDs"),
  });
});
