import { expect, test } from "vitest";
import { instrumentList } from "../../src/core/instrument-list.js";

test.each([
  ["first", "second"],
  ["second", "first"],
])("hooks work side by side, and %s can leave before %s", async (leaves, stays) => {
  const heard = [];
  const shared = instrumentList();
  const hooksOf = (name) => ({
    aroundRun: (_run, work) => (heard.push(name), work()),
    webhookRequest: () => (code) => void heard.push(`${name} ${code}`),
  });
  const detach = { first: shared.subscribe(hooksOf("first")), second: shared.subscribe(hooksOf("second")) };
  const use = async () => {
    const work = async () => "report";
    expect(await (shared.aroundRun?.({}, work) ?? work())).toBe("report");
    shared.webhookRequest?.("/path")?.(200);
    return heard.splice(0);
  };

  expect(await use()).toEqual(["first", "second", "first 200", "second 200"]);
  detach[leaves]();
  expect(await use()).toEqual([stays, `${stays} 200`]);
  detach[stays]();
  expect(await use()).toEqual([]);
});
