import { Cache } from "keelson";
import { describe, expect, onTestFinished, test } from "vitest";
import { answer, clientFor, eventLine, refuse, serve, Thing, thing } from "../client/support.js";
import { recordingLogger } from "../support/recording-logger.js";
import { names, WatchedClock } from "./support.js";

const at = (name, version) => {
  const object = thing(name);
  return { ...object, metadata: { ...object.metadata, resourceVersion: String(version) } };
};
const bookmark = (version, annotations?) => ({ metadata: { resourceVersion: String(version), annotations } });
const soon = (read) => expect.poll(read, { interval: 2, timeout: 10_000 });

/** An informer on a server whose streamed lists send only what the test tells them to. */
async function setUp({ objects = [at("a", 1)], streams = true, page } = {}) {
  const state = { objects, version: 100 };
  const seen = { streams: [], watches: [], lists: [], probes: [] };
  const server = await serve(
    (request, response) => {
      const query = Object.fromEntries(new URL(request.url, "http://test").searchParams);
      if (query.sendInitialEvents && !streams) return refuse(response, 422);
      if (query.watch) {
        response.writeHead(200).flushHeaders();
        return query.sendInitialEvents ? seen.streams.push(response) : seen.watches.push(query);
      }
      seen[query.limit === "1" ? "probes" : "lists"].push(query);
      if (page && query.limit) return page(query, response, state);
      answer(response, 200, { metadata: { resourceVersion: String(state.version) }, items: state.objects });
    },
    { protocol: "http" },
  );
  const [clock, log] = [new WatchedClock(), recordingLogger()];
  const cache = new Cache(clientFor(server.config, { clock, logger: log }));
  onTestFinished(() => cache.close());
  const informer = cache.informer(Thing);
  if (streams) await soon(() => clock.waits).toContain(10_000);

  /** Loopback delivers at once, so a few turns of the event loop bring the event to the informer. */
  const send = async (type, object) => {
    await new Promise((resolve) => seen.streams.at(-1).write(eventLine(type, object), resolve));
    for (let turn = 0; turn < 3; turn++) await clock.advance(0);
  };
  /** Lets time pass, and any question about the server's version be answered. */
  const pass = async (ms) => {
    await clock.advance(ms);
    await soon(() => clock.waits).not.toContain(60_000);
  };
  const relist = () => cache.sharedInformers[0].catchUp(clock.now(), new AbortController().signal);
  return { state, seen, clock, log, cache, informer, send, pass, relist };
}

describe("a streamed list that never ends", () => {
  test.each([
    ["an object changes", (version) => ["MODIFIED", at("a", version)]],
    ["an object is added", (version) => ["ADDED", at(`new-${version}`, version)]],
    ["an object is deleted", (version) => ["DELETED", at("old", version)]],
    ["a bookmark comes", (version) => ["BOOKMARK", bookmark(version)]],
  ])("is paged within 10 s, and from then on, when %s every 3 s", async (_, event) => {
    const { state, seen, clock, log, cache, informer, send, pass, relist } = await setUp();
    await send("ADDED", at("a", 1));
    for (let round = 0; round < 3; round++) {
      await pass(3000);
      if (seen.lists.length === 0) await send(...event(++state.version));
    }
    await pass(1000);
    await soon(() => seen.watches).toHaveLength(1);
    expect(names(informer.list())).toEqual(["a"]);

    clock.stall(1);
    await relist();
    await cache.informer(Thing, { namespace: "other" }).synced;
    expect([seen.streams.length, seen.lists.length]).toEqual([1, 3]);
    expect(log.text()).toMatch(/^warn [^\n]*test.example\/v1 Thing[^\n]*never ended[^\n]*$/);
  });

  test.each([
    ["after every object, it is not tried again", ["a", "b"], false],
    ["halfway, it is tried again", ["a"], true],
  ])("is paged after 10 s of silence. If that came %s", async (_, sent, isTriedAgain) => {
    const { seen, cache, informer, send, pass } = await setUp({ objects: [at("a", 1), at("b", 2)] });
    for (const name of sent) await send("ADDED", at(name, 1));
    for (const ms of [5000, 5000]) await pass(ms);
    await informer.synced;
    cache.informer(Thing, { namespace: "other" });
    await soon(() => seen.streams.length + seen.lists.length).toBe(3);
    expect(seen.streams).toHaveLength(isTriedAgain ? 2 : 1);
  });
});

test("a slow streamed list is waited for, though the server moves on and a change precedes its end", async () => {
  const { state, seen, log, informer, send, pass } = await setUp();
  for (let count = 0; count < 30; count++) {
    // A list is in no order of versions, and may hold the very newest.
    await send("ADDED", at(`n${count}`, count % 2 ? count : 100));
    await pass(9000);
    state.version++;
  }
  await send("MODIFIED", at("n0", state.version));
  await pass(1500);
  await send("BOOKMARK", bookmark(state.version, { "k8s.io/initial-events-end": "true" }));
  await informer.synced;
  await pass(20_000);
  expect(informer.list()).toHaveLength(30);
  expect([seen.streams.length, seen.lists.length, seen.watches.length]).toEqual([1, 0, 0]);
  expect(seen.probes.length).toBeLessThanOrEqual(1);
  expect(log.text()).toBe("");
});

test("a paged list that always expires is fetched whole, and its pages leave no trace", async () => {
  const page = (query, response, state) => {
    if (query.continue) return refuse(response, 410, {}, { reason: "Expired", metadata: { continue: "on" } });
    answer(response, 200, { metadata: { resourceVersion: "100", continue: "next" }, items: state.objects });
    Object.assign(state, { objects: [at("changed", 150), at("new", 160)], version: 200 });
  };
  const objects = [at("changed", 1), at("deleted", 2)];
  const { seen, informer, log } = await setUp({ objects, streams: false, page });
  await soon(() => seen.watches).toMatchObject([{ resourceVersion: "200" }]);
  expect(informer.list()).toEqual([at("changed", 150), at("new", 160)]);
  expect(log.text("warn")).toBe("");
});
