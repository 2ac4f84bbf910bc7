// exec, spawn and attach against peers that misbehave.
import { getEventListeners, once } from "node:events";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { inspect } from "node:util";
import { ConnectionError, ForbiddenError, LeaseLostError, UsageError } from "keelson";
import { describe, expect, test } from "vitest";
import { startProxy } from "../config/proxies.js";
import { recordingLogger } from "../support/recording-logger.js";
import { flood, podPeer, v4, v5 } from "./pod-peer.js";
import { authority, clientFor, failure, serving } from "./support.js";

async function expectNothingLeft({ clock, sockets }) {
  await expect.poll(() => [sockets.size, clock.pendingTimers]).toEqual([0, 0]);
}

describe("the end of a command", () => {
  test("joins split characters and a split Status, and does not wait for the peer to close", async () => {
    const pod = await podPeer(({ send }) => {
      send(1);
      for (const byte of Buffer.from("é€")) send(1, [byte]);
      send(9, "unknown channel");
      send(3, '{"reason":"NonZeroExitCode","details":{"causes":');
      send(3, '[{"reason":"ExitCode","message":"137"}]}}');
      send(2, "late");
    });
    const { signal } = new AbortController();
    expect(await pod.client.exec("db", ["x"], { signal })).toEqual({
      stdout: "é€",
      stderr: "late",
      exitCode: 137,
    });
    expect(getEventListeners(signal, "abort")).toEqual([]);
    await expectNothingLeft(pod);
  });

  test.each([
    ["closes politely", ({ webSocket }) => webSocket.close(1000)],
    ["is cut", ({ socket }) => socket.destroy()],
    [
      "sends half a Status",
      ({ send, webSocket }) => send(3, '{"status":"Succ').then(() => webSocket.close()),
    ],
    ["breaks the protocol", ({ socket }) => socket.write("HTTP/1.1 500 Oops\r\n")],
  ])("a peer that %s is an error, on the streams too, and is not asked again", async (_, end) => {
    const pod = await podPeer((peer) => peer.send(1, "half a backup").then(() => end(peer)));
    const error = await failure(pod.client.exec("db", ["x"]));
    expect(error).toBeInstanceOf(ConnectionError);
    expect(error.message).toMatch(/no exit status.*may have run/);
    await expect(text((await pod.client.spawn("db", ["x"])).stdout)).rejects.toThrow(ConnectionError);
    expect(pod.upgrades).toHaveLength(2);
    await expectNothingLeft(pod);
  });

  test("a failure with no exit code is not taken for one", async () => {
    const { client } = await podPeer((peer) => peer.status({ reason: "NonZeroExitCode", message: "odd" }));
    expect(await failure(client.exec("db", ["x"]))).toMatchObject({ name: "ApiError", code: 500 });
  });

  test("the Status is read though the peer resets the connection under our input", async () => {
    const pod = await podPeer(async ({ webSocket, send, socket }) => {
      await once(webSocket, "message");
      await send(3, '{"status":"Success"}');
      socket.destroy();
    });
    expect(await pod.client.exec("db", ["head"], { stdin: Buffer.alloc(16 << 20) })).toMatchObject({
      exitCode: 0,
    });
    await expectNothingLeft(pod);
  });

  test("an endless input is stopped when the process exits", async () => {
    const { client } = await podPeer((peer) => peer.webSocket.once("message", peer.succeed));
    const head = await client.spawn("db", ["head"], { stdin: true });
    const yes = new Readable({ read: () => yes.push("y\n") });
    await expect(pipeline(yes, head.stdin)).rejects.toThrow(/exited with code 0 before/);
    expect(await head.exitCode).toBe(0);
  });

  test("an input whose source fails closes the connection, and is not ended", async () => {
    const messages = [];
    const pod = await podPeer(({ webSocket }) =>
      webSocket.on("message", ([channel]) => messages.push(channel)),
    );
    const restore = await pod.client.spawn("db", ["psql"], { stdin: true });
    const source = new Readable({ read: () => source.destroy(new Error("disk failed")) });
    await expect(pipeline(source, restore.stdin)).rejects.toThrow("disk failed");
    await expect(restore.exitCode).rejects.toThrow("disk failed");
    await expectNothingLeft(pod);
    expect(messages).not.toContain(255);
  });

  test("so does an input that is destroyed with no error, for which the process would wait for ever", async () => {
    const pod = await podPeer();
    const restore = await pod.client.spawn("db", ["psql"], { stdin: true });
    restore.stdin.destroy();
    await expect(restore.exitCode).rejects.toThrow(/stdin was destroyed/);
    await expectNothingLeft(pod);
  });

  test.each(["signal", "client's signal", "stream signal", "close", "client.close"])(
    "%s ends it",
    async (how) => {
      const pod = await podPeer();
      const aborts = Array.from({ length: 3 }, () => new AbortController());
      const client = pod.client.derive({ signal: aborts[1].signal, streamSignal: () => aborts[2].signal });
      const process = await client.attach("db", { stdin: true, signal: aborts[0].signal });
      if (how === "close") await process.close();
      else if (how === "client.close") await pod.client.close();
      else
        aborts[["signal", "client's signal", "stream signal"].indexOf(how)].abort(new Error("closed by me"));
      await expect(process.exitCode).rejects.toThrow(/close/);
      expect([process.stdin, process.stdout, process.stderr].every(({ errored }) => errored)).toBe(true);
      expect(aborts.flatMap(({ signal }) => getEventListeners(signal, "abort"))).toEqual([]);
      await expectNothingLeft(pod);
    },
  );
});

describe("before the upgrade", () => {
  test("a v4 server runs a command with no input, and never one with some", async () => {
    const { client, peers } = await podPeer((peer) => peer.succeed(), { protocols: [v4] });
    expect(await client.exec("db", ["ls"])).toMatchObject({ exitCode: 0 });
    await expect(client.exec("db", ["cat"], { stdin: "x" })).rejects.toThrow(/stdin needs .* 1\.30/);
    expect(peers).toHaveLength(1);
  });

  test("a node that refuses v4 is asked in v5, and runs the command once", async () => {
    const { client, peers, upgrades } = await podPeer((peer) => peer.succeed(), { protocols: [v5] });
    expect(await client.exec("db", ["ls"])).toMatchObject({ exitCode: 0 });
    expect(upgrades.map(({ headers }) => headers["sec-websocket-protocol"])).toEqual([v4, v5]);
    expect(peers).toHaveLength(1);
  });

  test.each([
    ["a cut", ({ socket }) => void socket.destroy(), /may have run/],
    ["a 503 that invites it", ({ answer }) => answer(503, "busy", "retry-after: 0\r\n"), /busy/],
    ["a 200", ({ answer }) => answer(200, "<html>"), /passes WebSockets/],
    ["a redirect", ({ answer }) => answer(302, "", "location: /elsewhere\r\n"), /not followed/],
  ])("it is not sent again after %s", async (_, admit, message) => {
    const pod = await podPeer(undefined, { admit });
    await expect(pod.client.exec("db", ["x"])).rejects.toThrow(message);
    expect(pod.upgrades).toHaveLength(1);
    await expectNothingLeft(pod);
  });

  test("it is sent again after a 429, with the Lease checked each time", async () => {
    const admit = ({ answer, count }) => count > 1 || answer(429, "", "retry-after: 0\r\n");
    const pod = await podPeer((peer) => peer.succeed(), { admit });
    let checks = 0;
    const guard = () => {
      if (++checks > 2) throw new LeaseLostError("lost");
    };
    const client = pod.client.derive({ guard });
    await client.exec("db", ["x"]);
    for (const open of ["attach", "connect", "portForward"]) {
      await expect(client[open]("db", open === "attach" ? {} : 80)).rejects.toThrow(LeaseLostError);
    }
    await expect(client.exec("db", ["x"])).rejects.toThrow(LeaseLostError);
    expect([pod.upgrades.length, pod.requests.length]).toEqual([2, 0]);
    await expectNothingLeft(pod);
  });

  test("the deadline covers the upgrade, and the rate limit holds it back", async () => {
    const pod = await podPeer(undefined, { admit: ({ socket }) => void socket.resume(), client: { qps: 1 } });
    const errors = Promise.all([0, 1].map(() => failure(pod.client.exec("db", ["x"]))));
    await expect.poll(() => pod.upgrades.length).toBe(1);
    expect(pod.clock.nextTimerAt).toBe(1000);
    await pod.clock.advance(1000);
    await expect.poll(() => pod.upgrades.length).toBe(2);
    await pod.clock.advance(60_000);
    for (const error of await errors) expect(error.message).toMatch(/deadline.*may have run/);
  });

  test.each([
    ["http", "https"],
    ["https", "https"],
    ["socks5", "https"],
    ["http", "http"],
  ])("a %s proxy tunnels it to a server that speaks %s", async (scheme, protocol) => {
    const pod = await podPeer((peer) => peer.succeed(), { protocol });
    const proxy = await startProxy(scheme, { toPort: pod.port, login: "me:p@ss", tls: serving });
    await clientFor({ ...pod.config, proxyUrl: proxy.url() }).exec("db", ["x"]);
    expect(proxy.tunnels).toEqual([`127.0.0.1:${pod.port}`]);
  });

  test("it has the client's certificate, headers, prefix and trust", async () => {
    let subject;
    const play = (peer) => ((subject = peer.socket.getPeerCertificate().subject.CN), peer.succeed());
    const pod = await podPeer(play, { tls: { requestCert: true, ca: authority.cert } });
    const { cert, key } = await authority.issue("alice", []);
    const config = { ...pod.config, server: `${pod.config.server}/k8s` };
    const user = { cert, key, token: "t0ken", impersonate: { user: "bob", groups: ["a", "b"] } };
    await clientFor({ ...config, user }, { userAgent: "op/1" }).exec({ namespace: "n", name: "db" }, ["x"]);
    expect(subject).toBe("alice");
    expect(pod.upgrades[0].url).toMatch(/^\/k8s\/api\/v1\/namespaces\/n\/pods\/db\/exec\?/);
    expect(pod.upgrades[0].headersDistinct).toMatchObject({
      host: [`127.0.0.1:${pod.port}`],
      authorization: ["Bearer t0ken"],
      "user-agent": ["op/1"],
      "impersonate-group": ["a", "b"],
    });
    await expect(clientFor({ ...config, ca: undefined }).exec("db", ["x"])).rejects.toThrow(
      /unknown authority/,
    );
  });

  test("bad arguments are refused before any request, and are not quoted", async () => {
    const { client, upgrades } = await podPeer();
    for (const call of [
      client.exec("db", "echo hunter2"),
      client.exec("db", []),
      client.exec("db", ["hunter2", undefined]),
      client.exec("db", ["hunter2\0"]),
      client.exec("db", ["hunter2".repeat(80_000)]),
      client.exec("db", ["x"], { stdin: Readable.from([]) }),
      client.exec("db", ["x"], { container: "" }),
      client.exec("../db", ["x"]),
      client.spawn("db", ["x"], { stdin: "hunter2" }),
      client.attach("db", { command: ["x"] }),
      client.connect("db", "80"),
      client.portForward("db", 80, { localPort: 70_000 }),
    ].map(failure)) {
      expect(await call).toBeInstanceOf(UsageError);
      expect((await call).message).not.toContain("hunter2");
    }
    expect(upgrades).toEqual([]);
    const process = await client.spawn("db", ["x"]);
    expect(() => process.stdin).toThrow(/stdin: true/);
    expect(() => process.resize({ columns: 1, rows: 1 })).toThrow(/tty: true/);
  });
});

test("whatever echoes the command, it reaches no error, log or instrument", async () => {
  const command = ["login", "p~ss w&rd*", "z9"];
  const echo = ({ url }) =>
    `Post "https://node${url}": error executing command [${command.join(" ")}], exit code 1`;
  const admit = ({ request, answer, count }) =>
    count > 2 || answer(403, echo(request), `warning: 299 - "saw ${request.url}"\r\n`);
  const play = ({ request, status }) =>
    status({ message: `${echo(request)} after s3cret`, details: { causes: [{ message: echo(request) }] } });
  const [logger, seen] = [recordingLogger(), []];
  const instruments = { aroundRequest: (request, send) => (seen.push(request), send()) };
  const { client } = await podPeer(play, { admit, client: { logger, instruments } });
  const errors = [await failure(client.exec("db", command))];
  errors.push(await failure(client.exec("db", command, { stdin: "s3cret\n" })));
  expect(errors[0]).toBeInstanceOf(ForbiddenError);
  expect(errors[1].message).toContain("command [redacted], exit code 1");
  expect(seen.map(({ path }) => path)).toEqual(Array(3).fill("/api/v1/namespaces/default/pods/db/exec"));
  const everything = inspect([errors, logger.lines, seen], { depth: 9 });
  expect(everything).toContain("server warns");
  expect(everything).not.toMatch(/login|ss.w|z9|s3cret/);
});

describe("floods", () => {
  test("exec stops at its limit, which the outputs share", async () => {
    const pod = await podPeer((peer) => {
      if (peer.request.url.endsWith("=yes")) return flood(peer, 1, Infinity);
      peer.send(1, "123");
      peer.send(2, "45");
      peer.succeed();
    });
    await expect(pod.client.exec("db", ["yes"])).rejects.toThrow(/limit of 16777216 bytes.*maxOutputBytes/);
    await expect(pod.client.exec("db", ["x"], { maxOutputBytes: 4 })).rejects.toThrow(RangeError);
    expect(await pod.client.exec("db", ["x"], { maxOutputBytes: 5 })).toMatchObject({ stderr: "45" });
    await expectNothingLeft(pod);
  });

  test("a reader that pauses holds the peer back, for however long, and loses nothing", async () => {
    let progress;
    const pod = await podPeer((peer) => (progress = flood(peer, 1, 24)).done.then(peer.succeed));
    const dump = await pod.client.spawn("db", ["dump"]);
    dump.stdout.pause();
    await expect.poll(() => dump.stdout.readableLength).toBeGreaterThanOrEqual(2 ** 20);
    await pod.clock.advance(3_600_000);
    expect(dump.stdout.readableLength).toBeLessThan(2 * 2 ** 20);
    expect(progress.sent).toBeLessThan(24);
    expect([(await buffer(dump.stdout)).length, await dump.exitCode]).toEqual([24 << 20, 0]);
  });

  test("an output that nobody reads is discarded, and says so to a late reader", async () => {
    const pod = await podPeer(async (peer) => {
      await flood(peer, 2, 4).done;
      await peer.send(1, "done");
      peer.succeed();
    });
    const noisy = await pod.client.spawn("db", ["x"]);
    await expect.poll(() => noisy.stderr.readableLength).toBeGreaterThanOrEqual(2 ** 20);
    await pod.clock.advance(5000);
    expect([await noisy.exitCode, await text(noisy.stdout)]).toEqual([0, "done"]);
    await expect(text(noisy.stderr)).rejects.toThrow(/stderr was discarded/);
    await expectNothingLeft(pod);
  });
});

describe("silence", () => {
  test("a quiet peer that answers pings is kept", async () => {
    const pod = await podPeer();
    const sleeper = await pod.client.spawn("db", ["sleep"]);
    const [{ webSocket, send, succeed }] = pod.peers;
    for (let round = 0; round < 5; round++) {
      const pinged = once(webSocket, "ping");
      await pod.clock.advance(12_000);
      await pinged;
      // When this comes back, the pong before it has been read.
      webSocket.ping();
      await once(webSocket, "pong");
    }
    await send(1, "awake");
    succeed();
    expect(await text(sleeper.stdout)).toBe("awake");
  });

  test("one that does not is dead within 24 s", async () => {
    const pod = await podPeer(undefined, { autoPong: false });
    const sleeper = await pod.client.spawn("db", ["sleep"]);
    await pod.clock.advance(24_000);
    expect(await failure(sleeper.exitCode)).toMatchObject({ name: "ConnectionError", code: "ETIMEDOUT" });
    await expectNothingLeft(pod);
  });

  test("one that is slow to read its input holds the writer back, and has five minutes", async () => {
    const pod = await podPeer(({ webSocket }) => webSocket.pause());
    const restore = await pod.client.spawn("db", ["psql"], { stdin: true });
    await new Promise((resolve) => restore.stdin.write(Buffer.alloc(64 << 10), resolve));
    expect(restore.stdin.write(Buffer.alloc(32 << 20))).toBe(false);
    await pod.clock.advance(290_000);
    expect([restore.stdin.errored, restore.stdin.writableNeedDrain]).toEqual([null, true]);
    await pod.clock.advance(20_000);
    await expect(restore.exitCode).rejects.toThrow(/stopped answering/);
  });
});
