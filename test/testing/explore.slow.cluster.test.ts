import { defineController } from "keelson";
import { explore } from "keelson/testing";
import { describe, test } from "vitest";
import { flawedOperators, Order } from "./flawed-operators.js";

const onProgress = () => undefined;
const timeout = 600_000;
/** Five tests run at once. More sandboxes than this would only starve one another, and other files' tests. */
const concurrency = 3;

describe.each(flawedOperators)("an operator that $flaw", ({ make, foundBy, says, cases, ignored = [] }) => {
  // `only` chooses among the cases that exploration derives by itself, so the others would only cost time.
  test.concurrent("is found out", { timeout }, async ({ expect }) => {
    const only = foundBy === "clean" ? undefined : foundBy;
    const error = await explore({ ...make(false), only, onProgress }).catch((thrown) => thrown);
    expect(error.message).toContain(says);
    expect(error.cases).toEqual([foundBy]);
  });

  test.concurrent("passes once corrected", { timeout }, async ({ expect }) => {
    const { passed, ...unchecked } = await explore({ ...make(true), concurrency, onProgress });
    expect(unchecked).toEqual({ skipped: [], ignored });
    expect(passed).toHaveLength(cases);
    if (foundBy !== "clean") expect(passed).toContain(foundBy);
  });
});

test("a whole exploration reaches a bug that only its last case shows", { timeout }, async ({ expect }) => {
  const { make, says } = flawedOperators.find(({ foundBy }) => foundBy === "down:2");
  await expect(explore({ ...make(false), onProgress })).rejects.toThrow(says);
});

/** Explores an operator that makes something outside, and has `note` put its id in the status. */
function exploreEdits(note) {
  const made = new Map();
  const provision = defineController({
    name: "provision",
    for: Order,
    finalizer: { name: "explore.testing.example.com/outside", cleanup() {} },
    async reconcile({ metadata, status }, ctx) {
      if (status?.note) return;
      made.set(metadata.namespace, (made.get(metadata.namespace) ?? 0) + 1);
      await note(ctx, metadata, `outside-${made.get(metadata.namespace)}`);
    },
  });
  return explore({
    controllers: [provision],
    scenario: (t) => t.client.create(Order, { metadata: { name: "a" }, spec: {} }),
    outside: ({ namespace }) => ({ made: made.get(namespace) }),
    only: "edited",
    onProgress,
  });
}

test(
  "an id from setStatus survives another party's edits during each run",
  { timeout },
  async ({ expect }) => {
    const exploration = await exploreEdits((ctx, _metadata, note) => ctx.setStatus({ note }));
    expect(exploration).toEqual({ passed: ["edited"], skipped: [], ignored: [] });
  },
);

test(
  "a status write that gives up on a conflict is found to lose that id",
  { timeout },
  async ({ expect }) => {
    const writeOnce = (ctx, { namespace, name, resourceVersion }, note) =>
      ctx.client.patch(
        Order,
        { namespace, name },
        { merge: { metadata: { resourceVersion }, status: { note } } },
        { subresource: "status" },
      );
    await expect(exploreEdits(writeOnce)).rejects.toThrow(/another party edits[^]*made/);
  },
);
