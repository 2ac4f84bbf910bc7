import assert from "node:assert/strict";
import { test } from "node:test";

/**
 * Gives a function that declares a test of the page at some fragment. Every test also checks that the page logs no
 * error and asks nobody but the inspector.
 */
export function pageTests(current) {
  return (name, fragment, body) => {
    test(name, async () => {
      const { browser, url } = current();
      await using page = await browser.newPage({ viewport: { width: 1360, height: 800 } });
      const problems = [];
      page.setDefaultTimeout(60_000);
      page.on("pageerror", (error) => problems.push(error.message));
      page.on("console", (line) => line.type() === "error" && problems.push(line.text()));
      page.on("request", (each) => each.url().startsWith(url) || problems.push(each.url()));
      await page.goto(`${url}/#${fragment}`);
      await body(
        page,
        (selector, hasText) => page.locator(selector, { hasText }).first().waitFor(),
        problems,
      );
      assert.deepEqual(problems, []);
    });
  };
}
