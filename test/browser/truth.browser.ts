// The page must not look better than things are, and must find what was meant.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { defineController, Manager } from "keelson";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { startCluster, startRelay } from "keelson/testing";
import { deferred } from "../../src/core/async.js";
import { recordingLogger } from "../support/recording-logger.js";
import { launchChromium } from "./chromium.js";
import { pageTests } from "./pages.js";
import { Shop, shops } from "./shop.js";

let cluster, relay, manager, browser;
const onPage = pageTests(() => ({ browser, url: manager.urls.inspector }));
const at = (name) => ({ namespace: "prod", name });

before(async () => {
  browser = await launchChromium();
  cluster = await startCluster({ crds: [Shop], controllerManager: false });
  const { client } = cluster;
  await client.create(Namespace, { metadata: { name: "prod" } });
  await client.create(Secret, { metadata: at("key"), stringData: { PASSWORD: "hunter2" } });
  const specs = {
    ...Object.fromEntries(Array.from({ length: 150 }, (_, n) => [`branch-${100 + n}`, {}])),
    checkout: { secret: "key" },
    web: {},
    "web-admin": { secret: "absent" },
    "payment-terminal": {},
    refused: { refuses: "No such region" },
    wrapped: { secret: "key", wraps: true },
  };
  await Promise.all(
    Object.entries(specs).map(([name, spec]) => client.create(Shop, { metadata: at(name), spec })),
  );
  relay = await startRelay(cluster.config);
  manager = new Manager({ config: relay.config, logger: recordingLogger(), inspector: { port: 0 } });
  await manager.add(shops).start({ signal: AbortSignal.timeout(180_000) });
});

after(async () => {
  await browser?.close();
  await manager?.stop();
  await relay?.stop();
  await cluster?.stop();
});

onPage("a search finds what was meant, and a state is a filter", "", async (page, see) => {
  await see("#counts", "153 settled");
  for (const [search, meant] of [
    ["shop/checkout", /^prod\/checkout$/],
    ["SecretMissing", /^prod\/web-admin$/],
    ["prod/web", /^prod\/web$/],
  ]) {
    await page.locator("#search").fill(search);
    await see("h2.title", meant);
  }
  await page.keyboard.press("Escape");
  await page.getByRole("link", { name: "1 terminal" }).click();
  await see("h2.title", "prod/refused");
  assert.equal(await page.getByRole("option").count(), 1);
});

onPage("an arrow key that is quicker than the search opens the match", "", async (page, see) => {
  await see("h2.title", "prod/wrapped");
  const answers = deferred();
  await page.route("**/api/objects?*", (route) => answers.promise.then(() => route.continue()));
  await page.locator("#search").fill("checkout");
  await page.keyboard.press("ArrowDown");
  assert.doesNotMatch(page.url(), /key=/);
  answers.resolve();
  await see("h2.title", "prod/checkout");
  assert.match(page.url(), /key=prod%2Fcheckout/);
});

onPage(
  "a linked object far down the list is in view",
  "controller=shop&key=prod/branch-240",
  async (page, see) => {
    await see('[aria-selected="true"]', "branch-240");
    const [row, view] = await Promise.all(
      ['[aria-selected="true"]', "#scroll"].map((each) => page.locator(each).boundingBox()),
    );
    assert.ok(row.y >= view.y && row.y + row.height <= view.y + view.height);
    await page.keyboard.press("ArrowDown");
    await see("h2.title", "branch-241");
  },
);

onPage(
  "an error's members and causes are shown, masked",
  "controller=shop&key=prod/wrapped",
  async (page, see) => {
    await see(".reasons", "The till is down");
    await see(".reasons .reasons", "No login with [redacted]");
    assert.doesNotMatch(await page.content(), /hunter2/);
  },
);

for (const width of [390, 720]) {
  onPage(
    `it is readable in a window of ${width} px`,
    "controller=shop&key=prod/wrapped",
    async (page, see) => {
      await page.setViewportSize({ width, height: 800 });
      await see(".graph .name", "wrapped-config");
      const boxesOf = (locator) =>
        locator.evaluateAll((all) => all.map((each) => each.getBoundingClientRect().toJSON()));
      const meet = (a, b) =>
        a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
      const parts = await boxesOf(page.locator(".run .heading :is(strong, .times, .when, code, .took)"));
      assert.ok(parts.length >= 4);
      const measured = {
        overprints: parts.filter((box, at) => parts.slice(at + 1).some((other) => meet(box, other))).length,
        isLegible: (await boxesOf(page.locator(".graph .column .name"))).every(({ height }) => height >= 12),
        scrollsSideways: await page.evaluate(() => document.documentElement.scrollWidth > innerWidth),
      };
      assert.deepEqual(measured, { overprints: 0, isLegible: true, scrollsSideways: false });
    },
  );
}

onPage("a run that hangs past its timeout is failing, at the top", "", async (page, see) => {
  const hang = deferred();
  await cluster.client.create(ConfigMap, { metadata: { ...at("a-hung"), labels: { hangs: "yes" } } });
  const subject = { resource: ConfigMap, labels: { hangs: "yes" } };
  manager.engine.start(
    defineController({ name: "hung", for: subject, timeoutMs: 50, reconcile: () => hang.promise }),
  );
  try {
    await see("#row-0", /a-hung.*Failing.*has not returned/);
    await page.locator("#row-0").click();
    await see(".verdict", "It cannot run again until this run returns");
  } finally {
    hang.resolve();
    await manager.engine.stop("hung");
  }
});

onPage(
  "an object that another's finalizer holds says so, and keeps its runs",
  "controller=shop&key=prod/checkout",
  async (_, see) => {
    await cluster.client.patch(Shop, at("checkout"), {
      merge: { metadata: { finalizers: ["example.com/backup"] } },
    });
    await see(".timeline", "metadata.finalizers");
    await cluster.client.delete(Shop, at("checkout"));
    await see(".verdict", /Being deleted.*Held by the finalizer example\.com\/backup/);
    await see(".timeline", "checkout-config");
  },
);

onPage("an operator that is cut off from the server is not shown as live", "", async (_, see) => {
  await see("#connection", "Live");
  const heal = relay.fail({}, 503);
  relay.cutWatches()();
  await see("#connection", "Out of date");
  await see("#warnings", /Cannot watch .* at least \d+ s old/);
  heal();
  await see("#connection", "Live");
});

onPage("it is live within seconds of an operator that was stopped for 12 s", "", async (page, see) => {
  await page.clock.install();
  await page.reload();
  await see("#connection", "Live");
  await page.clock.pauseAt(Date.now() + 60_000);
  const resumed = deferred();
  await page.route("**/api/*", (route) =>
    resumed.promise.then(() => route.continue()).catch(() => undefined),
  );
  const shown = () => page.locator("#connection").textContent();
  for (let tries = 0; !(await shown()).includes("No answer"); tries++) {
    assert.ok(tries < 100);
    await page.clock.runFor(1000);
  }
  await page.clock.runFor(9000);
  resumed.resolve();
  await page.clock.runFor(1000);
  await see("#connection", "Live");
  // The page's time stands still, so this request comes only if its timer is due within 3 s.
  const asked = page.waitForRequest("**/api/overview?*");
  await page.clock.runFor(3000);
  await asked;
});
