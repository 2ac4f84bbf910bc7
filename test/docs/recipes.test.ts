import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { root } from "../resource/compile.js";
import { blocksOf } from "./pages.js";

const folder = `${root}examples/recipes/`;
const region = /^\/\/ #region recipe\n([^]*?)^\/\/ #endregion$/gm;

test("the recipes' samples are exactly the marked regions of the files that are tested", () => {
  const regions = readdirSync(folder)
    .flatMap((name) => [...readFileSync(folder + name, "utf8").matchAll(region)])
    .map(([, code]) => code);
  const samples = blocksOf("docs/recipes.md").filter(({ language }) => language === "ts");
  expect(samples).not.toEqual([]);
  expect(samples.map(({ code }) => code).sort()).toEqual(regions.sort());
});
