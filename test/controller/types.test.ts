import { expect, test } from "vitest";
import { compile, root } from "../resource/compile.js";

test("controllers have the types that they promise, with no cast", () => {
  expect(compile([`${root}test/controller/controllers.types.ts`])).toEqual([]);
});
