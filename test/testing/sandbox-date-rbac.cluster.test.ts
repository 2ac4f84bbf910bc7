import { defineController } from "keelson";
import { ClusterRole, ClusterRoleBinding, ConfigMap, Lease, Namespace, Secret } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { expect, test } from "vitest";
import { silence } from "../../src/core/logger.js";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();
const hour = 3_600_000;
const go = { metadata: { name: "go" } };
const controller = (reconcile, more) => defineController({ name: "c", for: ConfigMap, reconcile, ...more });

/** Notes the date at each run, and asks for another on the next full hour. */
const hourly =
  (seen) =>
  ({ manager }) => [
    controller((_, ctx) => {
      const now = manager.env.clock.date();
      seen.push(now.toISOString().slice(0, 16));
      ctx.requeueAfter(hour - (now.getTime() % hour));
    }),
  ];

test("the date moves with setDate and advance, fires timers, and leaves a Lease alone", async () => {
  const seen = [];
  await using t = await startSandbox({
    controllers: hourly(seen),
    manager: { leaderElection: { name: "lead" } },
  });
  const lease = await t.client.get(Lease, "lead");
  await t.setDate(new Date("2040-01-01T00:30Z"));
  await t.client.create(ConfigMap, go);
  await t.setDate(new Date("2040-01-01T01:00Z"));
  await t.advance(hour / 2);
  await t.advance(hour / 2);
  await t.setDate(new Date("2001-01-01T00:10Z"));
  expect(seen).toEqual(["2040-01-01T00:30", "2040-01-01T01:00", "2040-01-01T02:00"]);
  expect((await t.client.get(Lease, "lead")).spec.acquireTime).toBe(lease.spec.acquireTime);
});

test("a new operator reads the date that was set, and without one advance leaves the date alone", async () => {
  const seen = [];
  await using t = await startSandbox({ controllers: hourly(seen) });
  await t.client.create(ConfigMap, go);
  await t.advance(1000 * hour);
  expect(Date.parse(`${seen.at(-1)}Z`)).toBeLessThanOrEqual(Date.now());
  await t.setDate(new Date("2001-01-01T00:10Z"));
  await t.restart();
  expect(seen.at(-1)).toBe("2001-01-01T00:10");
});

test("a missing permission fails the test, even if the operator catches the refusal", async () => {
  const peek = (_, ctx) => ctx.client.get(Secret, "key").catch(() => {});
  await using t = await startSandbox({ controllers: [controller(peek)], rbac: true, logger: silence });
  await t.client.create(ConfigMap, go);
  await expect(t.settle()).rejects.toThrow(
    /generated RBAC does not allow:\n.*cannot get resource "secrets".*\n.*"permissions"/,
  );
});

test("declared permissions hold from the first request, and cluster-wide roles go at the stop", async () => {
  const reconcile = async (_, ctx) => {
    await Promise.all([ctx.client.get(Secret, "key"), ctx.client.get(Namespace, "default")]);
    ctx.event("Normal", "Seen");
  };
  await using t = await startSandbox({
    controllers: [controller(reconcile, { permissions: [{ resource: Secret, verbs: ["get"] }] })],
    rbac: { permissions: [{ resource: Namespace, verbs: ["get"] }] },
    manager: { leaderElection: { name: "lead" } },
    logger: silence,
  });
  // An injected refusal is not RBAC's.
  t.relay.fail({ resource: "secrets", times: 1 }, 403);
  await t.client.create(ConfigMap, go);
  await t.settle();
  expect(t.relay.requests({ when: ({ status }) => status === 403 })).toHaveLength(1);

  const roles = async () =>
    (await Promise.all([ClusterRole, ClusterRoleBinding].map((kind) => cluster.client.list(kind))))
      .flat()
      .filter(({ metadata }) => metadata.name.includes(t.namespace));
  expect(await roles()).toHaveLength(2);
  await t.stop();
  expect(await roles()).toEqual([]);
});

test("a controller with an account of its own has only that account's permissions", async () => {
  const own = controller((_, ctx) => ctx.client.get(Secret, "key"), { serviceAccount: "worker" });
  const rbac = { permissions: [{ resource: Secret, verbs: ["get"] }] };
  await using t = await startSandbox({ controllers: [own], rbac, logger: silence });
  await t.client.create(ConfigMap, go);
  await expect(t.settle()).rejects.toThrow(`${t.namespace}:worker" cannot get resource "secrets"`);
});

test("bad options are refused with their remedy", async () => {
  await expect(startSandbox({ kubelet: { log() {} } })).rejects.toThrow('kubelet: unknown option "log"');
  await expect(startSandbox({ kubelet: { exec: "ok" } })).rejects.toThrow("kubelet.exec must be a function");
  await expect(startSandbox({ rbac: { permissions: "all" } })).rejects.toThrow(
    "permissions must be an array",
  );
  await using t = await startSandbox();
  await expect(t.setDate("2030-01-01")).rejects.toThrow("give a valid Date");
  await expect(t.finishJobs({ exitCode: 256 })).rejects.toThrow("at most 255");
  await expect(t.finishJobs({ fail: true })).rejects.toThrow("name, exitCode");
});
