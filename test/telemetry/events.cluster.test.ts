import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { defineController, TerminalError } from "keelson";
import { ClusterRole, ConfigMap, EventsEvent } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../src/core/clock.js";
import { EventRecorder } from "../../src/telemetry/events/recorder.js";
import { useCluster } from "../support/cluster.js";
import { managerIn } from "./support.js";

const cluster = useCluster();
const eventsIn = (namespace) => cluster.client.list(EventsEvent, { namespace });
const noting = (reconcile) =>
  defineController({ name: "noting", for: { resource: ConfigMap, labels: "mine" }, reconcile });
const make = (metadata) =>
  cluster.client.create(ConfigMap, { metadata: { ...metadata, labels: { mine: "" } } });

async function relayed() {
  const relay = await startRelay(cluster.config);
  onTestFinished(() => relay.stop());
  return { relay, ...(await managerIn(cluster, { config: relay.config })) };
}

test("a terminal error shows in kubectl describe", async () => {
  const { manager, namespace, at } = await managerIn(cluster);
  await make(at("a"));
  await manager.add(noting(() => Promise.reject(new TerminalError("No such region")))).start();
  await expect.poll(() => eventsIn(namespace)).toHaveLength(1);

  const args = ["--kubeconfig", cluster.kubeconfigPath, "describe", "-n", namespace, "configmap/a"];
  const { stdout } = await promisify(execFile)(cluster.kubectl ?? "kubectl", args);
  expect(stdout).toMatch(/Warning +TerminalError +\S+ +noting +No such region/);
});

test("repeats make one series, even if it expires, and a stop writes the last count", async () => {
  // A busy machine may need longer for the last writes than a stop allows them.
  const clock = { ...systemClock, after: (ms, callback) => systemClock.after(ms * 30, callback) };
  const { manager, namespace, at } = await managerIn(cluster, { clock });
  let runs = 0;
  await make(at("a"));
  manager.add(
    noting((_, ctx) => {
      for (let n = 0; n < 5; n++) ctx.event("Normal", "Seen", "again");
      runs++;
    }),
  );
  await manager.start();
  await expect.poll(() => eventsIn(namespace)).toMatchObject([{ series: { count: 5 } }]);

  await cluster.client.deleteAll(EventsEvent, { namespace });
  await cluster.client.patch(ConfigMap, at("a"), { merge: { data: { a: "b" } } });
  await expect.poll(() => runs).toBe(2);
  await manager.stop();
  await expect.poll(() => eventsIn(namespace)).toMatchObject([{ reason: "Seen", series: { count: 10 } }]);
});

test("the server accepts awkward names, reasons and notes", async () => {
  const { client } = cluster;
  const name = `Events:test.-${"x".repeat(240)}`;
  const regarding = await client.create(ClusterRole, { metadata: { name } });
  const recorder = new EventRecorder(client.env);
  onTestFinished(() => recorder.close());
  const event = { controller: "handlers: v1/Pod", regarding, type: "Normal", reason: "R".repeat(500) };
  for (const note of ["🙂".repeat(2000), 42, new Error("boom")]) recorder.record({ ...event, note }, client);

  const notes = async () =>
    (await eventsIn("default")).filter((each) => each.regarding.name === name).map(({ note }) => note);
  await expect.poll(async () => (await notes()).sort()).toEqual(["42", "boom", `${"🙂".repeat(255)}…`]);
});

test("a missing permission warns once, with the remedy", async () => {
  const { manager, relay, logger, at } = await relayed();
  relay.fail({ resource: "events" }, 403);
  for (const name of ["a", "b", "c"]) await make(at(name));
  await manager.add(noting((_, ctx) => ctx.event("Normal", "Seen"))).start();
  await expect.poll(() => logger.text().match(/Cannot write Events/g)).toHaveLength(3);
  expect(logger.text("warn").match(/Allow "create" and "patch" on "events"/g)).toHaveLength(1);
});

test("Events that the server never answers hold up neither runs nor the stop", async () => {
  const { manager, relay, at } = await relayed();
  const held = relay.holdRequests({ resource: "events" });
  let runs = 0;
  await make(at("a"));
  manager.add(
    noting((_, ctx) => {
      ctx.event("Normal", "Seen", `run ${++runs}`);
      if (runs < 20) ctx.requeueAfter(0);
    }),
  );
  await manager.start();
  await expect.poll(() => [runs, held.hits]).toEqual([20, 4]);
  await manager.stop();
});
