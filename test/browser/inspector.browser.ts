import assert from "node:assert/strict";
import { after, before } from "node:test";
import { defineController, defineKind, Manager } from "keelson";
import { Secret } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { recordingLogger } from "../support/recording-logger.js";
import { launchChromium } from "./chromium.js";
import { pageTests } from "./pages.js";
import { Shop, shops } from "./shop.js";

const markup = '<img src="x"><b id="injected">bold</b>';
let cluster, manager, browser;

before(async () => {
  browser = await launchChromium();
  cluster = await startCluster({ crds: [Shop] });
  const { client } = cluster;
  await client.create(Secret, { metadata: { name: "key" }, stringData: { PASSWORD: "hunter2" } });
  const specs = {
    ...Object.fromEntries(Array.from({ length: 110 }, (_, n) => [`branch-${100 + n}`, {}])),
    waiting: { secret: "late" },
    x: { refuses: markup },
    z: { secret: "key", fails: "Refused $PASSWORD" },
  };
  await Promise.all(
    Object.entries(specs).map(([name, spec]) => client.create(Shop, { metadata: { name }, spec })),
  );
  const sharding = { name: "shops", shards: 4, leaseMs: 120_000, renewDeadlineMs: 100_000 };
  manager = new Manager({
    config: cluster.config,
    sharding,
    logger: recordingLogger(),
    inspector: { port: 0 },
  });
  await manager.add(shops).start({ signal: AbortSignal.timeout(180_000) });
});

after(async () => {
  await browser?.close();
  await manager?.stop();
  await cluster?.stop();
});

const onPage = pageTests(() => ({ browser, url: manager.urls.inspector }));

onPage(
  "trouble comes first, and is told without Secret values",
  "controller=shop&key=default/z",
  async (page, see) => {
    await see("#row-0", /default\/z.*Failing/);
    await see("#row-1", /default\/x.*Terminal/);
    await see("#row-2", /default\/waiting.*Not ready/);
    await see(".timeline", "Refused [redacted]");
    await see(".graph", "z-config");
    await see(".facts li", /Shop.*113/);
    await page.locator(".plots .errors polyline").waitFor({ state: "attached" });
    assert.doesNotMatch(await page.content(), /hunter2/);
  },
);

onPage("markup in a message stays text", "controller=shop&key=default/x", async (page, see) => {
  await see(".timeline pre", markup);
  assert.equal(await page.locator("#injected, main img, nav img").count(), 0);
});

onPage("the keyboard searches, chooses and clears", "", async (page, see) => {
  await see("#counts", "110 settled");
  await page.keyboard.press("/");
  await page.keyboard.type("branch-20");
  await see("#counts", /^10 settled$/);
  await see("h2.title", "branch-200");
  await page.keyboard.press("ArrowDown");
  await see("h2.title", "branch-201");
  await page.keyboard.press("Enter");
  await page.keyboard.press("j");
  await see('[aria-selected="true"]', "branch-202");
  assert.equal(await page.locator(":focus").getAttribute("aria-activedescendant"), "row-2");
  await page.keyboard.press("Escape");
  await see("#counts", "110 settled");
  await page.locator("#row-0").click();
  await see("#more", "100 of 113");
  await page.getByRole("button", { name: "Show more" }).press("Enter");
  await see("#row-112", "branch-209");
});

onPage("it follows the cluster live", "", async (page, see) => {
  await page.getByRole("option", { name: /waiting/ }).click();
  await see(".graph .node.bad", /not found.*late/);
  await cluster.client.create(Secret, { metadata: { name: "late" } });
  await see(".verdict", "Settled");
  await see(".timeline .run", /added\s+Secret\/late/);
  await cluster.client.delete(Shop, "waiting");
  await see("main", "default/waiting is gone");
});

onPage("it shows who holds the shards, and a kind that is not served", "", async (page, see) => {
  await see(".held", "this replica 0 1 2 3");
  const Absent = defineKind({ apiVersion: "absent.example.com/v1", kind: "Absent" });
  manager.engine.start(defineController({ name: "absent", for: Absent, reconcile: () => undefined }));
  await see(".facts li", /Absent.*Not served/);
  await manager.engine.stop("absent");
  await page.locator(".controller", { hasText: "absent" }).waitFor({ state: "detached" });
});

onPage("it follows the colour scheme", "", async (page) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await background(), "rgb(255, 255, 255)");
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await background(), "rgb(20, 23, 28)");
});

onPage("it pauses, and says when the operator stops answering", "", async (page, see, problems) => {
  await page.getByRole("button", { name: "Pause" }).click();
  await see("#connection", "Paused");
  assert.deepEqual(problems, []);
  await page.context().setOffline(true);
  await page.getByRole("button", { name: "Resume" }).click();
  await see("#connection", "No answer");
  await page.context().setOffline(false);
  await see("#connection", "Live");
  // The browser logs the requests that failed meanwhile.
  problems.length = 0;
});
