import { explore } from "keelson/testing";
import { describe, test } from "vitest";
import { flawedOperators } from "./flawed-operators.js";

const onProgress = process.env.V ? console.log : () => undefined;
const timeout = 600_000;

describe.each(flawedOperators)("an operator that $flaw", ({ make, foundBy, says }) => {
  test.concurrent("is found out", { timeout }, async ({ expect }) => {
    const error = await explore({ ...make(false), onProgress }).catch((thrown) => thrown);
    if (process.env.V) console.log(error.message);
    expect(error.message).toContain(says);
    expect(error.cases).toContainEqual(expect.stringMatching(foundBy));
  });

  test.concurrent("passes once corrected", { timeout }, async ({ expect }) => {
    const { passed } = await explore({ ...make(true), onProgress });
    expect(passed.length).toBeGreaterThanOrEqual(5);
  });
});
