import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import ts from "typescript";
import { expect, test } from "vitest";

/** What each file imports from its own tree. Type imports, re-exports and `import()` count too. */
function importsOf(sources) {
  return new Map(
    Object.entries(sources).map(([file, text]) => [
      file,
      ts
        .preProcessFile(text)
        .importedFiles.filter(({ fileName }) => fileName.startsWith("."))
        .map(({ fileName }) => join(dirname(file), fileName).replace(/\.js$/, ".ts")),
    ]),
  );
}

/** Names at least one circle in each group of files that import each other. */
function circlesIn(imports) {
  const circles = [];
  const visited = new Set();
  const visit = (file, path) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(" → "));
    if (visited.has(file)) return;
    visited.add(file);
    for (const next of new Set(imports.get(file))) visit(next, [...path, file]);
  };
  for (const file of imports.keys()) visit(file, []);
  return circles;
}

test("no source files import each other in a circle", () => {
  const root = fileURLToPath(new URL("../src", import.meta.url));
  const files = readdirSync(root, { recursive: true }).filter((file) => file.endsWith(".ts"));
  const imports = importsOf(
    Object.fromEntries(files.map((file) => [file, readFileSync(join(root, file), "utf8")])),
  );
  expect(imports.get("index.ts")).not.toHaveLength(0);
  expect(circlesIn(imports), "Move what both sides need into a file below them").toEqual([]);
});

test("a circle is found through every form of import", () => {
  const imports = importsOf({
    "a.ts": 'import type { B } from "./in/b.js"; import "./d.js";',
    "in/b.ts": 'export { c } from "../c.js"; import "../d.js";',
    "c.ts": 'export const c = () => import("./a.js");',
    "d.ts": 'import "node:fs";',
  });
  expect(circlesIn(imports)).toEqual(["a.ts → in/b.ts → c.ts → a.ts"]);
});
