import { expect, test } from "vitest";
import { z } from "zod";
import { thing } from "./support.js";

test.each([
  [["status", "endpoints", 0, "url"], true],
  [["status", "endpoints", 0, "uri"], false],
  [["status", "endpoints", "url"], false],
  [["status", "zones", "any", "size"], true],
  [["status", "zones", "any", "other"], false],
  [["status", "loose", "a", 1, "b"], true],
  [["status", "conditions", 3, "reason"], true],
  [["status", "constructor"], false],
  [["spec", "name", "deeper"], false],
  [["metadata", "labels"], true],
])("the schema has a place for %j: %s", (path, expected) => {
  const status = z.object({
    endpoints: z.array(z.object({ url: z.string() })),
    zones: z.record(z.string(), z.object({ size: z.int() })),
    loose: z.looseObject({}),
  });
  expect(thing(z.object({ name: z.string() }), { status }).schema.declares(path)).toBe(expected);
});
