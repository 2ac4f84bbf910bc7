import { describe, expect, test } from "vitest";
import { Client } from "../../src/client/client.js";
import { UsageError } from "../../src/core/errors.js";
import { Secret } from "../../src/kinds/index.js";
import { ManualClock } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";
import {
  answer,
  clientFor,
  collect,
  failure,
  ok,
  recordWrites,
  refuse,
  serve,
  Thing,
  thing,
} from "./support.js";

async function failingOnce(code, headers, options = {}) {
  const server = await serve((request, response, count) =>
    count === 1 ? refuse(response, code, headers) : ok(request, response),
  );
  const client = clientFor(server.config, options);
  return { server, client, ...recordWrites(client) };
}

describe("retries", () => {
  const now = { "retry-after": "0" };
  const update = (client) => client.update(Thing, thing());
  const generate = (client) => client.create(Thing, { metadata: { generateName: "a" } });
  const append = (client) => client.patch(Thing, "a", { json: [{ op: "add", path: "/list/-", value: 1 }] });
  const evict = (client) => client.create(Thing, { metadata: { name: "a" } }, { subresource: "eviction" });

  test.each([
    ["a throttled create", generate, 429, now, 2, "stored"],
    ["a 429 without Retry-After", update, 429, {}, 1, "refused"],
    ["a Retry-After of an hour", update, 429, { "retry-after": "3600" }, 1, "refused"],
    ["a throttled eviction", evict, 429, now, 1, "refused"],
    ["a 500", update, 500, {}, 1, "unknown"],
    ["a 503 with Retry-After", update, 503, now, 2, "unknown"],
    ["a create that could make a second object", generate, 504, now, 1, "unknown"],
    ["a JSON Patch that could apply twice", append, 504, now, 1, "unknown"],
    ["a delete that could hit a successor", (client) => client.delete(Thing, "a"), 504, now, 1, "unknown"],
    ["a 401 with no other credential", update, 401, {}, 1, "refused"],
    ["a collection refused part way", (client) => client.deleteAll(Thing), 403, {}, 1, "unknown"],
  ])("%s", async (_, write, code, headers, requests, outcome) => {
    const { server, client, outcomes } = await failingOnce(code, headers);
    const result = await write(client).then(
      () => "done",
      (error) => error.code,
    );
    expect(result).toBe(requests === 2 ? "done" : code);
    expect(server.requests).toHaveLength(requests);
    expect(outcomes()).toEqual([outcome]);
  });

  test("Retry-After is waited out, and the guard is asked again after it", async () => {
    const clock = new ManualClock();
    const seen = [];
    const aroundRequest = async (request, send) => {
      const reply = await send();
      seen.push({ ...request, status: reply.status });
      return reply;
    };
    const { server, client, outcomes } = await failingOnce(
      429,
      { "retry-after": "7" },
      { clock, instruments: { aroundRequest } },
    );
    const askedAt = [];
    const write = update(client.derive({ guard: () => askedAt.push(clock.now()) }));
    // The deadline and the heartbeat have gone, and the wait is all that is left.
    await expect.poll(() => seen.length === 1 && clock.pendingTimers).toBe(1);
    await clock.advance(7000);
    await write;
    expect(askedAt).toEqual([0, 7000]);
    expect(outcomes()).toEqual(["stored"]);
    const request = {
      method: "PUT",
      host: `127.0.0.1:${server.port}`,
      path: "/apis/test.example/v1/namespaces/default/things/a",
      watch: false,
    };
    expect(seen).toEqual([
      { ...request, retry: 0, status: 429 },
      { ...request, retry: 1, status: 200 },
    ]);
  });

  test("modify does not make its change twice when a write that failed had happened", async () => {
    let count = 0;
    const server = await serve(({ method }, response, number) => {
      if (method === "GET") return answer(response, 200, thing("a", { count }));
      // The first write is stored and still times out, so that a copy of it conflicts.
      if (number === 3) return refuse(response, 409);
      count++;
      if (number === 2) refuse(response, 504, now);
      else answer(response, 200, thing("a", { count }));
    });
    const outcome = await clientFor(server.config)
      .modify(Thing, "a", (object) => object.count++)
      .catch((error) => error.code);
    expect({ outcome, count }).toEqual({ outcome: 504, count: 1 });
  });

  test("they stop after ten, and a watch has none", async () => {
    const server = await serve((_, response) => refuse(response, 429, now));
    const client = clientFor(server.config);
    await expect(client.list(Thing)).rejects.toMatchObject({ code: 429 });
    expect(server.requests).toHaveLength(11);
    const error = await failure(collect(client.watch(Thing)));
    expect(error.status.details.retryAfterSeconds).toBe(0);
    expect(server.requests).toHaveLength(12);
  });

  test("list starts again, unpaged, when its continue token expires, and pages does not", async () => {
    const server = await serve((request, response, count) => {
      if (request.url.includes("continue=")) return refuse(response, 410);
      answer(response, 200, {
        metadata: { continue: count === 3 ? "" : "next" },
        items: [thing(`n${count}`)],
      });
    });
    const client = clientFor(server.config);
    expect(await client.list(Thing)).toEqual([thing("n3")]);
    await expect(collect(client.pages(Thing))).rejects.toMatchObject({ code: 410 });
  });
});

describe("an aborted write", () => {
  test("is refused before it is sent, and unknown after", async () => {
    const server = await serve(() => undefined);
    const client = clientFor(server.config);
    const { outcomes } = recordWrites(client);
    await expect(client.update(Thing, thing(), { signal: AbortSignal.abort() })).rejects.toThrow(/aborted/);
    const stop = new AbortController();
    const write = failure(client.derive({ signal: stop.signal }).update(Thing, thing()));
    await expect.poll(() => server.requests.length).toBe(1);
    stop.abort(new Error("stopped"));
    expect((await write).message).toBe("stopped");
    expect(outcomes()).toEqual(["refused", "unknown"]);
  });

  test("does not wait for modify's callback", async () => {
    const server = await serve(ok);
    const stop = new AbortController();
    const change = () => new Promise(() => stop.abort(new Error("stopped")));
    await expect(
      clientFor(server.config).modify(Thing, "a", change, { signal: stop.signal }),
    ).rejects.toThrow("stopped");
  });
});

describe("derived clients", () => {
  test("inherit, add up, and share the connection", async () => {
    const server = await serve(ok);
    const root = clientFor(server.config, { userAgent: "op/1" });
    const calls = [];
    const author = {};
    const hooks = (name) => ({
      guard: () => calls.push(`guard ${name}`),
      onWrite: () => () => calls.push(`wrote ${name}`),
    });
    const parent = root.derive({ ...hooks("parent"), author, fieldManager: "web", userAgent: "wéb" });
    const child = parent.derive(hooks("child"));
    const { writes } = recordWrites(child);

    await child.apply(Thing, thing());
    await child.close();
    await root.update(Thing, thing());
    expect(calls).toEqual(["guard parent", "guard child", "wrote parent", "wrote child"]);
    expect(writes.map((write) => write.author)).toEqual([author, undefined]);
    expect(server.requests[0].url).toContain("fieldManager=web");
    expect(server.requests.map(({ headers }) => headers["user-agent"])).toEqual(["op/1/w_b", "op/1"]);
    expect(server.accepted()).toBe(1);
  });
});

describe("the rate limit", () => {
  test("takes a fractional rate, exempts watches, and is a derived client's own when it names one", async () => {
    const server = await serve((request, response) =>
      request.url.includes("watch") ? response.end() : ok(request, response),
    );
    const clock = new ManualClock();
    const waits = [];
    const client = clientFor(server.config, {
      clock,
      qps: 1.5,
      burst: 2,
      instruments: { throttled: (_, ms) => waits.push(ms) },
    });
    await Promise.all([client.get(Thing, "a"), client.get(Thing, "a")]);
    const limited = Promise.all([client.get(Thing, "a"), client.derive({}).get(Thing, "a")]);
    await collect(client.watch(Thing));
    await client.derive({ qps: 1 }).get(Thing, "a");
    await client.derive({ qps: 0 }).get(Thing, "a");
    expect(server.requests).toHaveLength(5);
    await clock.advance(1400);
    await limited;
    expect(waits).toEqual([667, 1334]);
  });
});

describe("what the server says", () => {
  test("each warning is logged once", async () => {
    const warning = ['299 - "old, and \\"deprecated\\""', '299 - "second"', '199 - "from a cache"'];
    const server = await serve((_, response) => answer(response, 200, thing(), { warning }));
    const logger = recordingLogger();
    const client = clientFor(server.config, { logger });
    await client.get(Thing, "a");
    await client.derive({}).get(Thing, "b");
    expect(logger.lines.map(({ message }) => message)).toEqual([
      'The API server warns: old, and "deprecated"',
      "The API server warns: second",
    ]);
  });

  test("a gateway that echoes the token does not get it into the error", async () => {
    const server = await serve((request, response) =>
      response.writeHead(401).end(`Bad header: ${request.headers.authorization}`),
    );
    const client = clientFor({ ...server.config, user: { token: "a-very-secret-token" } });
    const error = await failure(client.get(Thing, "a"));
    expect(error.message).toMatch(/Bearer \[redacted\] \(401 Unauthorized\).*Log in again/);
    expect(JSON.stringify(error.status)).not.toContain("very-secret");
  });

  test("an echo of a JSON Patch to a Secret is masked, whatever its keys are called", async () => {
    const server = await serve((_, response) => refuse(response, 400, {}, { message: "denied: hunter2" }));
    const json = [{ op: "add", path: "/stringData", value: { name: "hunter2" } }];
    await expect(clientFor(server.config).patch(Secret, "a", { json })).rejects.toThrow("denied: [redacted]");
  });

  test("a redirect is not followed", async () => {
    const server = await serve((_, response) => response.writeHead(302, { location: "/login" }).end());
    await expect(clientFor(server.config).get(Thing, "a")).rejects.toThrow(/Redirects are not followed/);
    expect(server.requests).toHaveLength(1);
  });
});

describe("bad input", () => {
  test.each([".", "..", "a/b", "../secrets", "%2e%2e", "", "\ud800", 5, null])(
    "%j addresses nothing",
    async (bad) => {
      const server = await serve(ok);
      const client = clientFor(server.config);
      const calls = [
        client.get(Thing, { name: bad }),
        client.get(Thing, "a", { subresource: bad }),
        client.delete(Thing, { name: bad }),
        client.delete(Thing, { namespace: bad, name: "a" }),
        client.deleteAll(Thing, { namespace: bad }),
        client.list(Thing, { namespace: bad }),
        client.update(Thing, { metadata: { name: bad } }),
        client.patch(Thing, { name: bad }, { merge: {} }),
      ];
      for (const error of await Promise.all(calls.map(failure))) expect(error).toBeInstanceOf(UsageError);
      expect(server.requests).toEqual([]);
    },
  );

  test("other odd names stay inside their segment", async () => {
    const server = await serve(ok);
    await clientFor(server.config).get(Thing, { namespace: "x?y", name: "a?watch=1#b \\é" });
    expect(server.requests[0].url).toBe(
      "/apis/test.example/v1/namespaces/x%3Fy/things/a%3Fwatch%3D1%23b%20%5C%C3%A9",
    );
  });

  test.each([
    [(client) => client.list(Thing, { label: "a" }), /unknown option "label"/],
    [(client) => client.get("Thing", "a"), /expected a kind/],
    [(client) => client.delete(Thing, thing()), /pass its metadata/],
    [(client) => client.delete(Thing, "a", { preconditions: { UID: "x" } }), /unknown option "UID"/],
    [(client) => client.get(Thing, "a", { signal: new AbortController() }), /must be an AbortSignal/],
    [(client) => client.create(Thing, { spec: {} }), /object with metadata/],
    [
      (client) => client.create(Thing, thing("a", { kind: "Other" })),
      /says that it is test.example\/v1 Other/,
    ],
    [(client) => client.apply(Thing, thing()), /give a fieldManager/],
    [(client) => client.patch(Thing, "a", { spec: {} }), /exactly one of/],
    [(client) => client.patch(Thing, "a", { merge: {}, json: [] }), /exactly one of/],
    [(client) => client.patch(Thing, "a", { json: {} }), /exactly one of/],
    [(client) => client.request("/api/../x"), /expected a path/],
    [(client) => client.request("version"), /expected a path/],
    [(client) => client.request("/x", { query: new URLSearchParams("a=b") }), /query must be a plain object/],
    [(client) => client.request("/x", { query: { a: null } }), /query parameter "a"/],
    [
      (client) => client.request("/x", { headers: new Headers({ a: "b" }) }),
      /headers must be a plain object/,
    ],
    [(client) => client.request("/x", { headers: { ":path": "/y" } }), /header ":path"/],
    [(client) => client.request("/x", { headers: { a: "s3cret\n" } }), /header "a"(?!.*s3cret)/],
    [(client) => client.request("/x", { method: "GET /y" }), /method must be/],
    [(client) => client.list(Thing, { namespace: ["a", "b"] }), /the namespace is a list/],
    [(client) => client.delete(Thing, "a", { dryRun: "false" }), /dryRun must be true or false/],
    [(client) => client.apply(Thing, thing(), { fieldManager: "a", force: "no" }), /force must be true or/],
    [async (client) => client.derive({ serviceAccount: { name: "a", create: "no" } }), /create must be true/],
  ])("is refused before any request: %$", async (call, message) => {
    const server = await serve(ok);
    await expect(call(clientFor(server.config))).rejects.toThrow(message);
    expect(server.requests).toEqual([]);
  });

  test.each([
    { QPS: 5 },
    { qps: -1 },
    { burst: 5 },
    { qps: 1, burst: 0 },
    { timeoutMs: 0 },
    { userAgent: "a\nb" },
  ])("new Client(%j) throws", (options) => expect(() => new Client(options)).toThrow(UsageError));

  test("a service account is refused over plain HTTP, where a proxy would lend its own identity", async () => {
    const server = await serve(ok, { protocol: "http" });
    await expect(clientFor(server.config).derive({ serviceAccount: "a" }).get(Thing, "a")).rejects.toThrow(
      /plain HTTP/,
    );
  });
});
