import assert from "node:assert/strict";
import { after, before } from "node:test";
import { defineController, Manager, TerminalError } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { recordingLogger } from "../support/recording-logger.js";
import { launchChromium } from "./chromium.js";
import { pageTests } from "./pages.js";

let cluster, manager, browser;

before(async () => {
  browser = await launchChromium();
  cluster = await startCluster();
  const { client, config } = cluster;
  await client.create(ConfigMap, { metadata: { name: "app" } });
  async function* source() {
    yield [
      { name: "east", config },
      { name: "west", config },
      { name: "north", config: new Error("None") },
    ];
  }
  const fleet = { source, namespace: "default" };
  manager = new Manager({ config, fleet, logger: recordingLogger(), inspector: { port: 0 } });
  const reconcile = (_, ctx) => {
    if (ctx.clusterName === "west") throw new TerminalError("Not in the west");
  };
  await manager.add(defineController({ name: "apps", for: ConfigMap, runsIn: "fleet", reconcile })).start();
});

after(async () => {
  await browser?.close();
  await manager?.stop();
  await cluster?.stop();
});

const onPage = pageTests(() => ({ browser, url: manager.urls.inspector }));

onPage("lists the clusters, and opens each namesake by itself", "", async (page) => {
  await page.locator("#overview li", { hasText: /north.*misconfigured/ }).waitFor();
  await page.locator(".row", { hasText: "@ west" }).click();
  await page.locator("#account .verdict", { hasText: "Not in the west" }).waitFor();
  await page.locator("#objects").press("ArrowDown");
  await page.locator("#account .over", { hasText: "ConfigMap @ east" }).waitFor();
  assert.equal(await page.locator('.row[aria-selected="true"]').count(), 1);
});
