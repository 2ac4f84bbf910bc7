import { createHash } from "node:crypto";
import { defineController, defineResource } from "keelson";
import { ConfigMap, Secret, Service } from "keelson/kinds";
import { ExplorationError, explore } from "keelson/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { flawedOperators, Order } from "./flawed-operators.js";

// A limit for a hang: each test here starts several sandboxes, one after another.
vi.setConfig({ testTimeout: 600_000 });

const onProgress = () => undefined;
const place = (t) => t.client.create(Order, { metadata: { name: "a" }, spec: {} });
const controller = (options) => defineController({ name: "order", for: Order, ...options });

test("a failure says how to replay its one case", async () => {
  const lines = [];
  const only = "crash:create:configmaps:1";
  const options = { ...flawedOperators[1].make(false), only, onProgress: (line) => lines.push(line) };
  const error = await explore(options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ExplorationError);
  expect(error.message).toBe(`Fault: the operator crashes just after create no. 1 of configmaps (first).
The end state differs from a clean run's:
  - ConfigMap second is missing
To replay it, add only: "${only}"`);
  expect(lines.filter((line) => line.startsWith("["))).toEqual([`[1/1] ${only}: FAILED`]);
});

test("no report shows a Secret's value, even where it was copied to", async () => {
  const lives = new Map();
  const controllers = ({ namespace }) => {
    lives.set(namespace, (lives.get(namespace) ?? 0) + 1);
    const password = `hunter-${lives.get(namespace)}`;
    const reconcile = async (_, ctx) => {
      await ctx.apply(Secret, { metadata: { name: "a" }, stringData: { password } });
      await ctx.apply(ConfigMap, { metadata: { name: "a" }, data: { url: `db://me:${password}@host` } });
    };
    return [controller({ owns: [Secret, ConfigMap], reconcile })];
  };
  const { message } = await explore({ controllers, scenario: place, only: "down", onProgress }).catch(
    (e) => e,
  );
  expect(message).toContain("Secret a: data.password is <hidden>, but should be <hidden>");
  expect(message).toContain('ConfigMap a: data.url is "db://me:<hidden>@host"');
  expect(message).not.toMatch(/hunter|aHVudGVy/);
});

test("a report's own words stay, as a gap in them would tell a Secret's value", async () => {
  let runs = 0;
  const scenario = async (t) => {
    await t.client.create(Secret, { metadata: { name: "a" }, stringData: { word: "second" } });
    if (++runs === 2) await t.client.create(Secret, { metadata: { name: "b" } });
  };
  const controllers = [controller({ reconcile: () => undefined })];
  await expect(explore({ controllers, scenario, onProgress })).rejects.toThrow(
    "A second run ends differently",
  );
});

test("what varies anyway is no difference, and values that clean runs disagree on are reported", async () => {
  const reconcile = async ({ metadata: { uid, namespace } }, ctx) => {
    const hash = createHash("sha256").update(uid).digest("hex").slice(0, 8);
    const spec = { type: "NodePort", ports: [{ port: 80 }] };
    const service = await ctx.apply(Service, { metadata: { name: "a" }, spec });
    const data = { url: `http://${service.spec.clusterIP}:80/${namespace}/${uid}`, salt: hash.slice(1) };
    await ctx.apply(ConfigMap, { metadata: { name: `a-${hash}` }, data });
  };
  const controllers = [controller({ owns: [ConfigMap, Service], reconcile })];
  expect(await explore({ controllers, scenario: place, only: "down", onProgress })).toEqual({
    passed: ["down:1"],
    skipped: [],
    ignored: ["ConfigMap a-*: data.salt"],
  });
});

test("normalize leaves out what the scenario allows to differ", async () => {
  const normalize = ({ metadata }) => metadata.name !== "second";
  const options = {
    ...flawedOperators[1].make(false),
    only: "crash:create:configmaps:1",
    normalize,
    onProgress,
  };
  expect((await explore(options)).passed).toHaveLength(1);
});

test("a case is skipped if the scenario needs the very work that it holds back", async () => {
  const reconcile = (_, ctx) => ctx.apply(ConfigMap, { metadata: { name: "a" } });
  const scenario = async (t) => {
    await place(t);
    await t.settle();
    await t.client.patch(ConfigMap, "a", { merge: { data: { by: "hand" } } });
  };
  const controllers = [controller({ owns: [ConfigMap], reconcile })];
  const result = await explore({ controllers, scenario, only: "unseen", onProgress });
  expect(result).toMatchObject({ passed: ["unseen:2"], skipped: ["unseen:1"] });
});

test("runs that share cluster-scoped objects take turns, and each removes what it made", async () => {
  const group = "explore.testing.example.com";
  const Plan = defineResource({
    group,
    version: "v1",
    kind: "Plan",
    plural: "plans",
    scope: "Cluster",
    spec: z.object({}),
  });
  const finalizer = { name: "example.com/plan", cleanup: () => undefined };
  const controllers = [defineController({ name: "plan", for: Plan, finalizer, reconcile: () => undefined })];
  const scenario = (t) => t.client.create(Plan, { metadata: { name: "gold" }, spec: {} });
  const { passed } = await explore({ controllers, scenario, only: ["crash", "down"], onProgress });
  expect(passed).toEqual(["crash:patch:plans:1", "down:1"]);
});

test("mistakes are refused by name, and a signal ends it", async () => {
  const options = { controllers: [controller({ reconcile: () => undefined })], scenario: place, onProgress };
  await expect(explore({ ...options, scenario: undefined })).rejects.toThrow("scenario must be a function");
  await expect(explore({ ...options, workers: 2 })).rejects.toThrow('unknown option "workers"');
  await expect(explore({ ...options, only: "crush" })).rejects.toThrow(/no case is "crush".*lag:orders:1/);

  const abort = new AbortController();
  const scenario = () => new Promise(() => abort.abort(new Error("Enough")));
  await expect(explore({ ...options, scenario, signal: abort.signal })).rejects.toThrow("Enough");
});
