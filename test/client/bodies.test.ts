import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { ConnectionError } from "../../src/client/client.js";
import { answer, clientFor, collect, eventLine, failure, serve, Thing, thing } from "./support.js";

describe("bodies", () => {
  const list = (items) => ({ kind: "ThingList", metadata: { resourceVersion: "9" }, items });

  test("a list is gzipped unless the configuration says not to", async () => {
    const server = await serve((request, response) => {
      if (request.headers["accept-encoding"] !== "gzip") return answer(response, 200, list([]));
      response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(JSON.stringify(list([thing()]))));
    });
    expect(await clientFor(server.config).list(Thing)).toEqual([thing()]);
    expect(await clientFor({ ...server.config, disableCompression: true }).list(Thing)).toEqual([]);
  });

  test("a raw response does not claim the encoding that was undone", async () => {
    const server = await serve((_, response) =>
      response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("text")),
    );
    const response = await clientFor(server.config).request("/");
    expect([await response.text(), response.headers.get("content-encoding")]).toEqual(["text", null]);
  });

  test("the size limit holds after inflation, and a page past it is fetched smaller", async () => {
    const huge = Buffer.concat(Array(129).fill(gzipSync(Buffer.alloc(2 ** 20, " "))));
    const server = await serve((request, response) => {
      if (request.url.includes("limit=63")) answer(response, 200, list([thing()]));
      else response.writeHead(200, { "content-encoding": "gzip" }).end(huge);
    });
    const client = clientFor(server.config);
    await expect(client.get(Thing, "a")).rejects.toThrow(/get Thing default\/a.*limit of 128 MiB/);
    expect(await client.list(Thing)).toEqual([thing()]);
  });

  test.each(["<html>Log in</html>", "{}", '{"metadata":{}}', "", '{"items":[{"data":"hunter2'])(
    "the answer %j is never taken for a list or an object",
    async (text) => {
      const client = clientFor((await serve((_, response) => response.end(text))).config);
      const error = await failure(client.list(Thing));
      expect(error.message).toMatch(/not what a Kubernetes API server sends/);
      expect(error.cause).toBeUndefined();
    },
  );

  test("an ERROR event is thrown with its Status, after the events before it", async () => {
    const expired = { kind: "Status", code: 410, reason: "Expired", message: "too old" };
    const server = await serve((_, response) =>
      response.end(eventLine("ADDED", thing()) + eventLine("ERROR", expired)),
    );
    const events = [];
    const error = await failure(collect(clientFor(server.config).watch(Thing), events));
    expect(error).toMatchObject({ name: "ApiError", code: 410, reason: "Expired" });
    expect(events).toHaveLength(1);
  });

  test("a watch that ends inside an event is a cut", async () => {
    const server = await serve((_, response) => response.end('{"type":"ADD'));
    await expect(collect(clientFor(server.config).watch(Thing))).rejects.toThrow(ConnectionError);
  });

  test("a raw stream gives data as it comes, and cancelling it ends the request", async () => {
    let closed = false;
    const server = await serve((_, response) => response.on("close", () => (closed = true)).write("first\n"));
    const response = await clientFor(server.config).request("/log", {
      query: { follow: true },
      stream: true,
    });
    const reader = response.body.getReader();
    expect(Buffer.from((await reader.read()).value).toString()).toBe("first\n");
    await reader.cancel();
    await expect.poll(() => closed).toBe(true);
    expect(server.requests[0].url).toBe("/log?follow=true");
  });
});
