// Three real control planes: the shared one is home, and each member has its own.
import { readFile } from "node:fs/promises";
import { defineController, defineResource } from "keelson";
import { ClusterRoleBinding, ConfigMap, EventsEvent, Namespace, Secret, ServiceAccount } from "keelson/kinds";
import { startCluster, startRelay, startSandbox } from "keelson/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { recordingLogger } from "../support/recording-logger.js";
import { child, valueOf } from "../support/stage.js";

const planes = {};
beforeAll(async () => {
  const start = async (name) => (planes[name] = await startCluster({ controllerManager: false }));
  await Promise.all(["east", "west"].map(start));
});
afterAll(() => Promise.all(Object.values(planes).map((plane) => plane.stop())));

/** The child's name is generated, so a second one would not be refused as a namesake. */
const spreader = defineController({
  name: "spreader",
  for: ConfigMap,
  fleet: { owns: [Secret] },
  async reconcile({ data: { value } }, ctx) {
    const spread = async (member) => {
      const [made] = await member.owned(Secret);
      const { data } = child("", value);
      if (!made) await member.create(Secret, { metadata: { generateName: "x-" }, data });
      else if (valueOf(made) !== value) await member.patch(Secret, made.metadata.name, { merge: { data } });
    };
    const members = (await ctx.clusters()).filter(({ isReachable }) => isReachable);
    for (const { reason } of await Promise.allSettled(members.map(spread))) if (reason) throw reason;
  },
});

const put = ({ client }, value) => client.apply(ConfigMap, { metadata: { name: "app" }, data: { value } });
const childrenIn = ({ client, namespace }) => client.list(Secret, { namespace });
const valuesIn = (...places) =>
  Promise.all(places.map(async (each) => (await childrenIn(each)).map(valueOf)));

test("joining, leaving, an outage across a restart and a deletion in an outage leave no orphan or duplicate", async () => {
  const members = { east: { cluster: planes.east }, west: { cluster: planes.west, joined: false } };
  const logger = recordingLogger();
  await using t = await startSandbox({ controllers: [spreader], members, logger, rbac: true });
  const { east, west } = t.members;
  const settled = () => t.settle().then(() => valuesIn(t, east, west));
  const uids = async () =>
    (await Promise.all([east, west].map(childrenIn))).flat().map(({ metadata }) => metadata.uid);

  await put(t, "1");
  expect(await settled()).toEqual([[], ["1"], []]);
  west.join();
  expect(await settled()).toEqual([[], ["1"], ["1"]]);
  const first = await uids();

  east.leave();
  await t.settle();
  await put(t, "2");
  expect(await settled()).toEqual([[], ["1"], ["2"]]);
  east.join();
  expect(await settled()).toEqual([[], ["2"], ["2"]]);

  let heal = west.relay.blackHole();
  await put(t, "3");
  await t.settle();
  await t.restart();
  expect(await settled()).toEqual([[], ["3"], ["2"]]);
  heal();
  expect(await settled()).toEqual([[], ["3"], ["3"]]);
  expect(await uids()).toEqual(first);

  heal = east.relay.blackHole();
  await t.client.delete(ConfigMap, "app");
  await t.settle();
  await t.restart();
  expect(await settled()).toEqual([[], ["3"], []]);
  expect((await t.client.get(ConfigMap, "app")).metadata.finalizers).toEqual([
    "keelson.dev/clusters-spreader",
  ]);
  heal();
  expect(await settled()).toEqual([[], [], []]);
  expect([await t.client.get(ConfigMap, "app"), logger.text("error")]).toEqual([undefined, ""]);
});

test("a child whose reply an outage swallows is found after a restart, and not made again", async () => {
  const members = { east: { cluster: planes.east } };
  await using t = await startSandbox({ controllers: [spreader], members, logger: recordingLogger() });
  const { east } = t.members;
  east.relay.afterSuccess({ verb: "create", times: 1 }, () => east.relay.blackHole());
  await put(t, "1");
  await t.settle();
  await t.restart();
  east.relay.heal();
  await t.settle();
  expect([await valuesIn(east), east.relay.writes().length]).toEqual([[["1"]], 1]);
});

test("a cluster joins by Secret, and a rotated token takes over with no new list", async () => {
  const [labels, logger] = [{ "control-planes.test/cluster": "true" }, recordingLogger()];
  await using relay = await startRelay(planes.east.config);
  await using t = await startSandbox({
    controllers: [spreader],
    manager: { fleet: { secrets: { labels } } },
    logger,
  });
  const { namespace } = t;
  const { client } = planes.east;
  const values = async () => (await valuesIn({ client, namespace })).flat();
  await client.create(Namespace, { metadata: { name: namespace } });
  const enrol = async (name) => {
    const metadata = { namespace, name };
    await client.create(ServiceAccount, { metadata });
    await client.create(ClusterRoleBinding, {
      metadata: { name },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" },
      subjects: [{ kind: "ServiceAccount", ...metadata }],
    });
    const { status } = await client.create(ServiceAccount, { metadata, spec: {} }, { subresource: "token" });
    const kubeconfig = JSON.parse(await readFile(relay.kubeconfigPath, "utf8"));
    kubeconfig.users[0].user = { token: status.token };
    const stringData = { kubeconfig: JSON.stringify(kubeconfig) };
    await t.client.apply(Secret, { metadata: { name: "east", labels }, stringData });
    return status.token;
  };
  await put(t, "1");
  const old = await enrol("old");
  await expect.poll(values).toEqual(["1"]);
  await t.settle();

  relay.clearRequests();
  const token = await enrol("new");
  await expect.poll(() => t.manager.fleet.members[0].config.user.token === token).toBe(true);
  relay.fail({ token: old }, 401);
  relay.endWatches();
  await expect.poll(() => relay.requests({ verb: "watch" }).map(({ status }) => status)).toEqual([200]);
  // Only the resumed watch can tell of this.
  await client.patch(Secret, (await childrenIn({ client, namespace }))[0].metadata, {
    merge: { data: child("", "drift").data },
  });
  await expect.poll(values).toEqual(["1"]);
  const isList = ({ verb, query }) => verb === "list" || query.sendInitialEvents === "true";
  expect(relay.requests({ when: isList })).toEqual([]);

  await t.client.delete(ConfigMap, "app");
  await t.settle();
  expect([await values(), logger.text("warn", "error")]).toEqual([[], ""]);
});

test("namesakes have their own status, finalizers and Events, and a member without the CRD holds up no other", async () => {
  const Sign = defineResource({
    group: "control-planes.test",
    version: "v1",
    kind: "Sign",
    plural: "signs",
    spec: z.object({ text: z.string() }),
    status: z.object({ shown: z.string().optional() }),
  });
  const cleaned = [];
  const controller = defineController({
    name: "sign",
    for: Sign,
    runsIn: "fleet",
    reconcile({ spec }, ctx) {
      ctx.setStatus({ shown: `${spec.text} in ${ctx.clusterName}` });
      ctx.event("Normal", "Shown", spec.text);
    },
    finalizer: {
      name: "control-planes.test/sign",
      cleanup: ({ spec }, ctx) => cleaned.push([ctx.clusterName, spec.text]),
    },
  });
  const members = { east: { cluster: planes.east }, west: { cluster: planes.west, crds: [] } };
  await using t = await startSandbox({ controllers: [controller], members, logger: recordingLogger() });
  const { east, west } = t.members;
  const create = ({ client }, text) => client.create(Sign, { metadata: { name: "door" }, spec: { text } });
  const look = async ({ client, namespace }) => {
    const sign = await client.get(Sign, "door");
    const notes = (await client.list(EventsEvent, { namespace })).map(({ note }) => note);
    return [sign?.status.shown, sign?.metadata.finalizers, notes];
  };
  const finalizers = ["control-planes.test/sign"];

  await create(east, "open");
  await t.settle();
  expect(await look(east)).toEqual(["open in east", finalizers, ["open"]]);
  for (const { client } of [t, west]) await expect(client.list(Sign)).rejects.toThrow("Sign");

  await planes.west.install(Sign);
  await create(west, "shut");
  await t.settle();
  await east.client.delete(Sign, "door");
  await t.settle();
  expect([await look(east), await look(west), cleaned]).toEqual([
    [undefined, undefined, ["open"]],
    ["shut in west", finalizers, ["shut"]],
    [["east", "open"]],
  ]);
  expect(await t.client.list(EventsEvent, { namespace: t.namespace })).toEqual([]);
});
