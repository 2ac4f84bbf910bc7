import { execFile } from "node:child_process";
import { getEventListeners } from "node:events";
import { constants } from "node:http2";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { ConnectionError } from "../../src/client/client.js";
import { Transport } from "../../src/client/transport/transport.js";
import { ignore } from "../../src/core/async.js";
import { ManualClock } from "../support/manual-clock.js";
import {
  answer,
  blackHole,
  clientFor,
  collect,
  eventLine,
  failure,
  recordWrites,
  serve,
  Thing,
  thing,
} from "./support.js";

const isWatch = (request) => request.url.includes("watch=true");
const ok = (_, response) => answer(response, 200, thing());

function openWatch(response) {
  response.writeHead(200);
  response.write(eventLine("ADDED", thing()));
  return response;
}

async function started(watch) {
  const events = watch[Symbol.asyncIterator]();
  await events.next();
  return events;
}

describe.each(["h2", "https", "http"])("over %s", (protocol) => {
  test("requests share a connection, keep a path prefix, and leave no timer or listener", async () => {
    const server = await serve(ok, { protocol });
    const clock = new ManualClock();
    const client = clientFor({ ...server.config, server: `${server.config.server}/k8s/c-1/` }, { clock });
    const { signal } = new AbortController();
    for (let count = 0; count < 5; count++) expect(await client.get(Thing, "a", { signal })).toEqual(thing());

    expect(server.accepted()).toBe(1);
    expect(server.requests[0].httpVersion).toBe(protocol === "h2" ? "2.0" : "1.1");
    expect(server.requests[0].url).toBe("/k8s/c-1/apis/test.example/v1/namespaces/default/things/a");
    expect(getEventListeners(signal, "abort")).toEqual([]);
    await expect.poll(() => clock.pendingTimers).toBe(0);
  });

  test("a watch ends when the server ends it, and throws when it is cut", async () => {
    const server = await serve((_, response, count) => openWatch(response) && count === 1 && response.end(), {
      protocol,
    });
    const client = clientFor(server.config);
    const opened = [];
    expect(await collect(client.watch(Thing, { onOpen: (stream) => opened.push(stream) }))).toHaveLength(1);
    expect(opened).toEqual([{ pinged: protocol === "h2" }]);

    const events = await started(client.watch(Thing));
    server.cut();
    await expect(events.next()).rejects.toThrow(ConnectionError);
  });

  test("leaving a watch or aborting it ends the stream at the server", async () => {
    let open = 0;
    const server = await serve((_, response) => ++open && openWatch(response).on("close", () => open--), {
      protocol,
    });
    const client = clientFor(server.config);
    await (await started(client.watch(Thing))).return();
    const stop = new AbortController();
    const waiting = (await started(client.watch(Thing, { signal: stop.signal }))).next();
    stop.abort(new Error("enough"));
    await expect(waiting).rejects.toThrow("enough");
    await expect.poll(() => open).toBe(0);
  });

  test("the deadline covers a body and a watch's headers, but not its stream", async () => {
    let stream;
    const server = await serve(
      (_, response, count) => {
        if (count === 1) stream = openWatch(response);
        if (count === 2) response.writeHead(200).write("{");
      },
      { protocol },
    );
    const clock = new ManualClock();
    const client = clientFor(server.config, { clock, timeoutMs: 1000 });
    const events = await started(client.watch(Thing));
    const slowBody = failure(client.get(Thing, "a"));
    await expect.poll(() => server.requests.length).toBe(2);
    const slowHeaders = failure(collect(client.watch(Thing)));
    await expect.poll(() => server.requests.length).toBe(3);

    await clock.advance(2000);
    expect(await slowBody).toMatchObject({ name: "ConnectionError", code: "ETIMEDOUT" });
    expect((await slowHeaders).message).toMatch(/Cannot watch Thing.*deadline of 1000 ms/);
    stream.write(eventLine("DELETED", thing()));
    expect((await events.next()).value.type).toBe("DELETED");
  });

  test("close aborts calls and watches, closes sockets, and refuses further calls", async () => {
    const server = await serve((request, response) => isWatch(request) && openWatch(response), { protocol });
    const client = clientFor(server.config);
    const watching = failure((await started(client.watch(Thing))).next());
    const reading = failure(client.derive({}).get(Thing, "a"));
    await expect.poll(() => server.requests.length).toBe(2);
    await client.close();
    for (const call of [watching, reading, failure(client.list(Thing))]) {
      expect((await call).message).toMatch(/client is closed/);
    }
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  test("a read is repeated after a broken connection, and a write is not", async () => {
    const server = await serve(
      (request, response, count) => (count === 2 ? ok(request, response) : server.cut()),
      { protocol },
    );
    const client = clientFor(server.config);
    const { outcomes } = recordWrites(client);
    expect(await client.get(Thing, "a")).toEqual(thing());
    await expect(client.create(Thing, thing())).rejects.toThrow(/create Thing default\/a.*may have happened/);
    expect(server.requests).toHaveLength(3);
    expect(outcomes()).toEqual(["unknown"]);
  });

  test("a server that is down is named, and the write is certainly not made", async () => {
    const server = await serve(ok, { protocol });
    server.stop();
    const client = clientFor(server.config);
    const { outcomes } = recordWrites(client);
    const error = await failure(client.create(Thing, thing()));
    expect(error).toMatchObject({ name: "ConnectionError", code: "ECONNREFUSED" });
    expect(error.message).toContain(`${server.config.server} is out of reach`);
    expect(outcomes()).toEqual(["refused"]);
  });

  test("a guard that throws keeps the write from the server", async () => {
    const server = await serve(ok, { protocol });
    const client = clientFor(server.config).derive({
      guard() {
        throw new Error("deposed");
      },
    });
    const { outcomes } = recordWrites(client);
    await expect(client.create(Thing, thing())).rejects.toThrow(/^deposed$/);
    await expect(client.request("/x", { method: "post" })).rejects.toThrow(/^deposed$/);
    await client.get(Thing, "a");
    expect(server.requests.map(({ method }) => method)).toEqual(["GET"]);
    expect(outcomes()).toEqual(["refused"]);
  });
});

test("new certificates get a new connection, and the old one closes after its watch", async () => {
  let stream;
  const server = await serve((request, response) =>
    isWatch(request) ? (stream = openWatch(response)) : ok(request, response),
  );
  const clock = new ManualClock();
  const transport = new Transport({ server: new URL(server.config.server) }, clock);
  onTestFinished(() => transport.destroy());
  const { signal } = new AbortController();
  const send = (path) =>
    transport.send({ method: "GET", path, headers: {}, signal, onSend: ignore }, { ca: server.config.ca });
  const watching = collect((await send("/?watch=true")).body);
  await collect((await send("/")).body);
  expect(server.sockets.size).toBe(2);
  stream.end("last");
  expect(Buffer.concat(await watching).toString()).toMatch(/last$/);
  await expect.poll(() => server.sockets.size).toBe(1);
});

test("a program with idle clients exits by itself", async () => {
  const servers = await Promise.all(
    ["h2", "https", "http"].map((protocol) => serve(ok, { protocol, keepAliveTimeout: 0 })),
  );
  const program = `
    import { Client } from ${JSON.stringify(new URL("../../src/client/client.ts", import.meta.url).href)};
    const { signal } = new AbortController();
    for (const config of ${JSON.stringify(servers.map(({ config }) => config))}) {
      const client = new Client({ config });
      await Promise.all(Array.from({ length: 15 }, () => client.request("/", { signal })));
      console.log((await client.request("/")).status);
    }`;
  const run = await promisify(execFile)(process.execPath, [
    "--import=tsx",
    "--input-type=module",
    "-e",
    program,
  ]);
  expect(run).toEqual({ stdout: "200\n200\n200\n", stderr: "" });
});

describe("HTTP/2", () => {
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
});
