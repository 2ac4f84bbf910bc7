import { expect, test } from "vitest";
import { parts } from "../../src/schemas/parts.generated.js";

test("importing keelson/zod builds no part's fields, and using a part builds only those that it needs", async () => {
  const built = new Set();
  for (const [name, part] of Object.entries(parts)) {
    if (!part.properties) continue;
    part.properties = new Proxy(part.properties, {
      ownKeys: (fields) => (built.add(name), Reflect.ownKeys(fields)),
    });
  }
  const { LabelSelector } = await import("keelson/zod");
  expect([...built]).toEqual([]);
  LabelSelector["~standard"].jsonSchema.input({ target: "draft-2020-12" });
  expect([...built]).toEqual(["LabelSelector", "LabelSelectorRequirement"]);
});
