import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createSecureServer } from "node:http2";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer as createTcpServer } from "node:net";
import { onTestFinished } from "vitest";
import { Client } from "../../src/client/client.js";
import { defineKind } from "../../src/core/kind.js";
import { makeAuthority } from "../support/certificates.js";
import { recordingLogger } from "../support/recording-logger.js";

export const Thing = defineKind({
  apiVersion: "test.example/v1",
  kind: "Thing",
  plural: "things",
  scope: "Namespaced",
});

export const thing = (name = "a", more = {}) => ({
  apiVersion: Thing.apiVersion,
  kind: Thing.kind,
  metadata: { name, namespace: "default", uid: `uid-${name}`, resourceVersion: "7" },
  ...more,
});

export const eventLine = (type, object) => `${JSON.stringify({ type, object })}\n`;

export const authority = await makeAuthority();
export const serving = await authority.issue("server", ["127.0.0.1"]);

export function answer(response, code, body, headers = {}) {
  response.writeHead(code, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(body));
}

export function refuse(response, code, headers = {}, more = {}) {
  answer(response, code, { kind: "Status", code, message: "no", ...more }, headers);
}

/** Listens on loopback until the test ends. */
export async function listen(server, host = "127.0.0.1") {
  const sockets = new Set();
  let accepted = 0;
  server.on("connection", (socket) => {
    accepted++;
    sockets.add(socket);
    socket.on("error", () => undefined).on("close", () => sockets.delete(socket));
  });
  await once(server.listen(0, host), "listening");
  const cut = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => {
    server.close();
    cut();
  });
  return { port: server.address().port, sockets, cut, accepted: () => accepted };
}

/** A port that refuses connections. A closed server's would be free for another test to take, so we hold this one. */
export async function refusingPort() {
  const { port } = await listen(createTcpServer());
  const holder = connect({ host: "127.0.0.1", port, localAddress: "127.0.0.1" });
  onTestFinished(() => void holder.destroy());
  await once(
    holder.on("error", () => undefined),
    "connect",
  );
  return holder.localPort;
}

/** A scripted server, for what a real one cannot be made to do. The handler also gets the request's number. */
export async function serve(handler, { protocol = "h2", host = "127.0.0.1", ...options } = {}) {
  const requests = [];
  const onRequest = (request, response) => {
    requests.push(request);
    request.resume();
    handler(request, response, requests.length);
  };
  const create = { h2: createSecureServer, https: createHttpsServer, http: createHttpServer }[protocol];
  const server = create({ ...serving, ...options }, onRequest);
  const listening = await listen(server, host);
  const scheme = protocol === "http" ? "http" : "https";
  const config = {
    server: `${scheme}://${host.includes(":") ? `[${host}]` : host}:${listening.port}`,
    namespace: "default",
    ca: authority.cert,
  };
  return { ...listening, server, requests, config };
}

export function clientFor(config, options = {}) {
  const client = new Client({ config, logger: recordingLogger(), ...options });
  onTestFinished(() => client.close());
  return client;
}

/** Joins two sockets until either closes. */
function splice(near, port) {
  const far = connect(port, "127.0.0.1");
  far.on("error", () => undefined).on("close", () => near.destroy());
  near.on("close", () => far.destroy());
  near.pipe(far).pipe(near);
  return far;
}

/** A TCP hop whose open connections can be made to swallow everything, as a dead peer does. */
export async function blackHole(port) {
  const pairs = [];
  const listening = await listen(createTcpServer((near) => pairs.push(near, splice(near, port))));
  return { ...listening, swallow: () => pairs.forEach((socket) => socket.unpipe().resume()) };
}

export function recordWrites(client) {
  const writes = [];
  client.observeWrites((write) => (outcome) => writes.push({ ...write, outcome }));
  return { writes, outcomes: () => writes.map(({ outcome }) => outcome.type) };
}

export async function collect(iterable, into = []) {
  for await (const item of iterable) into.push(item);
  return into;
}

/** The error that a promise rejects with. */
export function failure(promise) {
  return promise.then(
    () => Promise.reject(new Error("Expected a failure")),
    (error) => error,
  );
}

export function customResource(group, kind, version = {}) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    kind: defineKind({ apiVersion: `${group}/v1`, kind }),
    crd: {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `${plural}.${group}` },
      spec: {
        group,
        scope: "Namespaced",
        names: { kind, plural },
        versions: [{ name: "v1", served: true, storage: true, schema, ...version }],
      },
    },
  };
}

export const isWatch = (request) => request.url.includes("watch=true");
export const ok = (_, response) => answer(response, 200, thing());

export function openWatch(response) {
  response.writeHead(200);
  response.write(eventLine("ADDED", thing()));
  return response;
}

export async function started(watch) {
  const events = watch[Symbol.asyncIterator]();
  await events.next();
  return events;
}
