// A stream that is opened through ctx.client ends with its run, however the run ends.
import { once } from "node:events";
import { connect } from "node:net";
import { defineController, TerminalError } from "keelson";
import { ConfigMap, Pod } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { expect, test } from "vitest";
import { whenAborted } from "../../src/core/async.js";
import { silence } from "../../src/core/logger.js";
import { useCluster } from "../support/cluster.js";
import { collect, failure } from "./support.js";

useCluster();

const registrations = {
  controller: (work) => [defineController({ name: "streams", for: ConfigMap, reconcile: work })],
  "handler chain": (work) => {
    return ({ manager }) => {
      manager.handlers.add(ConfigMap, "streams", (_, object, ctx) => work(object, ctx));
      return [];
    };
  },
};

test.for([
  ["controller", "returns"],
  ["controller", "throws"],
  ["handler chain", "returns"],
  ["handler chain", "throws"],
])("the streams of a %s end when it %s", async ([owner, ending]) => {
  const signals = [];
  const stay = ({ signal }) => (signals.push(signal), whenAborted(signal));
  const kubelet = {
    exec: stay,
    attach: stay,
    portForward: stay,
    logs: ({ signal }) => (signals.push(signal), { lines: ["first"] }),
  };
  let left;
  async function work(object, { client }) {
    if (object?.metadata.name !== "go") return;
    const pod = { name: "db", namespace: object.metadata.namespace };
    const forward = await client.portForward(pod, 5432);
    const local = connect(forward.port, forward.host).on("error", () => undefined);
    const lines = client.logs(pod, { follow: true })[Symbol.asyncIterator]();
    await lines.next();
    const connection = await client.connect(pod, 5432);
    const errors = [
      client.exec(pod, ["sleep"]),
      (await client.spawn(pod, ["sleep"])).exitCode,
      (await client.attach(pod)).exitCode,
      collect(connection),
      lines.next(),
    ].map(failure);
    await expect.poll(() => signals.map(({ aborted }) => aborted)).toEqual(Array(6).fill(false));
    left = { client, pod, forward, errors, closed: once(local.resume(), "close") };
    if (ending === "throws") throw new TerminalError("on purpose");
  }
  await using t = await startSandbox({ kubelet, controllers: registrations[owner](work), logger: silence });
  const spec = { containers: [{ name: "main", image: "db" }] };
  await t.client.create(Pod, { metadata: { name: "db" }, spec });
  await t.runPods();
  await t.client.create(ConfigMap, { metadata: { name: "go" } });
  await expect.poll(() => left).toBeDefined();

  const { client, pod, forward, errors, closed } = left;
  const late = [client.exec(pod, ["late"]), client.portForward(pod, 80), collect(client.logs(pod))];
  for (const error of await Promise.all([...errors, ...late.map(failure)]))
    expect(error.message).toBe("This run has ended, and its streams with it.");
  await closed;
  await expect(once(connect(forward.port, forward.host), "connect")).rejects.toThrow("ECONNREFUSED");
  await expect.poll(() => signals.map(({ aborted }) => aborted)).toEqual(Array(6).fill(true));
  // Other calls outlive the run, as they always have.
  expect(await client.get(Pod, pod)).toBeDefined();
});
