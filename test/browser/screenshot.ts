// Draws the inspector for the manual: tsx test/browser/screenshot.ts FOLDER [OBJECTS]
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { defineController, Manager } from "keelson";
import { ConfigMap, Namespace, Secret, Service } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { recordingLogger } from "../support/recording-logger.js";
import { launchChromium } from "./chromium.js";
import { Shop, shops } from "./shop.js";

const [folder = ".", count = "5"] = process.argv.slice(2);
await using cluster = await startCluster({ crds: [Shop] });
const { client } = cluster;
const at = (name) => ({ namespace: "prod", name });
await client.create(Namespace, { metadata: { name: "prod" } });
await client.create(Secret, { metadata: at("payments"), stringData: { PASSWORD: "correct-horse" } });

const towns = ["bergen", "cadiz", "dover", "genoa", "kiel", "nantes", "porto", "riga", "split", "turku"];
const many = Array.from({ length: Number(count) - 5 }, (_, n) => `${towns[n % 10]}-${1000 + n}`);
const createMany = async () => {
  for (let name; (name = many.pop());) {
    const spec = many.length % 1100 === 7 ? { secret: name } : {};
    await client.create(Shop, { metadata: at(name), spec });
  }
};
await Promise.all(Array.from({ length: 16 }, createMany));

const probes = defineController({
  name: "probe",
  for: Service,
  reconcile: (_service, ctx) => ctx.requeueAfter(400 + Math.random() * 2500),
});
await using manager = new Manager({
  config: cluster.config,
  logger: recordingLogger(),
  namespace: "prod",
  leaderElection: { name: "shop-operator", namespace: "prod" },
  inspector: { port: 0 },
});
await manager.add(shops, probes).start();

const change = (name, spec) => () => client.patch(Shop, at(name), { merge: { spec } });
const create = (name, spec) => () => client.create(Shop, { metadata: at(name), spec });
for (const step of [
  create("storefront", { secret: "payments" }),
  create("checkout", { secret: "payments" }),
  create("catalog", { secret: "payments" }),
  create("search", { secret: "search-keys" }),
  create("outlet", { refuses: 'The region "eu-north-9" does not exist' }),
  () => client.delete(ConfigMap, at("checkout-config")),
  change("checkout", { replicas: 3, fails: "The payment gateway refused the key $PASSWORD" }),
]) {
  await step();
  await setTimeout(3500);
}

await using browser = await launchChromium();
for (const [name, colorScheme, width, key] of [
  ["inspector", "light", 1360, "checkout"],
  ["dark", "dark", 1360, "search"],
  ["narrow", "light", 820, "storefront"],
  ["phone", "light", 390, "checkout"],
]) {
  const page = await browser.newPage({ colorScheme, viewport: { width, height: 800 } });
  await page.goto(`${manager.urls.inspector}/#controller=shop&key=prod/${key}`);
  await page.locator(".verdict").waitFor();
  await page.screenshot({ path: join(folder, `${name}.png`) });
  await page.close();
}
