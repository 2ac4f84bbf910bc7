import { Cache, Client, defineController, Manager, UsageError } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { recordingLogger } from "../support/recording-logger.js";

// Nothing here gets as far as a request.
const config = { server: "https://127.0.0.1:1", namespace: "default" };
const controller = (name) => defineController({ name, for: ConfigMap, reconcile() {} });

test.each([
  [{ namespaces: "a" }, /unknown option "namespaces"/],
  [{ namespace: [] }, /at least one namespace/],
  [{ enabled: "*" }, /enabled must be an array/],
  [{ workers: 0 }, /workers must be a whole number/],
  [{ drainMs: -1 }, /drainMs/],
  [{ qps: "5" }, /qps/],
  [{ handlerWorkers: { ConfigMap: 2 } }, /handlerWorkers must be an array/],
  [{ handlerWorkers: [{ resource: "ConfigMap", workers: 2 }] }, /handlerWorkers/],
  [{ leaderElection: { name: "Bad Name" } }, /leaderElection: name/],
  [{ sharding: { name: "a", by: "uid" } }, /by must be/],
  [{ client: {} }, /client must be a Client/],
  [{ client: new Client({ config }) }, /give config to the client/],
  [{ client: new Client({ config }), cache: new Cache(new Client({ config })) }, /another client/],
])("bad options are refused by name: %#", (options, message) => {
  expect(() => new Manager({ config, ...options })).toThrow(message);
  expect(() => new Manager({ config, ...options })).toThrow(UsageError);
});

test("bad additions are refused", () => {
  const manager = new Manager({ config }).add(controller("a"));
  const run = () => {};
  expect(() => manager.add(controller("a"))).toThrow(/named "a" already/);
  for (const bad of [undefined, run, { run }, { name: "a", for: ConfigMap, reconcile: run }])
    expect(() => manager.add(bad)).toThrow(/takes a controller from defineController/);
  expect(() => manager.add({ name: "t", run, leader: true })).toThrow(/unknown option "leader"/);
  expect(() => manager.add({ name: "t", run, leaderOnly: "false" })).toThrow(/true or false/);
  expect(() => manager.add({ name: "s", listen: run })).toThrow(/close must be a function/);
  expect(() => manager.engine.start({ name: "a" })).toThrow(/defineController/);
  expect(() => manager.engine.start(controller("b"), { cache: {} })).toThrow(/must be a Cache/);
  expect(() => manager.handlers.add(ConfigMap, run)).toThrow(/give the handler a name/);
  expect(() => manager.handlers.enqueue(ConfigMap)).toThrow(/give a ref/);
  expect(() => manager.handlers.enqueue(ConfigMap, { name: "x" })).toThrow(/needs a namespace/);
});

test("an unknown name in enabled fails the start, and lists the names", async () => {
  const manager = new Manager({ config, enabled: ["*", "-bakup"] }).add(controller("backup"));
  await expect(manager.start()).rejects.toThrow(/"-bakup" names no controller.*backup/);
  await expect(manager.stopped).rejects.toThrow(UsageError);
});

test("a manager runs once", async () => {
  const manager = new Manager({ config });
  manager.engine.start(controller("held"));
  await Promise.all([manager.stop(), manager.stop(), manager.stopped]);
  expect(manager.engine.isRunning("held")).toBe(false);
  await expect(manager.start()).rejects.toThrow(/has stopped/);
  expect(() => manager.add(controller("a"))).toThrow(/before the start/);
  expect(() => manager.engine.start(controller("a"))).toThrow(/has stopped/);
  expect(() => manager.handlers.add(ConfigMap, "h", () => {})).toThrow(/has stopped/);
});

test("run with an aborted signal ends at once and leaves no signal handler", async () => {
  const before = process.listenerCount("SIGTERM");
  await new Manager({ config }).run({ signal: AbortSignal.abort() });
  expect(process.listenerCount("SIGTERM")).toBe(before);
});

test("shouldStart gets a log that names its controller", async () => {
  const logger = recordingLogger();
  const shouldStart = ({ log }) => (log.info("Asked"), false);
  const manager = new Manager({ config, logger });
  await manager.add(defineController({ name: "shy", for: ConfigMap, shouldStart, reconcile() {} })).start();
  await manager.stop();
  expect(logger.text("info")).toMatch(/Asked.*shy/);
});

test("a signal ends the wait for a handle's stop, but not the stop", async () => {
  const manager = new Manager({ config });
  const handle = manager.engine.start(controller("a"));
  await expect(handle.stop({ signal: AbortSignal.abort(new Error("enough")) })).rejects.toThrow("enough");
  expect(manager.engine.isRunning("a")).toBe(false);
  await manager.stop();
});
