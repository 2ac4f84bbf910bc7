import { explore } from "keelson/testing";
import { describe, test } from "vitest";
import { flawedOperators } from "./flawed-operators.js";

const onProgress = () => undefined;
const timeout = 600_000;

describe.each(flawedOperators)("an operator that $flaw", ({ make, foundBy, says }) => {
  test.concurrent("is found out", { timeout }, async ({ expect }) => {
    const error = await explore({ ...make(false), onProgress }).catch((thrown) => thrown);
    expect(error.message).toContain(says);
    expect(error.cases).toContainEqual(expect.stringMatching(foundBy));
  });

  test.concurrent("passes once corrected", { timeout }, async ({ expect }) => {
    const { passed } = await explore({ ...make(true), onProgress });
    expect(passed.length).toBeGreaterThanOrEqual(5);
  });
});

test("states that are never seen find a bug with no lag to help", { timeout }, async ({ expect }) => {
  const { make, says } = flawedOperators.find(({ flaw }) => flaw.includes("every size"));
  await expect(explore({ ...make(false), only: "unseen:2", onProgress })).rejects.toThrow(says);
});
