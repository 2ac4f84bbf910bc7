import { NotFoundError, UsageError } from "keelson";
import fc from "fast-check";
import { expect, test } from "vitest";
import { LogCursor, parseLogLine } from "../../src/client/streams/log-cursor.js";
import { ManualClock } from "../support/manual-clock.js";
import { answer, clientFor, collect, refuse, serve } from "./support.js";

const at = (ms, text) => `${new Date(1e12 + ms).toISOString()} ${text}`;
const running = { state: { running: {} }, containerID: "one" };
const ended = { state: { terminated: {} }, containerID: "one" };

/** Each step answers one request for the log, and may change the Pod. Backoff takes no time. */
async function scripted(...steps) {
  const pod = { uid: "first", status: running };
  const queries = [];
  // A follower looks at the Pod after each request for the log, and only then reads the reply.
  let afterLook;
  const { config } = await serve(
    (request, response) => {
      const url = new URL(request.url, "https://server");
      if (!url.pathname.endsWith("/log")) {
        if (!pod.uid) refuse(response, 404, {}, { details: { name: "db" } });
        else {
          const status = { containerStatuses: [{ name: "main", ...pod.status }] };
          answer(response, 200, {
            metadata: { uid: pod.uid },
            spec: { containers: [{ name: "main" }] },
            status,
          });
        }
        const then = afterLook;
        afterLook = undefined;
        return then?.();
      }
      queries.push(Object.fromEntries(url.searchParams));
      const { code, send = "", before, after, cut, stay } = steps.length > 1 ? steps.shift() : steps[0];
      Object.assign(pod, before);
      if (code) return refuse(response, code);
      response.writeHead(200);
      for (const piece of [send].flat()) response.write(piece);
      if (after) afterLook = () => Object.assign(pod, after);
      if (cut) cuts.push(() => response.destroy(new Error("cut")));
      else if (!stay) response.end();
    },
    { protocol: "http" },
  );
  const cuts = [];
  const clock = new ManualClock();
  const waits = [];
  const after = clock.after.bind(clock);
  clock.after = (ms, callback) => {
    // Over HTTP/1.1 there are no pings, so the only other timers are the long deadlines.
    if (ms > 6000) return after(ms, callback);
    waits.push(ms);
    clock.stall(ms);
    const immediate = setImmediate(callback);
    return () => clearImmediate(immediate);
  };
  const client = clientFor(config, { clock });
  /** A reply that is to be cut is cut when the line "cut" has been given. */
  async function follow(options, into = []) {
    for await (const line of client.logs("db", { follow: true, ...options })) {
      into.push(line);
      if (line === "cut") cuts.shift()();
    }
    return into;
  }
  return { client, follow, queries, waits };
}

test("lines are whole, however the bytes are cut, and the last needs no newline", async () => {
  const bytes = Buffer.from([at(0, "é€"), at(1, ""), at(2, " end")].join("\n"));
  const { client } = await scripted({ send: [...bytes].map((byte) => Buffer.of(byte)) });
  expect(await collect(client.logs("db"))).toEqual(["é€", "", " end"]);
  for (const options of [{ since: "1h" }, { tailLines: -1 }, { tail: 1 }, { follow: "yes" }]) {
    await expect(collect(client.logs("db", options))).rejects.toThrow(UsageError);
  }
});

test("a line past the limit is refused, and a node's complaint is not taken for a line", async () => {
  const { client } = await scripted(
    { send: at(0, "x".repeat(33 << 20)), stay: true },
    { send: `${at(0, "a")}\nunsupported log format: "hunter2"` },
  );
  await expect(collect(client.logs("db"))).rejects.toThrow(/longer than the limit of 32 MiB/);
  await expect(collect(client.logs("db"))).rejects.toThrow(/unsupported log format: \[redacted\]$/);
});

test("following outlasts a cut, a reply that ends inside a line, and failures", async () => {
  const lines = [
    at(5000, "a"),
    at(5000, "a"),
    at(5000, "cut"),
    at(5000, "a"),
    at(4999, "early"),
    at(7000, "end"),
  ];
  const all = lines.join("\n");
  const { follow, queries } = await scripted(
    { send: `${lines.slice(0, 3).join("\n")}\n${at(5000, "")}`, cut: true },
    { code: 503 },
    { send: "failed to create fsnotify watcher" },
    { send: all.slice(0, -2), after: { status: ended } },
    { send: all },
  );
  expect(await follow()).toEqual(["a", "a", "cut", "a", "early", "end"]);
  expect(queries[1]).toMatchObject({ follow: "true", sinceTime: "2001-09-09T01:46:44Z" });
  expect(queries.at(-1)).toMatchObject({ follow: "false", previous: "false" });
});

test("the rest of a restarted container's log is read, and none of its successor's", async () => {
  const restarted = { ...running, containerID: "two", restartCount: 1, lastState: { terminated: ended } };
  const { follow, queries } = await scripted(
    { send: `${at(0, "a")}\n` },
    { before: { status: restarted }, send: `${at(9, "successor")}\n`, stay: true },
    { send: `${at(0, "a")}\n${at(1, "last words")}\n` },
  );
  expect(await follow()).toEqual(["a", "last words"]);
  expect(queries.at(-1).previous).toBe("true");
});

test.each([
  ["goes", { uid: undefined }],
  ["is replaced", { uid: "second" }],
  ["restarts twice", { status: { ...running, restartCount: 2 } }],
])("a Pod that %s ends the log, with an error if lines may be missing", async (_, after) => {
  const whole = await scripted({ send: `${at(0, "a")}\n${at(0, "b")}`, after });
  expect(await whole.follow()).toEqual(["a", "b"]);
  const broken = await scripted({ send: `${at(0, "cut")}\n`, after, cut: true });
  await expect(broken.follow()).rejects.toThrow(NotFoundError);
});

test("a tail of no lines misses nothing that comes while it is disconnected", async () => {
  const old = `${at(0, "older")}\n${at(1, "old")}\n`;
  const { follow } = await scripted(
    { send: `${at(1, "old")}\n` },
    { send: old, after: { status: ended } },
    { send: `${old}${at(2, "new")}\n` },
  );
  expect(await follow({ tailLines: 0 })).toEqual(["new"]);
});

test("it gives up at once on a first failure or a denial, and after five minutes on others", async () => {
  await expect((await scripted({ code: 500 })).follow()).rejects.toThrow(/500/);
  const denied = await scripted({ send: "" }, { code: 403 });
  await expect(denied.follow()).rejects.toThrow(/403/);
  expect(denied.queries).toHaveLength(2);
  for (const step of [{ code: 502 }, { send: "no such container\n" }]) {
    const down = await scripted({ send: "" }, step);
    await expect(down.follow()).rejects.toThrow(/502|no such container/);
    expect(down.waits.reduce((sum, ms) => sum + ms) / 60_000).toBeCloseTo(5, 0);
  }
});

test("a signal ends it, also between lines that have already come", async () => {
  const { client } = await scripted({ send: `${at(0, "a")}\n${at(0, "b")}\n`, stay: true });
  const abort = new AbortController();
  const lines = client.logs("db", { follow: true, signal: abort.signal })[Symbol.asyncIterator]();
  await lines.next();
  abort.abort(new Error("enough"));
  await expect(lines.next()).rejects.toThrow("enough");
});

/** Reads a log as a kubelet serves it: each reply starts at the cursor's second, and breaks after some lines. */
function readInPieces(log, breaks, start = 0) {
  const cursor = new LogCursor();
  const given = [];
  for (const length of [...breaks, Infinity]) {
    const since = cursor.since && Math.floor(cursor.since / 1000) * 1000;
    const reply = since ? log.filter((line) => Date.parse(line.split(" ")[0]) >= since) : log.slice(start);
    const isNew = cursor.reader();
    given.push(...reply.slice(0, length).filter((line) => isNew(parseLogLine(line))));
  }
  return given;
}

test("wherever replies break, each line is given once and in order", () => {
  const step = fc.record({
    gap: fc.constantFrom(0, 0, 1, 400, 3000),
    lag: fc.nat(1),
    text: fc.constantFrom("a", "b"),
  });
  const breaks = fc.array(fc.nat(30), { maxLength: 8 });
  const property = fc.property(fc.array(step, { maxLength: 40, size: "max" }), breaks, (steps, cuts) => {
    let time = 0;
    const log = steps.map(({ gap, lag, text }) => at((time += gap) - lag, text));
    expect(readInPieces(log, cuts)).toEqual(log);
  });
  fc.assert(property, { seed: 19, numRuns: 500 });
});

test("that holds for a tail, and for more lines in a second than are remembered", () => {
  const tailed = ["w", "x", "y", "z"].map((text, n) => at(n && 1, text));
  expect(readInPieces(tailed, [1, 2], 2)).toEqual(tailed.slice(2));
  const busy = Array.from({ length: 5000 }, (_, n) => at(Math.floor(n / 7), "same"));
  expect(readInPieces(busy, [4500])).toEqual(busy);
});
