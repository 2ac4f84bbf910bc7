// The client's streams through the real API server to the stand-in kubelet, beside the real kubectl.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { PassThrough, Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { inspect } from "node:util";
import { ApiError, ConnectionError, ForbiddenError, NotFoundError } from "keelson";
import { Pod, Role, RoleBinding, ServiceAccount } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { startProxy } from "../config/proxies.js";
import { useCluster } from "../support/cluster.js";
import { blackHole, clientFor, collect, failure } from "./support.js";

const cluster = useCluster();
const spec = { containers: [{ name: "main", image: "db", stdin: true }] };

async function start(kubelet) {
  const t = await startSandbox({ kubelet });
  onTestFinished(() => t.stop());
  await t.client.create(Pod, { metadata: { name: "db" }, spec });
  await t.runPods();
  const config = { ...cluster.config, namespace: t.namespace };
  return { t, config, client: clientFor(config) };
}

async function kubectl(t, args, input) {
  const flags = [`--kubeconfig=${cluster.kubeconfigPath}`, `--namespace=${t.namespace}`];
  const child = spawn(cluster.kubectl, [...flags, ...args]);
  child.stdin.end(input);
  const [stdout, stderr, [exitCode]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  return { stdout, stderr: stderr.replace(/command terminated with exit code \d+\n$/, ""), exitCode };
}

describe("exec", () => {
  test.skipIf(!cluster.kubectl)("gives what kubectl gives", async () => {
    const { t, client } = await start({
      exec: async ({ command, container, stdin }) => ({
        stdout: JSON.stringify({ command, container, input: await text(stdin) }),
        stderr: command[0] === "quiet" ? "" : "é€".repeat(40_000),
        exitCode: Number(command[1]),
      }),
    });
    for (const [command, stdin] of [
      [["quiet", "0"]],
      [["psql", "3", "select 'a&b=é' + 1 -- 100%\n", "", "#?/ *~,"], "typed\n"],
      [["cat", "255"], "😀".repeat(200_000)],
    ]) {
      const ours = await client.exec("db", command, { stdin });
      expect(JSON.parse(ours.stdout)).toEqual({ command, container: "main", input: stdin ?? "" });
      expect(ours).toEqual(
        await kubectl(t, ["exec", ...(stdin ? ["-i"] : []), "db", "--", ...command], stdin),
      );
    }
  });

  test("refusals before the upgrade are the usual errors, and a node's failure hides the command", async () => {
    const { t, client } = await start({
      exec: ({ command }) => ({ error: `cannot start "${command[1]}": no such file` }),
    });
    await t.client.create(Pod, { metadata: { name: "waiting" }, spec });
    const command = ["login", "hunter2&more"];
    const errors = await Promise.all([
      failure(client.exec("absent", command)),
      failure(client.exec("db", command, { container: "other" })),
      failure(client.exec("waiting", command)),
      failure(client.exec("db", command)),
    ]);
    expect(errors[0]).toBeInstanceOf(NotFoundError);
    expect(errors[1].message).toMatch(/container other is not valid.*400/);
    expect(errors[2].message).toMatch(/does not have a host assigned/);
    expect(errors[3]).toBeInstanceOf(ApiError);
    expect(errors[3].message).toMatch(/cannot start "\[redacted\]": no such file/);
    expect(inspect(errors, { depth: 9 })).not.toContain("hunter2");
  });

  test("a node that goes without a Status is an error, and not a success", async () => {
    const { client } = await start({ exec: () => ({ stdout: "half a dump", exitCode: null }) });
    await expect(client.exec("db", ["pg_dump"])).rejects.toThrow(/no exit status/);
    await expect(text((await client.spawn("db", ["pg_dump"])).stdout)).rejects.toThrow(ConnectionError);
  });

  test("uses a service account's token, and impersonation, through a proxy", async () => {
    const { t, config } = await start({ exec: () => ({ stdout: "in" }) });
    await t.client.create(ServiceAccount, { metadata: { name: "robot" } });
    const proxy = await startProxy("socks5", { toPort: Number(new URL(config.server).port) });
    const robot = clientFor({ ...config, proxyUrl: proxy.url() }).derive({ serviceAccount: "robot" });
    const guest = clientFor({ ...config, user: { ...config.user, impersonate: { user: "guest" } } });
    for (const [client, name] of [
      [robot, "robot"],
      [guest, "guest"],
    ]) {
      const error = await failure(client.exec("db", ["id"]));
      expect(error).toBeInstanceOf(ForbiddenError);
      expect(error.message).toMatch(new RegExp(`${name}" cannot \\w+ resource "pods/exec"`));
    }
    const rules = [{ apiGroups: [""], resources: ["pods/exec"], verbs: ["get", "create"] }];
    await t.client.create(Role, { metadata: { name: "exec" }, rules });
    await t.client.create(RoleBinding, {
      metadata: { name: "exec" },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "exec" },
      subjects: [{ kind: "ServiceAccount", name: "robot", namespace: t.namespace }],
    });
    await expect.poll(() => robot.exec("db", ["id"])).toMatchObject({ stdout: "in" });
    expect(proxy.tunnels.length).toBeGreaterThan(2);
  });

  test("a command may leave a large input unread, and may be long", async () => {
    const { t, client: direct } = await start({
      exec: ({ command }) => ({ stdout: `${command[1].length}`, exitCode: 4 }),
    });
    const relayed = clientFor(t.relay.config);
    for (let round = 0; round < 6; round++) {
      const client = round % 2 ? relayed : direct;
      const result = await client.exec("db", ["head", "x".repeat(400_000)], { stdin: Buffer.alloc(8 << 20) });
      expect(result).toEqual({ stdout: "400000", stderr: "", exitCode: 4 });
    }
  });
});

test("spawn streams binary data both ways", async () => {
  const { client } = await start({ exec: ({ stdin, stdout }) => pipeline(stdin, stdout) });
  const input = randomBytes(8 << 20);
  const cat = await client.spawn("db", ["cat"], { stdin: true });
  const [output] = await Promise.all([buffer(cat.stdout), pipeline(Readable.from([input]), cat.stdin)]);
  expect([output.equals(input), await cat.exitCode]).toEqual([true, 0]);
});

test("a terminal gets its sizes, and has one output", async () => {
  const { client } = await start({
    async exec({ tty, sizes, stderr }) {
      for await (const { columns, rows } of sizes) {
        stderr.write(`${tty} ${columns}x${rows};`);
        if (columns > 80) return;
      }
    },
  });
  const shell = await client.spawn("db", ["sh"], { tty: true, stdin: true });
  shell.resize({ columns: 80, rows: 24 });
  shell.resize({ columns: 132, rows: 50 });
  expect(await Promise.all([text(shell.stdout), text(shell.stderr)])).toEqual([
    "true 80x24;true 132x50;",
    "",
  ]);
});

test("attach talks to the main process, which sees the client close", async () => {
  let gone;
  const { client } = await start({
    async attach({ stdin, stdout, signal }) {
      gone = once(signal, "abort");
      for await (const line of createInterface(stdin)) stdout.write(line.toUpperCase());
      await gone;
    },
  });
  const main = await client.attach("db", { stdin: true });
  main.stdin.write("one\n");
  expect(String(await once(main.stdout, "data"))).toBe("ONE");
  await client.close();
  await expect(main.exitCode).rejects.toThrow(/client is closed/);
  await gone;
});

test("ports are reached as a Duplex and through a listener", async () => {
  const web = createServer((request, response) => response.end(`you asked for ${request.url}`));
  const ports = [];
  const { t, client } = await start({
    portForward({ port, socket }) {
      ports.push(port);
      if (port === 80) web.emit("connection", socket);
      else if (port === 7) socket.pipe(socket);
      else socket.destroy(new Error("connection refused"));
    },
  });
  const input = randomBytes(4 << 20);
  const echo = await client.connect("db", 7);
  expect((await buffer(echo.end(input))).equals(input)).toBe(true);
  const refused = await failure(buffer(await client.connect("db", 9)));
  expect(refused).toBeInstanceOf(ConnectionError);
  expect(refused.message).toMatch(/port 9 of Pod .*connection refused/);

  const forward = await client.portForward("db", 80);
  expect(ports).toEqual([7, 9]);
  const ask = (path) => text(connect(forward).end(`GET ${path} HTTP/1.0\r\n\r\n`));
  const replies = await Promise.all(["/a", "/b", "/c"].map(ask));
  expect(replies.map((reply) => reply.split("for ")[1])).toEqual(["/a", "/b", "/c"]);
  await forward.close();

  await expect(client.portForward("absent", 80)).rejects.toThrow(NotFoundError);
  await t.client.create(Pod, { metadata: { name: "waiting" }, spec });
  await expect(client.portForward("waiting", 80)).rejects.toThrow(/host assigned/);
});

describe("logs", () => {
  test.skipIf(!cluster.kubectl)("are what kubectl shows", async () => {
    const lines = ["é", "", "same", "same"].map((text, n) => ({ time: new Date(1e12 + n * 700), text }));
    const { t, client } = await start({ logs: ({ previous }) => ({ lines: previous ? ["old"] : lines }) });
    for (const [options, ...flags] of [
      [{}],
      [{ tailLines: 3, timestamps: true }, "--tail=3", "--timestamps"],
      [{ since: new Date(1e12 + 1000) }, "--since-time=2001-09-09T01:46:41Z"],
      [{ previous: true }, "--previous"],
    ]) {
      const { stdout } = await kubectl(t, ["logs", "db", ...flags]);
      expect(await collect(client.logs("db", options))).toEqual(stdout.split("\n").slice(0, -1));
    }
    await expect(collect(client.logs("absent", { follow: true }))).rejects.toThrow(NotFoundError);
  });

  test("are followed across ended replies and a cut connection, until the Pod goes", async () => {
    const [lines, streams] = [[], []];
    const { t, config } = await start({
      logs() {
        streams.push(new PassThrough({ objectMode: true }));
        return { lines: [...lines], later: streams.at(-1) };
      },
    });
    const log = (...texts) => lines.push(...texts.map((text) => ({ time: new Date(1e12), text })));
    log("a", "a");
    const seen = [];
    const hop = await blackHole(Number(new URL(config.server).port));
    const client = clientFor({ ...config, server: `https://127.0.0.1:${hop.port}` });
    const following = collect(client.logs("db", { follow: true }), seen);
    await expect.poll(() => seen).toEqual(["a", "a"]);
    log("a", "b");
    streams.at(-1).end();
    await expect.poll(() => seen).toEqual(["a", "a", "a", "b"]);

    log("b", "c");
    hop.cut();
    await expect.poll(() => seen).toEqual(["a", "a", "a", "b", "b", "c"]);

    await t.client.delete(Pod, "db", { gracePeriodSeconds: 0 });
    for (const stream of streams) stream.end();
    expect(await following).toHaveLength(6);
  });
});
