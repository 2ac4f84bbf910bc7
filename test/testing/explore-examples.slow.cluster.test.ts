import { Secret, Service } from "keelson/kinds";
import { explore } from "keelson/testing";
import { expect, test } from "vitest";
import { dns } from "../../examples/webapp/dns.js";
import { hostOf, WebApp, webapp } from "../../examples/webapp/operator.js";

const onProgress = () => undefined;

test("the WebApp example survives exploration", { timeout: 600_000 }, async () => {
  const app = (name) => ({ metadata: { name }, spec: { image: "shop:1", secret: "shop" } });
  const { passed } = await explore({
    controllers: [webapp],
    async scenario(t) {
      await t.client.create(Secret, { metadata: { name: "shop" }, stringData: { PASSWORD: "first" } });
      await t.client.create(WebApp, app("shop"));
      await t.client.create(WebApp, app("blog"));
      await t.settle();
      await t.client.delete(WebApp, "blog");
      await t.client.delete(Service, "shop");
      await t.client.patch(Secret, "shop", { merge: { stringData: { PASSWORD: "second" } } });
      await t.runPods();
    },
    outside: ({ namespace }) =>
      ["shop", "blog"].map((name) => dns.has(hostOf({ metadata: { namespace, name } }))),
    onProgress,
  });
  expect(passed).toEqual(expect.arrayContaining(["crash:apply:deployments:1", "lag:secrets:2", "unseen:1"]));
});
