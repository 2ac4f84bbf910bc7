import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:https";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { issueCertificate } from "../../src/webhook/certificates/issue.js";
import { describeRequest } from "../../src/testing/relay/request.js";
import { startRelay } from "../../src/testing/relay/start-relay.js";
import { rawCaller } from "./raw-caller.js";

const watchPath = "/api/v1/pods?watch=1";

/** A relay before a scripted server, for what a real one cannot be made to do. */
async function relayTo(handler, { prefix = "", user = undefined } = {}) {
  const tls = await issueCertificate(["127.0.0.1"], new Date());
  const server = createServer({ ...tls, requestCert: true, rejectUnauthorized: false }, handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `https://127.0.0.1:${server.address().port}${prefix}`;
  const relay = await startRelay({ server: url, namespace: "team", ca: tls.cert, user });
  onTestFinished(async () => {
    await relay.stop();
    server.close().closeAllConnections();
  });
  return { relay, server, caller: rawCaller(relay.config) };
}

test.each([
  ["GET", "/apis/apps/v1", { verb: "get", group: "apps", resource: "" }],
  ["GET", "/version", { verb: "get", resource: "" }],
  ["GET", "/api/v1/namespaces?watch=false", { verb: "list", resource: "namespaces" }],
  ["GET", "/api/v1/namespaces/a", { verb: "get", resource: "namespaces", name: "a", namespace: "" }],
  ["PUT", "/api/v1/namespaces/a/finalize", { resource: "namespaces", name: "a", subresource: "finalize" }],
  ["GET", "/api/v1/pods?watch=1&fieldSelector=metadata.name%3Dp", { verb: "watch", name: "p" }],
  ["DELETE", "/api/v1/namespaces/a/pods", { verb: "deletecollection", namespace: "a", resource: "pods" }],
  [
    "PATCH",
    "/apis/apps/v1/namespaces/a/deployments/d/status",
    { verb: "patch", name: "d", subresource: "status" },
  ],
  ["GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/a%3Ab", { name: "a:b" }],
  ["POST", "/api/v1/nodes/%zz", { verb: "create", name: "%zz" }],
])("describes %s %s", (method, url, expected) => {
  expect(describeRequest({ method, url, headers: {} }, Buffer.alloc(0))).toMatchObject(expected);
});

test("presents a client certificate only for callers with its token, under the server's path prefix", async () => {
  const { relay, caller } = await relayTo(
    (request, reply) =>
      reply.end(JSON.stringify([request.url, request.socket.getPeerX509Certificate() !== undefined])),
    { prefix: "/k8s/", user: await issueCertificate(["127.0.0.1"], new Date()) },
  );
  const stranger = rawCaller({ ...relay.config, user: undefined });
  expect((await caller.send("GET", "/api")).body).toEqual(["/k8s/api", true]);
  expect((await stranger.send("GET", "/api")).body).toEqual(["/k8s/api", false]);
  expect(relay.config.namespace).toBe("team");
});

test("passes on any chunking of a watch unchanged, with its end last", async () => {
  let pieces;
  const { caller } = await relayTo(async (_, reply) => {
    reply.setHeader("content-type", "application/json");
    for (const piece of pieces) await new Promise((resolve) => reply.write(piece, resolve));
    reply.end();
  });
  const property = fc.asyncProperty(
    fc.array(fc.string({ unit: "grapheme" })),
    fc.integer({ min: 1, max: 40 }),
    async (texts, size) => {
      const bytes = Buffer.from(texts.map((text) => `${JSON.stringify({ text })}\n`).join(""));
      pieces = [];
      for (let at = 0; at < bytes.length; at += size) pieces.push(bytes.subarray(at, at + size));
      const watch = await caller.send("GET", watchPath);
      expect([watch.outcome, watch.events]).toEqual(["ended", texts.map((text) => ({ text }))]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test("never expires a watch in the middle of an event", async () => {
  const { relay, caller } = await relayTo((_, reply) => {
    reply.setHeader("content-type", "application/json").write('{"type":"ADDED"}\n{"type":"MODI');
  });
  const watch = caller.open("GET", watchPath);
  await expect.poll(() => watch.events).toHaveLength(1);
  relay.expireWatches();
  await watch.finished;
  expect(watch.events.map((event) => event.type)).toEqual(["ADDED", "ERROR"]);
});

test("a server that dies cuts watches, half-sent replies and later requests", async () => {
  const { relay, server, caller } = await relayTo((_, reply) => reply.write("{}\n"));
  const calls = [caller.open("GET", watchPath), caller.open("GET", "/api/v1/pods")];
  await expect.poll(() => calls.map((call) => call.text)).toEqual(["{}\n", "{}\n"]);
  server.closeAllConnections();
  await expect.poll(() => calls.map((call) => call.outcome)).toEqual(["cut", "cut"]);
  server.on("connection", (socket) => socket.destroy());
  expect((await caller.send("GET", "/api")).outcome).toBe("cut");
  expect(relay.openWatches()).toEqual([]);
});

test("ended watches leave no connection to the server behind", async () => {
  let open = 0;
  const { relay, caller } = await relayTo((_, reply) => {
    open++;
    reply.on("close", () => open--).flushHeaders();
  });
  relay.endWatches({ times: Infinity });
  for (let count = 0; count < 30; count++) await caller.send("GET", watchPath);
  await expect.poll(() => open).toBe(0);
  expect(relay.connections).toBe(1);
});

test("stop ends what is held and removes the kubeconfig", async () => {
  const { relay, caller } = await relayTo((_, reply) => reply.end());
  const hold = relay.holdRequests();
  const held = caller.open("GET", "/api");
  await expect.poll(() => hold.hits).toBe(1);
  relay.blackHole();
  await relay.stop();
  await held.finished;
  expect([held.outcome, existsSync(relay.kubeconfigPath)]).toEqual(["cut", false]);
});

test("refuses mistakes that would make a fault miss silently", async () => {
  const { relay } = await relayTo((_, reply) => reply.end());
  expect(() => relay.fail({ resources: "pods" })).toThrow('unknown option "resources"');
  expect(() => relay.fail({ verb: "POST" })).toThrow('unknown verb "POST"');
  expect(() => relay.cutWatches({ resource: "Pod" })).toThrow("must be a plural");
  expect(() => relay.fail({ times: 0 })).toThrow("times must be");
  expect(() => relay.fail({}, 200)).toThrow("400 to 599");
  expect(() => relay.delayEvents({})).toThrow("ms must be");
  expect(() => relay.writes({ times: 1 })).toThrow('unknown option "times"');
  await expect(startRelay(undefined)).rejects.toThrow("pass the config");
});
