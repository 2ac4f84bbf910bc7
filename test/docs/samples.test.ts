import { beforeAll, expect, test } from "vitest";
import { compileSamples } from "./compile-samples.js";
import { blocksOf, pages, proseOf } from "./pages.js";

const blocks = pages.flatMap(blocksOf);
// The recipes are parts of files in examples/recipes, which are compiled whole. recipes.test.ts compares the two.
const samples = blocks.filter(({ language, page }) => language === "ts" && page !== "docs/recipes.md");

const mistakes = [
  ["await ctx.get(Job, 'undeclared');", "not assignable"],
  ["wokers: 2,", "wokers"],
  ["import { Client } from 'keelson'; new Manager();", "Cannot find name 'Manager'"],
  ["manager.loops;", "loops is not public"],
  ["new Manager({ clock: undefined });", "clock is not public"],
];

let complaints: string[];
beforeAll(() => {
  const planted = mistakes.map(([code], line) => ({ page: "planted", line, language: "ts", code }));
  complaints = compileSamples([...samples, ...planted]);
});

test("every sample compiles, given the names in prelude.ts", () => {
  expect(samples).not.toEqual([]);
  expect(complaints.filter((complaint) => !complaint.startsWith("planted:"))).toEqual([]);
});

test("a wrong sample would be noticed", () => {
  expect(complaints.filter((complaint) => complaint.startsWith("planted:"))).toEqual(
    mistakes.map(([, message], at) => expect.stringMatching(`^planted:${at + 1}: .*${message}`)),
  );
});

test("no sample escapes through another language's name or an odd fence", () => {
  const known = ["ts", "sh", "text", "yaml", "json", "dockerfile"];
  expect(blocks.filter(({ language }) => !known.includes(language))).toEqual([]);
  expect(pages.filter((page) => /```|~~~/.test(proseOf(page)))).toEqual([]);
});
