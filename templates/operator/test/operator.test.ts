import { ConfigMap } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { expect, test } from "vitest";
import { Greeting, greeting } from "../src/operator.js";

test("a Greeting gets a ConfigMap, which comes back when it is deleted", async () => {
  await using t = await startSandbox({ controllers: [greeting] });
  const message = async () => (await t.client.get(ConfigMap, "ada"))?.data?.message;

  await t.client.create(Greeting, { metadata: { name: "ada" }, spec: { who: "Ada" } });
  await t.settle();
  expect(await message()).toBe("Hello, Ada!");

  await t.client.delete(ConfigMap, "ada");
  await t.settle();
  expect(await message()).toBe("Hello, Ada!");
});
