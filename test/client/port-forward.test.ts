import { once } from "node:events";
import { connect } from "node:net";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { ConnectionError } from "keelson";
import { expect, test } from "vitest";
import { recordingLogger } from "../support/recording-logger.js";
import { flood, podPeer } from "./pod-peer.js";
import { failure } from "./support.js";

/** Each channel begins with the port. Here it is split, and joined to what follows. */
function forwarding(play, options) {
  return podPeer(async (peer) => {
    for (const channel of [0, 1]) peer.send(channel, [80]);
    peer.send(1, [0]);
    await peer.send(0, "\0hi");
    play?.(peer);
  }, options);
}

test("only an orderly close is the end of the data", async () => {
  const endings = [
    ({ webSocket }) => webSocket.close(1000),
    ({ socket }) => socket.destroy(),
    ({ send }) => send(1, "connection refused"),
  ];
  const pod = await forwarding((peer) => endings.shift()(peer));
  const read = async () => text(await pod.client.connect("db", 80));
  expect(await read()).toBe("hi");
  await expect(read()).rejects.toThrow(ConnectionError);
  await expect(read()).rejects.toThrow(/port 80 of Pod default\/db: connection refused/);
  await expect.poll(() => [pod.sockets.size, pod.clock.pendingTimers]).toEqual([0, 0]);
});

test("writing to a Pod that has closed fails, though nobody reads", async () => {
  const pod = await forwarding(({ webSocket }) => webSocket.close(1000));
  const socket = await pod.client.connect("db", 80);
  await expect.poll(() => pod.sockets.size).toBe(0);
  const error = await failure(pipeline(["an upload"], socket));
  expect(error).toMatchObject({ name: "ConnectionError", code: "EPIPE" });
});

test("a reader gets the Pod's last words before that failure", async () => {
  const pod = await forwarding(({ webSocket }) => webSocket.close(1000));
  const socket = (await pod.client.connect("db", 80)).pause();
  await expect.poll(() => pod.sockets.size).toBe(0);
  const written = new Promise((resolve) => socket.write("an upload", resolve));
  const chunks = [];
  await once(socket.on("data", (chunk) => chunks.push(chunk)).resume(), "end");
  expect([chunks.join(""), (await written)?.code]).toEqual(["hi", "EPIPE"]);
});

test("after our side ends, the Pod's goes on until it has been silent for two seconds", async () => {
  const pod = await forwarding();
  const socket = await pod.client.connect("db", 80);
  let received = "";
  socket.on("data", (chunk) => (received += chunk)).end("question");
  await expect.poll(() => [received, socket.writableFinished]).toEqual(["hi", true]);
  for (const expected of ["hi.", "hi.."]) {
    await pod.clock.advance(1900);
    pod.peers[0].send(0, ".");
    await expect.poll(() => received).toBe(expected);
  }
  const closed = once(socket, "close");
  await pod.clock.advance(2000);
  await closed;
  await expect.poll(() => [pod.sockets.size, pod.clock.pendingTimers]).toEqual([0, 0]);
});

test("a slow reader holds the Pod back, and loses nothing", async () => {
  const pod = await forwarding((peer) => flood(peer, 0, 8).done.then(() => peer.webSocket.close(1000)));
  const socket = (await pod.client.connect("db", 80)).end();
  await expect.poll(() => socket.readableLength).toBeGreaterThan(2);
  await pod.clock.advance(3_600_000);
  expect(socket.readableLength).toBeLessThan(2 ** 20);
  expect((await buffer(socket)).length).toBe(2 + (8 << 20));
});

test("a listener resets and logs a connection that fails, and serves the next", async () => {
  const logger = recordingLogger();
  const admit = ({ answer, count }) => count > 1 || answer(500, "no node");
  const pod = await forwarding(({ webSocket }) => webSocket.close(1000), { admit, client: { logger } });
  const forward = await pod.client.portForward("db", 80);
  expect(forward.host).toBe("127.0.0.1");
  expect(await failure(text(connect(forward)))).toMatchObject({ code: "ECONNRESET" });
  expect(await text(connect(forward))).toBe("hi");
  expect(logger.lines).toHaveLength(1);
  await expect(pod.client.portForward("db", 80, { localPort: forward.port })).rejects.toThrow(
    /another localPort/,
  );
  await forward.close();
});

test.each(["close", "signal", "client.close"])("%s ends a listener and its connections", async (how) => {
  const logger = recordingLogger();
  const pod = await forwarding(undefined, { client: { logger } });
  const abort = new AbortController();
  const forward = await pod.client.portForward("db", 80, { signal: abort.signal });
  const socket = connect(forward);
  await once(socket, "data");
  const closed = once(socket, "close");
  if (how === "signal") abort.abort();
  else await (how === "close" ? forward : pod.client).close();
  await closed;
  await expect.poll(() => [pod.peers[0].socket.destroyed, pod.clock.pendingTimers]).toEqual([true, 0]);
  await forward.close();
  expect(logger.lines).toEqual([]);
});
