import { once } from "node:events";
import { request } from "node:http";
import { defineController } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { beforeAll, expect, test } from "vitest";
import { why } from "../../src/cli/why.js";
import { Shop, shops } from "../browser/shop.js";
import { useCluster } from "../support/cluster.js";
import { get, managerIn } from "./support.js";

const cluster = useCluster();
beforeAll(() => cluster.serve(Shop));

async function inspect(...controllers) {
  const made = await managerIn(cluster, { inspector: { port: 0 }, health: { port: 0 } });
  await made.manager.add(...controllers).start();
  const { inspector: url } = made.manager.urls;
  return {
    ...made,
    url,
    api: async (path) => JSON.parse((await get(`${url}/api/${path}`)).body),
    ask: (object) => why({ url, object, namespace: made.namespace }),
    open: (name, spec) => cluster.client.create(Shop, { metadata: made.at(name), spec }),
  };
}

test("why tells what woke each run, what it read and wrote, and no Secret value", async () => {
  const { ask, open, at, namespace } = await inspect(shops);
  await open("a", { secret: "key" });
  await expect.poll(() => ask("shop/a")).toContain("Reads   Secret/key (not found)");
  await expect.poll(() => ask("shop/a")).toContain("State   Not ready: SecretMissing");

  await cluster.client.create(Secret, { metadata: at("key"), stringData: { PASSWORD: "hunter2" } });
  await expect.poll(() => ask("Shops/a")).toContain("State   Settled");
  await cluster.client.patch(Secret, at("key"), { merge: { stringData: { PASSWORD: "hunter3" } } });
  await expect.poll(() => ask("shop/a")).toContain("Cause   changed Secret/key (read · data.PASSWORD)");
  await cluster.client.patch(Shop, at("a"), { merge: { spec: { fails: "Bad \u001b[2J $PASSWORD" } } });
  await expect.poll(() => ask("shop/a")).toContain("times in a row");

  const text = await ask("shops.inspector.example.com/a");
  expect(text).toContain("State   Failing: Bad \\x1b[2J [redacted]");
  expect(text).toContain("Cause   changed Shop/a (spec.fails)");
  expect(text).toContain("Wrote   apply ConfigMap/a-config (unchanged, so not sent)");
  expect(text).toContain("Owns    ConfigMap/a-config\n        Service/a\n");
  expect(text).not.toMatch(new RegExp(`hunter|${btoa("hunter")}`));
  expect(await ask("configmap/a-config")).toContain(`Shop ${namespace}/a, in the controller shop`);
});

test("why explains what it cannot answer", async () => {
  const { ask, manager } = await inspect(shops);
  await expect(ask("shop")).rejects.toThrow("KIND/NAME");
  await expect(ask("shop/a&b")).rejects.toThrow(/reconciles no shop\/a&b .* are for: Shop/);
  await expect(why({ url: "localhost:80", object: "shop/a" })).rejects.toThrow("is no inspector's URL");
  await expect(why({ url: manager.urls.health, object: "shop/a" })).rejects.toThrow(
    "not as an inspector does",
  );
});

test("failing and looping keys come first, and a search narrows the list", async () => {
  const restless = defineController({
    name: "restless",
    for: { resource: ConfigMap, labels: "restless" },
    // A write through ctx.client wakes its own key.
    reconcile: ({ metadata }, ctx) =>
      ctx.client.patch(ConfigMap, metadata, { merge: { data: { at: metadata.resourceVersion } } }),
  });
  const { api, open, at, manager } = await inspect(shops, restless);
  const listed = async (query = "") =>
    (await api(`objects?${query}`)).rows.map(({ key, state }) => `${key.split("/")[1]} ${state}`);
  await cluster.client.create(Secret, { metadata: at("key"), stringData: { PASSWORD: "hunter2" } });
  await cluster.client.create(ConfigMap, { metadata: { ...at("y"), labels: { restless: "" } } });
  for (const name of ["c", "a", "b"]) await open(name, {});
  await open("w", { secret: "absent" });
  await open("x", { refuses: "no" });
  await open("z", { secret: "key", fails: "no" });

  await expect
    .poll(listed)
    .toEqual(["z failing", "y looping", "x terminal", "w unready", "a ok", "b ok", "c ok"]);
  await manager.engine.stop("restless");
  expect(await listed("limit=2")).toEqual(["z failing", "x terminal"]);
  expect(await listed("state=ok&search=/B")).toEqual(["b ok"]);
  expect(await api("objects?limit=1")).toMatchObject({ matches: 6, counts: { ok: 3, failing: 1 } });
  expect((await api("overview")).controllers).toMatchObject([{ name: "shop", isWorking: true }]);
});

test("history goes with its object", async () => {
  const { api, open, at, namespace } = await inspect(shops);
  const account = () => api(`object?controller=shop&key=${namespace}/a`);
  await open("a", { refuses: "the first" });
  await expect.poll(account).toMatchObject({ state: "terminal" });
  await cluster.client.delete(Shop, at("a"));
  await expect.poll(account).toBeNull();
  await open("a", {});
  await expect.poll(account).toMatchObject({ state: "ok", runs: [{ result: "success" }] });
});

test("it answers only GET, and only under a loopback name", async () => {
  const { url } = await inspect();
  const send = async (path, options) => {
    const [response] = await once(request(url + path, options).end(), "response");
    return response.resume();
  };
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  for (const path of ["/", "/api/overview"]) {
    for (const [host, status] of [
      ["localhost:9999", 200],
      ["example.test", 403],
      ["localhost.example.test", 403],
    ]) {
      expect((await send(path, { headers: { host } })).statusCode).toBe(status);
    }
    expect((await send(path, { method: "POST" })).statusCode).toBe(405);
  }
  expect((await send("/", {})).headers["content-security-policy"]).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
});

test("a paused object is called that, of whatever kind it is", async () => {
  const maps = defineController({ name: "maps", for: ConfigMap, pausable: true, reconcile() {} });
  const { ask, at, api } = await inspect(maps);
  const metadata = { ...at("a"), annotations: { "keelson.dev/paused": "true" } };
  await cluster.client.create(ConfigMap, { metadata });
  await expect
    .poll(() => ask("configmap/a").catch(String))
    .toContain("until the annotation keelson.dev/paused is removed");
  expect(await ask("configmap/a")).toContain("State   Paused");
  expect((await api("objects")).counts).toEqual({ paused: 1 });
});
