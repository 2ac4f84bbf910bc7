import { execFile } from "node:child_process";
import { getEventListeners } from "node:events";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { ConnectionError } from "../../src/client/client.js";
import { Transport } from "../../src/client/transport/transport.js";
import { ignore } from "../../src/core/async.js";
import { ManualClock } from "../support/manual-clock.js";
import {
  clientFor,
  collect,
  eventLine,
  failure,
  isWatch,
  ok,
  openWatch,
  recordWrites,
  refusingPort,
  serve,
  started,
  Thing,
  thing,
} from "./support.js";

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

  test("an empty body is whole, and one that is cut is not", async () => {
    const server = await serve(
      (request, response) => (request.url === "/empty" ? response.end() : response.write("part", server.cut)),
      { protocol },
    );
    const client = clientFor(server.config);
    expect(await (await client.request("/empty")).text()).toBe("");
    await expect(client.request("/cut", { method: "POST" })).rejects.toThrow(ConnectionError);
  });

  test("a server that is down is named, and the write is certainly not made", async () => {
    const server = `${protocol === "http" ? "http" : "https"}://127.0.0.1:${await refusingPort()}`;
    const client = clientFor({ server, namespace: "default" });
    const { outcomes } = recordWrites(client);
    const error = await failure(client.create(Thing, thing()));
    expect(error).toMatchObject({ name: "ConnectionError", code: "ECONNREFUSED" });
    expect(error.message).toContain(`${server} is out of reach`);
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
