import { Deployment } from "keelson/kinds";
import { explore, startSandbox } from "keelson/testing";
import { beforeAll, expect, test } from "vitest";
import { useCluster } from "../../test/support/cluster.js";
import { recordingLogger } from "../../test/support/recording-logger.js";
import { Rollout, rollout } from "./operator.js";

const cluster = useCluster();
// A sandbox would install it too, but with a restart of the garbage collector, which a Rollout does not need.
beforeAll(() => cluster.serve(Rollout));

const sample = new URL("sample.yaml", import.meta.url);
const [canary, production] = [{ labels: { stage: "canary" } }, { labels: { stage: "production" } }];

const setImage = (t, image) => t.client.patch(Rollout, "shop", { merge: { spec: { image } } });

/** The Ready condition's reason, and for each member its state and the image that it really has. */
async function report(t) {
  const { status } = await t.client.get(Rollout, "shop");
  const members = Object.entries(t.members).map(async ([name, { client }]) => {
    const image = (await client.get(Deployment, "shop"))?.spec.template.spec.containers[0].image;
    return `${status.clusters.find((each) => each.name === name)?.state ?? "-"} ${image ?? "-"}`;
  });
  return [status.conditions.find(({ type }) => type === "Ready").reason, ...(await Promise.all(members))];
}

test("with only the generated RBAC, a wave waits for the one before, and follows the labels", async () => {
  const members = { first: canary, east: production };
  await using t = await startSandbox({ controllers: [rollout], members, rbac: true });
  await t.load(sample);
  await t.settle();
  expect(await report(t)).toEqual(["InProgress", "InProgress shop:1", "Waiting -"]);
  await t.runPods();
  expect(await report(t)).toEqual(["RolledOut", "Ready shop:1", "Ready shop:1"]);

  await setImage(t, "shop:2");
  await t.settle();
  expect(await report(t)).toEqual(["InProgress", "InProgress shop:2", "Waiting shop:1"]);
  await t.members.first.runPods();
  expect(await report(t)).toEqual(["InProgress", "Ready shop:2", "InProgress shop:2"]);

  t.members.east.relabel({});
  await t.settle();
  expect(await report(t)).toEqual(["RolledOut", "Ready shop:2", "- -"]);
});

test("a cluster that is unreachable or refuses holds up later waves, but not its own", async () => {
  const members = { a: canary, b: canary, east: production };
  await using t = await startSandbox({ controllers: [rollout], members, logger: recordingLogger() });
  await t.load(sample);
  await t.runPods();

  const heal = t.members.a.relay.blackHole();
  await t.settle();
  expect(await report(t)).toEqual(["Unreachable", "Unreachable shop:1", "Ready shop:1", "Waiting shop:1"]);
  await setImage(t, "shop:2");
  await t.runPods();
  expect(await report(t)).toEqual(["Unreachable", "Unreachable shop:1", "Ready shop:2", "Waiting shop:1"]);

  const allow = t.members.a.relay.fail({ verb: "apply" }, 403);
  heal();
  await expect(t.settle()).rejects.toThrow("403");
  expect((await report(t)).slice(1)).toEqual(["Failed shop:1", "Ready shop:2", "Waiting shop:1"]);
  allow();
  await t.runPods();
  expect(await report(t)).toEqual(["RolledOut", "Ready shop:2", "Ready shop:2", "Ready shop:2"]);
});

test("outages and crashes change nothing about the outcome", async () => {
  const only = ["outage:first:2", "outage-restart:east:2", "crash:east:apply:deployments:1"];
  const { passed } = await explore({
    controllers: [rollout],
    members: { first: canary, east: production },
    only,
    onProgress() {},
    async scenario(t) {
      await t.load(sample);
      await t.runPods();
      await setImage(t, "shop:2");
      await t.runPods();
    },
  });
  expect(passed.toSorted()).toEqual(only.toSorted());
});
