import { explore } from "keelson/testing";
import { describe, test } from "vitest";
import { flawedOperators } from "./flawed-operators.js";

const onProgress = () => undefined;
const timeout = 600_000;
/** Five tests run at once. More sandboxes than this would only starve one another, and other files' tests. */
const concurrency = 3;

describe.each(flawedOperators)("an operator that $flaw", ({ make, foundBy, says }) => {
  // `only` chooses among the cases that exploration derives by itself, so the others would only cost time.
  test.concurrent("is found out", { timeout }, async ({ expect }) => {
    const only = foundBy === "clean" ? undefined : foundBy;
    const error = await explore({ ...make(false), only, onProgress }).catch((thrown) => thrown);
    expect(error.message).toContain(says);
    expect(error.cases).toEqual([foundBy]);
  });

  test.concurrent("passes once corrected", { timeout }, async ({ expect }) => {
    const { passed } = await explore({ ...make(true), concurrency, onProgress });
    expect(passed.length).toBeGreaterThanOrEqual(5);
  });
});

test("a whole exploration reaches a bug that only its last case shows", { timeout }, async ({ expect }) => {
  const { make, says } = flawedOperators.find(({ foundBy }) => foundBy === "down:2");
  await expect(explore({ ...make(false), onProgress })).rejects.toThrow(says);
});
