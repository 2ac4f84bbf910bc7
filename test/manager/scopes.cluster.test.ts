import { defineKind, defineResource } from "keelson";
import { ConfigMap, CustomResourceDefinition, Namespace, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { z } from "zod";
import { installCrds } from "../../src/testing/control-plane/install-crds.js";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { recorder, sturdyLease, track } from "./support.js";

const cluster = useCluster();
const readOnly = { resources: ["configmaps", "secrets"], verbs: ["get", "list", "watch"] };

test("one namespace, or several, need rights only there", async () => {
  const { newManager, put, account, grant, namespace } = await stage(cluster);
  const [second, outside] = [await cluster.namespace(), await cluster.namespace()];
  const config = await account("operator");
  await Promise.all([grant("operator", readOnly), grant("operator", readOnly, second)]);
  await Promise.all([put("first"), put("second", {}, second), put("outside", {}, outside)]);

  for (const [scope, expected] of [
    [namespace, ["first"]],
    [
      [namespace, second],
      ["first", "second"],
    ],
  ]) {
    const { controller, seen } = recorder("one", { reads: [Secret] });
    const manager = newManager({ config, namespace: scope }).add(controller);
    await manager.start();
    await expect.poll(() => seen.toSorted()).toEqual(expected);
    await expect(manager.client.list(ConfigMap)).rejects.toThrow(/forbidden/);
  }
});

test("with no namespace named, all are watched at once", async () => {
  const { started, put, namespace } = await stage(cluster);
  const labels = { owner: namespace };
  const other = await cluster.namespace();
  await Promise.all([put("here"), put("there", {}, other)]);
  for (const [name, within] of [
    ["here", namespace],
    ["there", other],
  ])
    await cluster.client.patch(ConfigMap, { name, namespace: within }, { merge: { metadata: { labels } } });
  const manager = await started({ namespace: undefined });
  const { controller, seen } = recorder("one", { for: { resource: ConfigMap, labels } });
  manager.engine.start(controller);
  await expect.poll(() => seen.toSorted()).toEqual(["here", "there"]);
  expect(manager.cache.sharedInformers).toHaveLength(1);
});

test("namespaces chosen by label are followed, with no cluster-wide right to the watched kinds", async () => {
  const { newManager, put, account, grant, namespace, client, relay, remove } = await stage(cluster);
  const second = await cluster.namespace();
  const config = await account("operator");
  await Promise.all([
    grant("operator", readOnly),
    grant("operator", readOnly, second),
    grant("operator", { resources: ["namespaces"], verbs: ["list", "watch"] }, null),
    put("first"),
    put("second", {}, second),
  ]);
  const label = (name, tenant) =>
    client.patch(Namespace, name, { merge: { metadata: { labels: { tenant } } } });
  const { controller, seen, sees } = recorder("one", {
    reconcile: (_, ctx) => ctx.get(Secret, "s"),
    reads: [Secret],
  });
  const manager = newManager({ config, namespace: { labels: { tenant: namespace } } }).add(controller);
  const handled = [];
  manager.handlers.add(
    ConfigMap,
    "h",
    (key, object) => void handled.push(object?.metadata.name ?? `no ${key}`),
  );
  await manager.start();
  const watched = () =>
    [namespace, second].map((each) =>
      relay
        .openWatches({ namespace: each })
        .map(({ resource }) => resource)
        .sort(),
    );
  const both = ["configmaps", "secrets"];

  await label(namespace, namespace);
  await sees("first");
  await expect.poll(watched).toEqual([both, []]);
  await expect.poll(() => handled).toEqual(["first"]);
  await label(namespace, null);
  await label(second, namespace);
  await sees("second");
  await expect.poll(watched).toEqual([[], both]);
  await expect.poll(() => manager.engine.controllers[0].keysRemembered).toBe(1);

  await Promise.all([put("meanwhile"), remove("first")]);
  await label(namespace, namespace);
  await sees("meanwhile");
  expect(seen).toEqual(["first", "second", "meanwhile"]);
  await expect.poll(() => handled).toEqual(seen);
  await expect(manager.client.list(ConfigMap)).rejects.toThrow(/forbidden/);
});

test("a missing permission is named in the log, idles no other controller, and needs no restart", async () => {
  const { newManager, put, account, grant, namespace, log: logger } = await stage(cluster);
  const config = await account("operator");
  await Promise.all([grant("operator", { ...readOnly, resources: ["configmaps"] }), put("a")]);
  const [blocked, free] = [recorder("blocked", { reads: [Secret] }), recorder("free")];
  const manager = newManager({ config, leaderElection: { name: "lease", ...sturdyLease } });
  const starting = track(manager.add(blocked.controller, free.controller).start());
  await expect.poll(() => logger.text("warn")).toMatch(new RegExp(`permission.*Secret.*${namespace}`));
  await expect.poll(() => logger.text("error")).toMatch(/Grant get, create, update on leases/);

  const leases = { apiGroups: ["coordination.k8s.io"], resources: ["leases"] };
  await grant("operator", { ...leases, verbs: ["get", "create", "update"] });
  await free.sees("a");
  expect([starting.settled, blocked.seen]).toEqual([false, []]);
  await grant("operator", readOnly);
  await starting.promise;
  await blocked.sees("a");
});

test("a controller waits for its CRD, empties when that goes, resumes, and can always be stopped", async () => {
  const { newManager, put, client, namespace, log: logger } = await stage(cluster);
  const group = `${namespace}.manager.example.com`;
  const Widget = defineResource({
    group,
    version: "v1",
    kind: "Widget",
    plural: "widgets",
    spec: z.object({}),
  });
  const install = async (name) => {
    await installCrds(client, [Widget]);
    await expect.poll(() => client.create(Widget, { metadata: { namespace, name }, spec: {} })).toBeDefined();
  };
  const uninstall = async () => {
    await client.delete(CustomResourceDefinition, `widgets.${group}`);
    await expect.poll(() => client.get(CustomResourceDefinition, `widgets.${group}`)).toBeUndefined();
  };
  await put("a");
  // With neither plural nor scope, both come from discovery.
  const widgets = recorder("widgets", { for: defineKind({ apiVersion: `${group}/v1`, kind: "Widget" }) });
  const other = recorder("other");
  const manager = newManager().add(widgets.controller, other.controller);
  const starting = track(manager.start());
  await other.sees("a");
  await expect.poll(() => logger.text("warn")).toMatch(/Waiting for the CRD of .*Widget/);
  expect(starting.settled).toBe(false);
  await install("first");
  await starting.promise;
  await widgets.sees("first");

  logger.lines.length = 0;
  const informer = manager.engine.list()[0].informer(Widget);
  await uninstall();
  await expect.poll(() => informer.list()).toEqual([]);
  await expect.poll(() => logger.text("info")).toMatch(/no longer served/);
  await install("second");
  await widgets.sees("second");
  expect(logger.text("error")).toBe("");

  await uninstall();
  await manager.engine.stop("widgets");
  expect([manager.engine.error("widgets"), manager.cache.sharedInformers.length]).toEqual([undefined, 1]);
});
