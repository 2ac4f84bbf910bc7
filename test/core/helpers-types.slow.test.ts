import { expect, test } from "vitest";
import { compile, root } from "../resource/compile.js";

test("readiness, quantity and findCondition have the types that they promise", () => {
  expect(compile([`${root}test/core/helpers.types.ts`])).toEqual([]);
});
