import { once } from "node:events";
import { constants } from "node:http2";
import { describe, expect, test } from "vitest";
import { ConnectionError } from "../../src/client/client.js";
import { ManualClock } from "../support/manual-clock.js";
import {
  blackHole,
  clientFor,
  collect,
  eventLine,
  failure,
  isWatch,
  ok,
  openWatch,
  recordWrites,
  serve,
  started,
  Thing,
  thing,
} from "./support.js";

test("more watches than the stream limit open further connections", async () => {
  const server = await serve(
    (request, response) => (isWatch(request) ? openWatch(response) : ok(request, response)),
    {
      settings: { maxConcurrentStreams: 3 },
    },
  );
  const client = clientFor(server.config);
  await Promise.all(Array.from({ length: 12 }, () => started(client.watch(Thing))));
  expect(await client.get(Thing, "a")).toEqual(thing());
  expect(server.accepted()).toBe(5);
});

test("a refused stream is replayed, even for a write", async () => {
  const server = await serve((request, response, count) => {
    if (count > 1) ok(request, response);
    else request.stream.close(constants.NGHTTP2_REFUSED_STREAM);
  });
  const client = clientFor(server.config);
  const { outcomes } = recordWrites(client);
  await client.create(Thing, { metadata: { generateName: "a" } });
  expect(server.requests).toHaveLength(2);
  expect(outcomes()).toEqual(["stored"]);
});

test("after GOAWAY a watch goes on, and a write that it overtook moves to a new connection", async () => {
  let stream;
  const server = await serve((request, response, count) => {
    if (count === 1) stream = openWatch(response);
    else if (count === 2) request.stream.session.goaway(constants.NGHTTP2_NO_ERROR, 1);
    else ok(request, response);
  });
  const client = clientFor(server.config);
  const { outcomes } = recordWrites(client);
  const events = await started(client.watch(Thing));
  await client.create(Thing, thing());
  expect(outcomes()).toEqual(["stored"]);
  expect(server.accepted()).toBe(2);

  stream.end(eventLine("MODIFIED", thing()));
  expect((await events.next()).value.type).toBe("MODIFIED");
  expect((await events.next()).done).toBe(true);
  await expect.poll(() => server.sockets.size).toBe(1);
});

test.each(["NGHTTP2_CANCEL", "NGHTTP2_INTERNAL_ERROR"])(
  "a watch reset with %s is not a clean end",
  async (code) => {
    const server = await serve((_, response) => openWatch(response));
    const events = await started(clientFor(server.config).watch(Thing));
    const reason = Object.assign(new Error("reset"), code === "NGHTTP2_CANCEL" && { name: "AbortError" });
    server.requests[0].stream.destroy(reason);
    await expect(events.next()).rejects.toThrow(ConnectionError);
  },
);

async function throughBlackHole(handler, options = {}) {
  const server = await serve(handler);
  let pings = 0;
  server.server.on("session", (session) => session.on("ping", () => pings++));
  const hole = await blackHole(server.port);
  const clock = new ManualClock();
  const client = clientFor(
    { ...server.config, server: `https://127.0.0.1:${hole.port}` },
    { clock, ...options },
  );
  return { hole, clock, client, pings: () => pings };
}

test("a dead peer is noticed within 25 s", async () => {
  const { hole, clock, client } = await throughBlackHole((_, response) => openWatch(response));
  const next = failure((await started(client.watch(Thing))).next());
  hole.swallow();
  await clock.advance(25_000);
  expect((await next).message).toMatch(/stopped answering pings/);
  await started(client.watch(Thing));
});

test("a quiet peer is pinged and kept, however long our own event loop stalls", async () => {
  let stream;
  const { clock, client, pings } = await throughBlackHole((_, response) => (stream = openWatch(response)));
  const events = await started(client.watch(Thing));
  await clock.advance(12_000);
  clock.stall(600_000);
  await clock.advance(0);
  await expect.poll(pings).toBe(1);
  stream.write(eventLine("MODIFIED", thing()));
  expect((await events.next()).value.type).toBe("MODIFIED");
  await clock.advance(12_000);
  await expect.poll(pings).toBe(2);
});

describe("a quiet watch after a graceful GOAWAY", () => {
  async function afterGoaway() {
    let stream;
    const rig = await throughBlackHole((_, response) => (stream = openWatch(response)));
    const events = await started(rig.client.watch(Thing));
    const { session } = stream.stream;
    session.goaway();
    // The client answers with a GOAWAY of its own.
    await once(session, "goaway");
    const [toClient] = rig.hole.sockets;
    /** The server sends nothing unasked, so any byte from it acknowledges a probe. */
    const passQuietly = async () => {
      const before = toClient.bytesWritten;
      await rig.clock.advance(12_000);
      await expect
        .poll(() => toClient.bytesWritten, { interval: 2, timeout: 10_000 })
        .toBeGreaterThan(before);
    };
    return { ...rig, stream, events, passQuietly };
  }

  test("stays open", async () => {
    const { stream, events, passQuietly } = await afterGoaway();
    // That is more probes than Node lets go unacknowledged.
    for (let round = 0; round < 12; round++) await passQuietly();
    stream.write(eventLine("MODIFIED", thing()));
    expect((await events.next()).value.type).toBe("MODIFIED");
  });

  test("is still given up within 25 s of its peer's death", async () => {
    const { hole, clock, events } = await afterGoaway();
    const next = failure(events.next());
    hole.swallow();
    await clock.advance(25_000);
    expect((await next).message).toMatch(/stopped answering pings/);
  });
});

test("a series of short requests also gets off a dead connection", async () => {
  const { hole, clock, client } = await throughBlackHole(ok, { timeoutMs: 3000 });
  await client.get(Thing, "a");
  hole.swallow();
  for (let elapsed = 0; elapsed <= 24_000; elapsed += 3000) {
    const write = failure(client.update(Thing, thing()));
    await clock.advance(3000);
    expect(await write).toBeInstanceOf(ConnectionError);
  }
  expect(await client.update(Thing, thing())).toEqual(thing());
  expect(hole.accepted()).toBe(2);
});

test("an unread watch holds the server back, and not its neighbours", async () => {
  const line = eventLine("ADDED", thing("a", { padding: "x".repeat(100_000) }));
  let written = 0;
  const server = await serve((request, response) => {
    if (!isWatch(request)) return ok(request, response);
    const pump = () => (++written < 300 ? response.write(line, pump) : response.end(line));
    pump();
  });
  const client = clientFor(server.config);
  const events = await started(client.watch(Thing));
  for (let count = 0; count < 200; count++) await client.get(Thing, "a");
  expect(written).toBeLessThan(50);
  expect(await collect(events)).toHaveLength(299);
});
