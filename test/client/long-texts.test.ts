// Each text here takes a pattern that backtracks many minutes, so these tests have no need to measure time.
import { expect, test } from "vitest";
import { parseWithoutManagedFields } from "../../src/client/encoding/managed-fields.js";
import { loadConfig } from "../../src/config/load-config.js";
import { sandbox } from "../config/support.js";
import { clientFor, failure, ok, refuse, serve, Thing, thing } from "./support.js";

const parse = (text) => parseWithoutManagedFields(Buffer.from(text));
const megabytesOf = (unit, count = 4) => unit.repeat((count * 2 ** 20) / unit.length);

test.each([
  [422, ": Invalid value: "],
  [403, 'User "'],
])("a %i that repeats %j is explained", async (code, unit) => {
  const message = `${megabytesOf(unit)}end`;
  const server = await serve((_, response) => refuse(response, code, {}, { message }), { protocol: "http" });
  const error = await failure(clientFor(server.config).get(Thing, "a"));
  expect(error.code).toBe(code);
});

test("a page that is not JSON is found out, however many managedFields it opens", () => {
  expect(parse(megabytesOf('"managedFields":[\\"'))).toBeUndefined();
});

test("a kubeconfig whose URLs have long runs of slashes is read", async () => {
  const slashes = megabytesOf("/", 2);
  const cluster = { server: `https://127.0.0.1${slashes}a//`, "proxy-url": `http://127.0.0.1${slashes}` };
  const file = {
    "current-context": "c",
    contexts: [{ name: "c", context: { cluster: "c" } }],
    clusters: [{ name: "c", cluster }],
  };
  const kubeconfig = await (await sandbox()).write("config", JSON.stringify(file));
  expect((await loadConfig({ kubeconfig })).server.slice(-3)).toBe("//a");
});

test("a server's path loses only its last slashes", async () => {
  const { config, requests } = await serve(ok);
  expect(await clientFor({ ...config, server: `${config.server}/a//b//` }).get(Thing, "a")).toEqual(thing());
  expect(requests[0].url).toMatch(/^\/a\/\/b\/apis\//);
});
