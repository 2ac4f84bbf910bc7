import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { mkdtemp, readdir, rm, symlink, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { defineKind } from "../../src/core/kind.js";
import { ControlPlane } from "../../src/testing/control-plane/control-plane.js";
import { startCluster } from "../../src/testing/index.js";
import { runProgram } from "./processes.js";

const ConfigMap = defineKind({ apiVersion: "v1", kind: "ConfigMap" });

function resource(kind, plural = `${kind.toLowerCase()}s`) {
  const versions = [
    { name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } },
  ];
  const spec = { group: "testing.example.com", scope: "Namespaced", names: { kind, plural }, versions };
  const crd = () => ({ metadata: { name: `${plural}.${spec.group}` }, spec });
  return { ...defineKind({ apiVersion: `${spec.group}/v1`, kind }), crd };
}

/** Gives this test a temporary folder of its own, so that it can see what is left there. */
async function privateTmp() {
  const folder = await mkdtemp(join(tmpdir(), "keelson-test-"));
  vi.stubEnv("TMPDIR", folder);
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await rm(folder, { recursive: true, force: true });
  });
  return folder;
}

const Early = resource("Early");
const Filed = resource("Filed");
let cluster;
let files;

async function fileOf(Kind) {
  const path = join(files, `${Kind.kind}.json`);
  const crd = { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", ...Kind.crd() };
  await writeFile(path, JSON.stringify(crd));
  return path;
}

beforeAll(async () => {
  files = await mkdtemp(join(tmpdir(), "keelson-test-"));
  cluster = await startCluster({
    crds: [Early, await fileOf(Filed)],
    apiServer: { args: ["--watch-cache-sizes=configmaps#0"] },
  });
});
afterAll(() => Promise.all([cluster?.stop(), rm(files, { recursive: true, force: true })]));

describe("a running cluster", () => {
  test("keeps its data and credentials private", () => {
    expect(statSync(cluster.controlPlane.folder).mode & 0o777).toBe(0o700);
    expect(statSync(cluster.kubeconfigPath).mode & 0o777).toBe(0o600);
    expect(cluster.config.server).toMatch(/^https:\/\/127\.0\.0\.1:/);
  });

  test("serves CRDs given at the start or later, as objects or files, and collects their garbage", async () => {
    const { client } = cluster;
    const [Late, Later, Linked] = [resource("Late"), resource("Later"), resource("Linked")];
    await Promise.all([
      cluster.install(Late),
      cluster.install([Later.crd(), pathToFileURL(await fileOf(Linked))]),
    ]);
    for (const Kind of [Early, Filed, Late, Later, Linked]) {
      const { apiVersion, kind, metadata } = await client.create(Kind, { metadata: { name: "owner" } });
      const ownerReferences = [{ apiVersion, kind, name: "owner", uid: metadata.uid }];
      await client.create(ConfigMap, { metadata: { name: kind.toLowerCase(), ownerReferences } });
      await client.delete(Kind, "owner");
    }
    // The envtest archives have no controller manager.
    await expect
      .poll(() => client.list(ConfigMap, { namespace: "default" }))
      .toHaveLength(cluster.hasControllerManager ? 0 : 5);
  });

  test("does not restart the garbage collector for a CRD that it knows", async () => {
    const restart = vi.spyOn(cluster.controlPlane, "startControllerManager");
    onTestFinished(() => restart.mockRestore());
    await cluster.install(Early);
    expect(restart).not.toHaveBeenCalled();
  });

  test("says why a CRD cannot be served", async () => {
    await expect(cluster.install(resource("Early", "rivals"))).rejects.toThrow(/rivals.* already in use/);
  });

  test("goes back to a snapshot of etcd at the same address, and compacts it", async () => {
    const { client, controlPlane } = cluster;
    const write = async (name) =>
      (await client.create(ConfigMap, { metadata: { name } })).metadata.resourceVersion;
    const oldVersion = await write("before");
    const restore = await controlPlane.snapshotEtcd();
    await write("after");
    await restore();
    expect(await client.get(ConfigMap, "before")).toBeDefined();
    expect(await client.get(ConfigMap, "after")).toBeUndefined();

    await write("one");
    await write("two");
    if (!controlPlane.binaries.etcdctl)
      return expect(controlPlane.compactEtcd()).rejects.toThrow("no etcdctl");
    await controlPlane.compactEtcd();
    const events = client.watch(ConfigMap, { resourceVersion: oldVersion })[Symbol.asyncIterator]();
    await expect(events.next()).rejects.toMatchObject({ code: 410 });
  });

  test("keeps its objects when etcd restarts under the API server", async () => {
    await cluster.client.create(ConfigMap, { metadata: { name: "kept" } });
    await cluster.controlPlane.startEtcd();
    await expect.poll(() => cluster.client.get(ConfigMap, "kept")).toBeDefined();
  });
});

describe("a start", () => {
  test("that fails shows the component's log and leaves nothing", async () => {
    const folder = await privateTmp();
    await expect(startCluster({ apiServer: { args: ["--no-such-flag"] } })).rejects.toThrow(
      /kube-apiserver ended while starting[^]*unknown flag: --no-such-flag/,
    );
    expect(await readdir(folder)).toEqual([]);
  });

  test("that is aborted leaves nothing", async () => {
    const folder = await privateTmp();
    const abort = new AbortController();
    const starting = startCluster({ signal: abort.signal });
    await expect.poll(() => readdir(folder)).toHaveLength(1);
    abort.abort(new Error("changed my mind"));
    await expect(starting).rejects.toThrow("changed my mind");
    expect(await readdir(folder)).toEqual([]);
  });

  test("tries other ports when one is taken, though not for ever", async () => {
    const rival = createServer((socket) => socket.destroy());
    await once(rival.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void rival.close());
    const choosePort = vi.fn(async () => rival.address().port);
    const starting = ControlPlane.start({
      binaries: cluster.controlPlane.binaries,
      apiServerArgs: [],
      choosePort,
    });
    await expect(starting).rejects.toThrow("address already in use");
    expect(choosePort).toHaveBeenCalledTimes(5);
  });

  test("refuses bad options before it runs anything", async () => {
    await expect(startCluster({ crd: [] })).rejects.toThrow('unknown option "crd"');
    await expect(startCluster({ crds: [ConfigMap] })).rejects.toThrow("Expected a CustomResourceDefinition");
    await expect(startCluster({ crds: [files] })).rejects.toThrow(`crds: cannot read ${files}`);
    await expect(startCluster({ apiServer: { args: "--v=2" } })).rejects.toThrow("array of strings");
    await expect(startCluster({ controllerManager: { controllers: [] } })).rejects.toThrow("to false");
  });
});

test("a program with only etcd and kube-apiserver exits by itself after stop", async () => {
  const assets = await privateTmp();
  await symlink(cluster.controlPlane.binaries.etcd, join(assets, "etcd"));
  await symlink(cluster.controlPlane.binaries.apiServer, join(assets, "kube-apiserver"));
  vi.stubEnv("KUBEBUILDER_ASSETS", assets);
  const program = runProgram(`
    const { startCluster, startRelay } = await import("./src/testing/index.ts");
    const cluster = await startCluster();
    const relay = await startRelay(cluster.config);
    const found = await cluster.client.get({ apiVersion: "v1", kind: "Namespace" }, "default");
    await relay.stop();
    await Promise.all([cluster.stop(), cluster.stop()]);
    console.log(JSON.stringify([found.kind, cluster.hasControllerManager, cluster.controlPlane.folder]));`);
  const [kind, hasControllerManager, folder] = await program.nextJson();
  expect([kind, hasControllerManager, existsSync(folder)]).toEqual(["Namespace", false, false]);
  expect(await program.exited).toEqual([0, null]);
});
