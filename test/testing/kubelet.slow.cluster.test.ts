// The stand-in kubelet, behind the real API server, with the real kubectl as its caller.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { DaemonSet, Node, Pod } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();
const spec = { containers: [{ name: "main", image: "db", stdin: true }] };

async function start(kubelet) {
  const t = await startSandbox({ kubelet });
  onTestFinished(() => t.stop());
  await t.client.create(Pod, { metadata: { name: "db" }, spec });
  await t.runPods();
  return t;
}

function launch(t, args, env = {}) {
  const flags = [`--kubeconfig=${cluster.kubeconfigPath}`, `--namespace=${t.namespace}`];
  const child = spawn(cluster.kubectl, [...flags, ...args], { env: { ...process.env, ...env } });
  const closed = once(child, "close");
  onTestFinished(async () => {
    child.kill();
    await closed;
  });
  const lines = () => createInterface(child.stdout)[Symbol.asyncIterator]();
  return { child, closed, lines };
}

async function kubectl(t, args, { input, env } = {}) {
  const { child, closed } = launch(t, args, env);
  child.stdin.on("error", () => {}).end(input);
  const [bytes, stderr, [code]] = await Promise.all([buffer(child.stdout), text(child.stderr), closed]);
  return { bytes, stdout: bytes.toString(), stderr, code };
}

/** Opens one of the Pod's streams, and gathers the bytes of each channel. */
async function openChannels(t, path, version) {
  const { server, ca, user } = cluster.config;
  const url = `${server}/api/v1/namespaces/${t.namespace}/pods/db/${path}`;
  const headers = { authorization: `Bearer ${user.token}` };
  const socket = new WebSocket(url, `${version}.channel.k8s.io`, { ca, headers });
  const channels = {};
  socket.on(
    "message",
    (bytes) => (channels[bytes[0]] = (channels[bytes[0]] ?? "") + bytes.toString("latin1", 1)),
  );
  const closed = once(socket, "close").then(() => channels);
  await once(socket, "open");
  return {
    send: (channel, data) => socket.send(Buffer.from([channel, ...Buffer.from(data)])),
    socket,
    closed,
  };
}

describe.skipIf(!cluster.kubectl)("kubectl", () => {
  test.each([
    ["the translator", {}],
    ["SPDY alone", { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: "false" }],
  ])("exec through %s gives the outputs and the exit code", async (_, env) => {
    const t = await start({
      exec: async ({ pod, container, command, stdin }) => ({
        stdout: JSON.stringify({ pod, container, command, input: await text(stdin) }),
        stderr: "careful\n",
        exitCode: 3,
      }),
    });
    const command = ["psql", "-c", "select 'a&b=é' + 1", ""];
    const result = await kubectl(t, ["exec", "-i", "db", "--", ...command], { input: "hello", env });
    const pod = { name: "db", namespace: t.namespace };
    expect(JSON.parse(result.stdout)).toEqual({ pod, container: "main", command, input: "hello" });
    expect(result).toMatchObject({ stderr: "careful\ncommand terminated with exit code 3\n", code: 3 });
  });

  test("exec streams megabytes both ways", async () => {
    const input = randomBytes(3 << 20);
    const t = await start({
      exec: ({ command, stdin, stdout }) =>
        command[0] === "cat" ? pipeline(stdin, stdout) : { stdout: input },
    });
    for (const command of ["cat", "dump"]) {
      const flags = command === "cat" ? ["-i"] : [];
      const { bytes, code } = await kubectl(t, ["exec", ...flags, "db", "--", command], { input });
      expect([command, code, bytes.length, bytes.equals(input)]).toEqual([command, 0, input.length, true]);
    }
  });

  test("attach answers line by line, and its signal tells that the caller has gone", async () => {
    let gone;
    const t = await start({
      async attach({ stdin, stdout, signal }) {
        gone = once(signal, "abort");
        for await (const line of createInterface(stdin)) stdout.write(`${line.toUpperCase()}\n`);
        await gone;
        signal.throwIfAborted();
      },
    });
    const { child, lines } = launch(t, ["attach", "-qi", "db"]);
    const replies = lines();
    for (const word of ["one", "two"]) {
      child.stdin.write(`${word}\n`);
      expect((await replies.next()).value).toBe(word.toUpperCase());
    }
    child.kill();
    await gone;
    await t.settle();
  });

  test("logs are picked and stamped as asked", async () => {
    const lines = [1, 2, 3].map((n) => ({ time: new Date(`2020-01-01T00:00:0${n}.5Z`), text: `line ${n}` }));
    const t = await start({ logs: ({ previous }) => ({ lines: previous ? ["last words"] : lines }) });
    const logs = async (...flags) => (await kubectl(t, ["logs", "db", ...flags])).stdout;
    expect(await logs()).toBe("line 1\nline 2\nline 3\n");
    expect(await logs("--tail=1", "--timestamps")).toBe("2020-01-01T00:00:03.500000000Z line 3\n");
    expect(await logs("--since-time=2020-01-01T00:00:02Z", "--limit-bytes=9")).toBe("line 2\nli");
    expect(await logs("--since=1h")).toBe("");
    expect(await logs("--previous", "--since=1h")).toBe("last words\n");
  });

  test("a followed log goes on until its lines end, or else until its Pod does", async () => {
    const later = new PassThrough({ objectMode: true });
    const logs = [{ lines: ["old"], later }, { lines: ["only"] }];
    const t = await start({ logs: () => logs.shift() });
    const first = launch(t, ["logs", "-f", "--tail=0", "db"]).lines();
    later.write("new");
    expect((await first.next()).value).toBe("new");
    later.end();
    expect((await first.next()).done).toBe(true);

    const second = launch(t, ["logs", "-f", "db"]);
    expect((await second.lines().next()).value).toBe("only");
    await t.client.delete(Pod, "db");
    expect(await second.closed).toEqual([0, null]);
  });

  test("port-forward carries many connections, half-closed ones and a refusal", async () => {
    const web = createServer((request, response) => response.end(`you asked for ${request.url}`));
    const t = await start({
      portForward({ port, socket }) {
        if (port === 80) web.emit("connection", socket);
        else if (port === 7) socket.pipe(socket);
        else socket.destroy(new Error("connection refused"));
      },
    });
    const { child, lines } = launch(t, ["port-forward", "--address=127.0.0.1", "db", ":80", ":7", ":9"]);
    const said = lines();
    const nextPort = async () => Number(/:(\d+)/.exec((await said.next()).value)[1]);
    const [http, echo, shut] = [await nextPort(), await nextPort(), await nextPort()];

    expect(await (await fetch(`http://127.0.0.1:${http}/a`)).text()).toBe("you asked for /a");
    const words = Array.from({ length: 20 }, (_, n) => `word ${n}`);
    expect(await Promise.all(words.map((word) => text(connect(echo, "127.0.0.1").end(word))))).toEqual(words);
    connect(shut, "127.0.0.1")
      .on("error", () => {})
      .resume();
    expect(await text(child.stderr)).toContain("error forwarding port 9 to pod: connection refused");
  });

  test("a handler that throws, is missing or returns nonsense fails the caller and the test", async () => {
    const t = await start({
      exec({ command }) {
        if (command[0] === "throw") throw new Error("no such table");
        return command[0] === "absent" ? { error: "file not found" } : { exitcode: 1 };
      },
    });
    const exec = (command) => kubectl(t, ["exec", "db", "--", command]);
    expect(await exec("absent")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("file not found"),
    });
    await t.settle();
    expect(await exec("throw")).toMatchObject({ code: 1, stderr: expect.stringContaining("no such table") });
    await expect(t.settle()).rejects.toThrow("exec handler failed for the Pod db: no such table");
    await exec("misspelt");
    await expect(t.settle()).rejects.toThrow('unknown option "exitcode"');

    const other = await startSandbox({ kubelet: {} });
    await other.client.create(Pod, {
      metadata: { name: "db" },
      spec: { ...spec, nodeName: other.namespace },
    });
    expect((await kubectl(other, ["logs", "db"])).code).toBe(1);
    await expect(other.stop()).rejects.toThrow("Add logs to the sandbox's kubelet option");
  });
});

test.each(["v4", "v5"])("a %s terminal has sizes, and one output", async (version) => {
  const t = await start({
    async exec({ tty, sizes, stderr }) {
      stderr.write("size ");
      for await (const { columns, rows } of sizes) return { stdout: `${columns}x${rows} ${tty}` };
    },
  });
  const { send, closed } = await openChannels(t, "exec?command=sh&stdin=1&stdout=1&tty=1", version);
  send(4, '{"Width":80,"Height":24}');
  const channels = await closed;
  expect(channels[1]).toBe("size 80x24 true");
  expect(JSON.parse(channels[3]).status).toBe("Success");
});

test("a stream can end with no status, which the translator takes for success", async () => {
  const t = await start({ exec: () => ({ stdout: "half", exitCode: null }) });
  const run = async (version) => (await openChannels(t, "exec?command=sh&stdout=1", version)).closed;
  expect(await run("v4")).toEqual({ 1: "half" });
  expect(await run("v5")).toEqual({ 1: "half", 3: expect.stringContaining("Success") });
});

test("the channel form forwards each port, with its own errors", async () => {
  const t = await start({
    async portForward({ port, socket }) {
      if (port === 9) socket.destroy(new Error("connection refused"));
      else socket.end(`got ${(await once(socket, "data"))[0]}`);
    },
  });
  const { send, closed } = await openChannels(t, "portforward?ports=5432,9", "v4");
  send(0, "ping");
  expect(await closed).toEqual({
    0: "\x38\x15got ping",
    1: "\x38\x15",
    2: "\x09\x00",
    3: "\x09\x00error forwarding port 9 to pod: connection refused",
  });
});

test("a stop ends open streams, and takes the Node and its Pods along", async () => {
  const t = await start({ exec: () => new Promise(() => {}) });
  const { status } = await cluster.client.get(Node, t.namespace);
  expect(status.addresses).toEqual([{ type: "InternalIP", address: "127.0.0.1" }]);
  const { closed } = await openChannels(t, "exec?command=sleep&stdout=1", "v4");
  await t.stop();
  await closed;
  expect(await cluster.client.get(Node, t.namespace)).toBeUndefined();
  expect(await cluster.client.list(Pod, { namespace: t.namespace })).toEqual([]);
});

test("settle waits until a deleted Pod has stopped, and a gated Pod is not run", async () => {
  const t = await start({});
  await t.client.create(Pod, { metadata: { name: "kept", finalizers: ["example.com/keep"] }, spec });
  await t.client.create(Pod, {
    metadata: { name: "gated" },
    spec: { ...spec, schedulingGates: [{ name: "a" }] },
  });
  await t.runPods();
  await Promise.all(["db", "kept"].map((name) => t.client.delete(Pod, name)));
  await t.settle();
  const pods = await t.client.list(Pod, { namespace: t.namespace });
  expect(pods.map(({ metadata, status }) => `${metadata.name} ${status.phase}`)).toEqual([
    "gated Pending",
    "kept Failed",
  ]);
});

test.skipIf(!cluster.hasControllerManager)("another test's DaemonSet makes no Pod for the Node", async () => {
  const t = await start({});
  const namespace = await cluster.namespace();
  const labels = { app: "agent" };
  const affinity = { matchFields: [{ key: "metadata.name", operator: "In", values: [t.namespace] }] };
  const nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [affinity] } };
  const tolerations = [{ key: "node.kubernetes.io/not-ready", operator: "Exists" }];
  const template = { metadata: { labels }, spec: { ...spec, tolerations, affinity: { nodeAffinity } } };
  const { metadata } = await cluster.client.create(DaemonSet, {
    metadata: { name: "agent", namespace },
    spec: { selector: { matchLabels: labels }, template },
  });
  await expect
    .poll(async () => (await cluster.client.get(DaemonSet, metadata)).status)
    .toMatchObject({ observedGeneration: 1, desiredNumberScheduled: 0 });
});
