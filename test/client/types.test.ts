import { expect, test } from "vitest";
import { compile, root } from "../resource/compile.js";

test("calls have the types that they promise", () => {
  expect(compile([`${root}test/client/calls.types.ts`])).toEqual([]);
});
