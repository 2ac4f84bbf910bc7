import { expect, test } from "vitest";
import { compile, root } from "./compile.js";

test("resources and built-in kinds have the types that they promise", () => {
  expect(compile([`${root}test/resource/inference.types.ts`, `${root}test/kinds/shapes.types.ts`])).toEqual(
    [],
  );
});
