import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ItemSplitter } from "../../src/client/encoding/item-splitter.js";
import { ManualClock } from "../support/manual-clock.js";
import { answer, clientFor, failure, refuse, serve, Thing, thing } from "./support.js";

/** A server on which every paged list outlasts its version. `whole` answers a list with no limit. */
function expiring(whole, options?) {
  return serve(({ url }, response) => {
    if (url.includes("continue=rest")) answer(response, 200, { metadata: {}, items: [thing("rest")] });
    else if (url.includes("continue=")) refuse(response, 410);
    else if (url.includes("limit="))
      answer(response, 200, { metadata: { continue: "x" }, items: [thing("old")] });
    else whole(response);
  }, options);
}

describe.each(["h2", "http"])("a list that outlasts compaction, over %s,", (protocol) => {
  test("is fetched in one request, with the same selectors", async () => {
    const items = [{ metadata: thing("a").metadata }, thing("b")];
    const server = await expiring((response) => answer(response, 200, { items, metadata: {} }), { protocol });
    const clock = new ManualClock();
    const listed = await clientFor(server.config, { clock }).list(Thing, { labels: "a=b" });
    expect(listed).toEqual([thing("a"), thing("b")]);
    expect(server.requests.at(-1).url).toBe("/apis/test.example/v1/things?labelSelector=a%3Db");
    await expect.poll(() => clock.pendingTimers).toBe(0);
  });

  test("fails when it falls silent for the deadline", async () => {
    let sent;
    const server = await expiring((response) => response.write('{"items":[', () => (sent = true)), {
      protocol,
    });
    const clock = new ManualClock();
    const listing = failure(clientFor(server.config, { clock, timeoutMs: 1000 }).list(Thing));
    await expect.poll(() => sent).toBe(true);
    for (let turn = 0; turn < 3; turn++) await clock.advance(0);
    await clock.advance(1000);
    expect(await listing).toMatchObject({ name: "ConnectionError", code: "ETIMEDOUT" });
  });
});

test("a whole list may be larger than any one response", async () => {
  const item = JSON.stringify(thing("a", { padding: "x".repeat(2 ** 20) }));
  const whole = (response) => {
    let left = 130;
    const pump = () => (--left > 0 ? response.write(`${item},`, pump) : response.end(`${item}]}`));
    response.write('{"metadata":{},"items":[', pump);
  };
  const server = await expiring(whole, { protocol: "http" });
  expect(await clientFor(server.config).list(Thing, { metadataOnly: true })).toHaveLength(130);
});

test("a server that pages unasked is followed", async () => {
  const first = { metadata: { continue: "rest" }, items: [thing("first")] };
  const server = await expiring((response) => answer(response, 200, first));
  expect(await clientFor(server.config).list(Thing)).toEqual([thing("first"), thing("rest")]);
});

test.each([
  '{"metadata":{},"items":[{"metadata":{}}',
  '{"metadata":{},"items":[{"metadata":{}},7]}',
  '{"metadata":{},"items":[{"metadata":{}},]}',
  '{"metadata":{},"items":[{}]}',
  '{"metadata":{}}',
  "<html>",
  "",
])("%j does not pass for a whole list", async (text) => {
  const server = await expiring((response) => response.end(text));
  await expect(clientFor(server.config).list(Thing)).rejects.toThrow(
    /not what a Kubernetes API server sends/,
  );
});

test("a list is split into the same items wherever its chunks end", () => {
  const tricky = fc.string({ unit: fc.constantFrom('"', "\\", "[", "]", "{", "}", ",", "é", "😀", "items") });
  const value = fc.oneof(tricky, fc.jsonValue({ maxDepth: 2 }));
  const item = fc.dictionary(fc.oneof(tricky, fc.constant("items")), value, { maxKeys: 3 });
  const list = fc.record({ kind: tricky, before: fc.array(item), items: fc.array(item), metadata: item });
  const property = fc.property(list, fc.nat(2), fc.integer({ min: 1, max: 40 }), (given, indent, size) => {
    const bytes = Buffer.from(JSON.stringify(given, null, indent));
    const splitter = new ItemSplitter("list");
    const items = [];
    for (let at = 0; at < bytes.length; at += size)
      items.push(...splitter.items(bytes.subarray(at, at + size)));
    const rest = JSON.parse(splitter.rest());
    expect(rest.items).toEqual([]);
    expect({ ...rest, items: items.map((text) => JSON.parse(text)) }).toEqual(JSON.parse(bytes.toString()));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
