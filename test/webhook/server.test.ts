import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { defineValidator, webhookServer } from "keelson/webhook";
import { expect, onTestFinished, test } from "vitest";
import { deferred } from "../../src/core/async.js";
import { makeAuthority } from "../support/certificates.js";
import { ManualClock } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";
import { call } from "./support.js";

const authority = await makeAuthority();

async function serve(validate = () => {}, { mutual = false } = {}) {
  const folder = await mkdtemp(join(tmpdir(), "keelson-webhook-"));
  const [certFile, keyFile, caFile] = ["tls.crt", "tls.key", "ca.crt"].map((name) => join(folder, name));
  const pair = await authority.issue("server", ["127.0.0.1"]);
  await Promise.all([
    writeFile(certFile, pair.cert),
    writeFile(keyFile, pair.key),
    writeFile(caFile, authority.cert),
  ]);

  const [clock, logger, reports] = [new ManualClock(), recordingLogger(), []];
  const instruments = { webhookRequest: (path) => (code, crashed) => reports.push([path, code, crashed]) };
  const client = new Client({ config: { server: "https://127.0.0.1:1" }, clock, logger, instruments });
  const webhook = defineValidator({ name: "test.example.com", for: ConfigMap, validate });
  const certificates = { certFile, keyFile };
  const server = webhookServer({
    webhooks: [webhook],
    port: 0,
    certificates,
    clientCaFile: mutual ? caFile : undefined,
  });
  onTestFinished(async () => {
    await server.close();
    await rm(folder, { recursive: true });
    expect(clock.pendingTimers).toBe(0);
  });
  await server.listen({ client });
  const { url } = server;
  const ask = (options = {}, path = webhook.path) => call(url + path, { ca: authority.cert, ...options });
  return { server, ask, clock, logger, reports, pair, ...certificates };
}

test("reloads its files, and keeps the last good pair", async () => {
  const { ask, clock, logger, pair, certFile, keyFile } = await serve();
  const renewed = await authority.issue("server", ["127.0.0.1"]);
  const later = async (look) => {
    await clock.advance(10_000);
    return look();
  };
  await writeFile(certFile, renewed.cert);
  await expect.poll(() => later(() => logger.text("error"))).toMatch(/last good.*certificate and its key/);
  expect((await ask()).served).toBe(pair.cert);
  await writeFile(keyFile, renewed.key);
  await expect.poll(() => later(async () => (await ask()).served)).toBe(renewed.cert);
});

test("survives crashes and bad requests, and reports those for known paths", async () => {
  let calls = 0;
  const { server, ask, reports } = await serve(() => (calls++ === 0 ? Promise.reject(null) : undefined));
  const verdict = async (options) => JSON.parse((await ask(options)).answer).response;
  const body = Buffer.alloc(8 * 2 ** 20, " ");
  expect(server.url).toMatch(/^https:\/\/127\.0\.0\.1:/);
  expect((await verdict()).status.code).toBe(500);
  expect((await verdict({ body })).status.code).toBe(413);
  expect((await verdict({ body, headers: { "transfer-encoding": "chunked" } })).status.code).toBe(413);
  expect((await ask({}, "/other")).status).toBe(404);
  expect((await ask({ method: "PUT" })).status).toBe(405);
  expect((await verdict()).allowed).toBe(true);
  expect(reports).toEqual(
    [true, false, false, false].map((crashed) => ["/validate/test.example.com", 200, crashed]),
  );
});

test("aborts the signal when the caller hangs up", async () => {
  const [entered, caller] = [deferred(), new AbortController()];
  const { ask } = await serve((_, { signal }) => {
    entered.resolve(signal);
    return new Promise((resolve) => signal.addEventListener("abort", resolve));
  });
  const asking = ask({ signal: caller.signal });
  const signal = await entered.promise;
  globalThis.gc();
  caller.abort();
  await expect(asking).rejects.toThrow(/abort/);
  await expect.poll(() => signal.aborted).toBe(true);
});

test("closing finishes reviews in progress, and gives up on a stuck one", async () => {
  const gates = [];
  const { server, ask, clock } = await serve(() => new Promise((resolve) => gates.push(resolve)));
  const finishing = ask();
  await expect.poll(() => gates.length).toBe(1);
  const stuck = ask().catch((error) => error);
  await expect.poll(() => gates.length).toBe(2);
  const closing = server.close();
  await expect.poll(() => server.url).toBeUndefined();
  gates[0]();
  expect((await finishing).status).toBe(200);
  await clock.advance(5000);
  await closing;
  expect((await stuck).code).toBe("ECONNRESET");
});

test("with a client CA, only its certificates may call", async () => {
  const { ask } = await serve(undefined, { mutual: true });
  const stranger = await (await makeAuthority("other")).issue("caller");
  await expect(ask()).rejects.toThrow();
  await expect(ask(stranger)).rejects.toThrow();
  expect((await ask(await authority.issue("caller"))).status).toBe(200);
});

test("says why it cannot start", async () => {
  const { server, certFile, keyFile } = await serve();
  const listen = (options) =>
    webhookServer({ webhooks: [], port: 0, ...options }).listen({ log: recordingLogger() });
  await expect(listen({ port: Number(new URL(server.url).port) })).rejects.toThrow(/Choose another port/);
  await expect(listen({ certificates: { certFile, keyFile: certFile } })).rejects.toThrow(/and its key/);
  await expect(listen({ certificates: { name: "a" } })).rejects.toThrow(/need { client }/);
  await expect(listen({ clientCaFile: keyFile })).rejects.toThrow(/as clientCaFile.*PEM certificates/);
  expect(() => listen({ certificates: { certFile } })).toThrow(/keyFile/);
  expect(() => listen({ host: "" })).toThrow(/host must be/);
});
