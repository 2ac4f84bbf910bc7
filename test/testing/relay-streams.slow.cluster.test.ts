// Upgraded connections through the relay, and explore's cases for an exec.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { ConnectionError, defineController, ForbiddenError, NotFoundError } from "keelson";
import { ConfigMap, Pod } from "keelson/kinds";
import { explore, startRelay, startSandbox } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { deferred } from "../../src/core/async.js";
import { clientFor, failure } from "../client/support.js";
import { useCluster } from "../support/cluster.js";
import { ManualClock } from "../support/manual-clock.js";

const cluster = useCluster();
const pod = { metadata: { name: "db" }, spec: { containers: [{ name: "main", image: "db" }] } };
const execs = { subresource: "exec" };

async function start(kubelet, options) {
  const t = await startSandbox({ kubelet });
  onTestFinished(() => t.stop());
  await t.client.create(Pod, pod);
  await t.runPods();
  const relay = await startRelay({ ...cluster.config, namespace: t.namespace }, options);
  onTestFinished(() => relay.stop());
  return { relay, client: clientFor(relay.config) };
}

test.skipIf(!cluster.kubectl).each(["true", "false"])(
  "kubectl execs through it with WebSockets %s, and the hook comes when the command has run",
  async (webSockets) => {
    const steps = [];
    const { relay } = await start({
      async exec({ stdin, stdout }) {
        await pipeline(stdin, stdout);
        steps.push("ran");
        return { exitCode: 3 };
      },
    });
    relay.afterSuccess(execs, () => steps.push("hook"));
    const env = { ...process.env, KUBECTL_REMOTE_COMMAND_WEBSOCKETS: webSockets };
    const args = [`--kubeconfig=${relay.kubeconfigPath}`, "exec", "-i", "db", "--", "cat", "hunter2"];
    const child = spawn(cluster.kubectl, args, { env });
    const input = randomBytes(2 << 20);
    child.stdin.end(input);
    const [output, [code]] = await Promise.all([buffer(child.stdout), once(child, "close")]);
    expect([output.equals(input), code, steps]).toEqual([true, 3, ["ran", "hook"]]);
    expect(relay.requests(execs)).toMatchObject([{ verb: "get", name: "db", status: 101 }]);
    expect(relay.writes()).toEqual([]);
    expect(JSON.stringify(relay.requests())).not.toContain("hunter2");
    await expect.poll(() => relay.connections).toBe(0);
  },
);

test.each([true, false])("faults strike an exec, with http2 %s", async (http2) => {
  let runs = 0;
  // Bytes that look like a Status must not be taken for one, wherever the frames are cut.
  const stdout = "\x03".repeat(100_000);
  const { relay, client } = await start({ exec: () => (runs++, { stdout }) }, { http2 });
  const exec = () => client.exec("db", ["promote", "x".repeat(100_000)]);

  relay.fail({ ...execs, times: 1 }, 403);
  await expect(exec()).rejects.toThrow(ForbiddenError);
  await expect(client.exec("absent", ["ls"])).rejects.toThrow(NotFoundError);
  const arrived = deferred();
  relay.beforeRequest({ ...execs, times: 1 }, () => arrived.resolve());
  const send = relay.holdRequests(execs);
  const held = exec();
  await arrived.promise;
  expect(runs).toBe(0);
  send();
  expect([(await held).exitCode, runs]).toEqual([0, 1]);

  relay.loseReplies({ ...execs, times: 1 });
  const lost = await failure(exec());
  expect([lost.constructor, runs]).toEqual([ConnectionError, 2]);
  expect(lost.message).toContain("may have run");

  const tell = relay.holdReplies(execs);
  const process = await client.spawn("db", ["promote"]);
  let [size, hasEnded] = [0, false];
  process.stdout.on("data", ({ length }) => (size += length)).on("end", () => (hasEnded = true));
  await expect.poll(() => [tell.hits, size, hasEnded]).toEqual([1, stdout.length, false]);
  tell();
  expect(await process.exitCode).toBe(0);
});

test("a caller's own token is passed on, and not replaced", async () => {
  const { relay } = await start({ exec: () => ({}) });
  const stranger = clientFor({ ...relay.config, user: { token: "not-a-known-token" } });
  expect(await failure(stranger.exec("db", ["ls"]))).toMatchObject({ code: 401 });
});

test("a stalled stream is found dead, and stopping closes the rest at both ends", async () => {
  const signals = [];
  const { relay, client } = await start({
    exec: ({ signal }) => (signals.push(signal), once(signal, "abort").then(() => ({}))),
    portForward: ({ signal, socket }) => (signals.push(signal), socket.pipe(socket)),
  });
  const clock = new ManualClock();
  const stalled = await clientFor(relay.config, { clock }).spawn("db", ["sleep"]);
  await expect.poll(() => signals.length).toBe(1);
  relay.stallConnections();
  await clock.advance(30_000);
  await expect(stalled.exitCode).rejects.toThrow(/stopped answering pings/);

  const [sleeper, echo] = [await client.spawn("db", ["sleep"]), await client.connect("db", 7)];
  echo.write("hello");
  expect(String(await once(echo, "data"))).toBe("hello");
  await expect.poll(() => signals.length).toBe(3);
  await relay.stop();
  await expect(sleeper.exitCode).rejects.toThrow(ConnectionError);
  await expect(text(echo)).rejects.toThrow(ConnectionError);
  await expect.poll(() => signals.map(({ aborted }) => aborted)).toEqual([true, true, true]);
});

/** Explores an operator that should add one user to a database. The careless one does not look first. */
function exploreUsers({ isCareful, only }) {
  const users = new Map();
  const controller = defineController({
    name: "users",
    for: ConfigMap,
    async reconcile({ metadata, data }, ctx) {
      if (metadata.name !== "wanted") return;
      const run = (command) => ctx.client.exec({ ...metadata, name: "db" }, [command]);
      if (isCareful ? (await run("count")).stdout !== "0" : data?.done) return;
      await run("add");
      if (!isCareful) await ctx.client.patch(ConfigMap, metadata, { merge: { data: { done: "yes" } } });
    },
  });
  return explore({
    controllers: [controller],
    kubelet: {
      exec({ pod: { namespace }, command }) {
        users.set(namespace, (users.get(namespace) ?? 0) + (command[0] === "add" ? 1 : 0));
        return { stdout: String(users.get(namespace)) };
      },
    },
    async scenario(t) {
      await t.client.create(Pod, pod);
      await t.runPods();
      await t.client.create(ConfigMap, { metadata: { name: "wanted" } });
    },
    outside: ({ namespace }) => ({ users: users.get(namespace) }),
    only,
    onProgress: () => undefined,
  });
}

test("explore strikes at each exec, and takes one that is repeated for no unrest", async () => {
  const only = ["crash", "lost-reply", "refused", "crash-before"].map((fault) => `${fault}:exec:pods:2`);
  expect(await exploreUsers({ isCareful: true, only })).toMatchObject({ passed: only, skipped: [] });
});

test("explore finds a command that runs twice after a crash or a lost reply", async () => {
  const only = ["crash", "lost-reply", "refused"].map((fault) => `${fault}:exec:pods:1`);
  const error = await failure(exploreUsers({ isCareful: false, only }));
  expect(error.cases).toEqual(only.slice(0, 2));
  expect(error.message).toContain("the operator crashes just after exec no. 1 of pods (db)");
});
