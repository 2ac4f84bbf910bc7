import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { assetsPath, embedPage } from "../../src/telemetry/inspector/embed-page.js";

test("the embedded page is the one in page/", async () => {
  const isCurrent = (await readFile(assetsPath, "utf8")) === (await embedPage());
  expect(isCurrent, "Run npm run generate:inspector").toBe(true);
});
