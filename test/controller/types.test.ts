import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { compile, root } from "../resource/compile.js";

const undeclared = `${root}test/controller/undeclared.types.ts`;

let complaints: string[];
beforeAll(() => {
  complaints = compile([
    ...["controllers", "others-objects"].map((name) => `${root}test/controller/${name}.types.ts`),
    undeclared,
  ]);
});

test("controllers have the types that they promise, with no cast", () => {
  expect(complaints.filter((complaint) => !complaint.startsWith(undeclared))).toEqual([]);
});

test("the error for a kind that is not declared says where to declare it", () => {
  const expected = readFileSync(undeclared, "utf8")
    .split("\n")
    .flatMap((text, at) => {
      const remedy = text.split("; // ")[1];
      return remedy ? [[`${at + 1}`, expect.stringContaining(remedy)]] : [];
    });
  const found = complaints
    .filter((complaint) => complaint.startsWith(undeclared))
    .map((complaint) => [complaint.split(":")[1], complaint]);
  expect(expected).not.toEqual([]);
  expect(found).toEqual(expected);
});
