import { rm } from "node:fs/promises";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { checkSources, sourceNeeds } from "../../src/cluster/sources/options.js";
import { sandbox } from "../config/support.js";
import { ManualClock } from "../support/manual-clock.js";
import { follow } from "./sources-support.js";

const server = "https://127.0.0.1:6443";
const configWith = (token) => ({ server, namespace: "default", user: { token } });
const until = (read) => expect.poll(read, { interval: 2 });

/** Lets a source that sleeps on the clock take one more step, and waits until it sleeps again. */
async function step(clock) {
  await until(() => clock.pendingTimers).toBe(1);
  await clock.advance(clock.nextTimerAt - clock.now());
  await until(() => clock.pendingTimers).toBe(1);
}

test.each([
  [{}, "at least one of: secrets, clusterApi, kubeconfig, source"],
  [{ secrets: { namespace: "a" } }, "fleet.secrets: labels must select"],
  [{ secrets: { labels: {} } }, "labels must select"],
  [{ secrets: { labels: "a", key: "" } }, "key must be"],
  [{ secrets: { labels: "a", namespace: "A" } }, "is not a namespace"],
  [{ clusterApi: true }, "expected an options object"],
  [{ clusterApi: { key: "a" } }, 'unknown option "key"'],
  [{ clusterApi: { trust: "exec" } }, "trust must be"],
  [{ kubeconfig: "kind: Config\n" }, "must be the path"],
  [{ source: [] }, "source must be a function"],
])("%j is refused", (options, message) => {
  expect(() => checkSources("fleet", options)).toThrow(message);
});

test("the needs cover the kinds that are watched", () => {
  const needs = (options) => sourceNeeds(options).map(({ kind, namespaces }) => [kind.plural, namespaces]);
  expect(needs({ kubeconfig: "file" })).toEqual([]);
  const namespace = { labels: "team" };
  expect(needs({ secrets: { namespace: "a", labels: "x" }, clusterApi: { namespace } })).toEqual([
    ["secrets", "a"],
    ["clusters", namespace],
    ["secrets", namespace],
    ["namespaces", undefined],
  ]);
});

describe("a kubeconfig file", () => {
  const fileWith = (users) => {
    const names = Object.keys(users);
    return stringify({
      clusters: [{ name: "c", cluster: { server } }],
      contexts: names.map((name) => ({ name, context: { cluster: "c", user: name } })),
      users: names.map((name) => ({ name, user: users[name] })),
    });
  };
  async function start(content) {
    const [box, clock] = [await sandbox(), new ManualClock()];
    if (content) await box.write("config", content);
    const source = follow({ kubeconfig: box.path("config") }, { clock });
    await until(() => clock.pendingTimers).toBe(1);
    const edit = async (text) => {
      await box.write("config", text);
      await step(clock);
      await step(clock);
    };
    return { box, clock, source, edit };
  }

  test("each context is a cluster, and an edit changes only its own", async () => {
    const { box, clock, source, edit } = await start(
      fileWith({ a: { token: "1" }, "arn/b": { token: "2" } }),
    );
    const a = source.find("a");
    expect(a).toEqual({ name: "a", namespace: undefined, labels: {}, config: configWith("1") });

    await edit(fileWith({ c: { tokenFile: "token" }, a: { token: "1" }, "arn/b": { token: "3" } }));
    expect(source.find("a")).toBe(a);
    expect(source.state("arn/b")).toBe("3");
    expect(source.state("c")).toContain("no such file");
    await step(clock);
    expect(source.reports).toHaveLength(2);

    await box.write("token", "4");
    await step(clock);
    expect(source.find("c").config.user.tokenFile).toBe(box.path("token"));
    await edit(fileWith({}));
    expect(source.names()).toEqual([]);
    await source.close();
    expect(clock.pendingTimers).toBe(0);
  });

  test("a file that is missing, broken or half written keeps the last listing", async () => {
    const whole = fileWith({ a: { token: "1" }, b: { token: "2" } });
    const { box, clock, source, edit } = await start(undefined);
    expect(source.reports).toEqual([]);
    await edit(whole);
    for (const text of ["", "a: [", whole.slice(0, whole.indexOf("  - name: b"))]) await edit(text);
    await box.write("config", fileWith({ a: { token: "1" } }));
    await step(clock);
    await rm(box.path("config"));
    await step(clock);
    await step(clock);
    await edit(whole);
    expect(source.reports).toHaveLength(1);
    expect(source.names()).toEqual(["a", "b"]);
    expect(source.log.lines).toHaveLength(5);
  });
});

describe("a source of the user's", () => {
  async function yielding(...values) {
    const source = follow(
      {
        source: async function* () {
          yield* values;
        },
      },
      { clock: new ManualClock() },
    );
    await source.done;
    return source;
  }

  test("each value is the whole set, and an equal config keeps its identity", async () => {
    const { reports } = await yielding(
      [
        { name: "a", config: configWith("1") },
        { name: "a", namespace: "team", config: configWith("2") },
      ],
      [{ name: "a", labels: { tier: "gold" }, config: configWith("1") }],
      [{ name: "a", labels: { tier: "gold" }, config: configWith("1") }],
      [{ name: "a", config: configWith("3") }],
    );
    const clusters = reports.map((report) => report.clusters);
    expect(clusters.map((list) => list.map(({ config }) => config.user.token))).toEqual([
      ["1", "2"],
      ["1"],
      ["3"],
    ]);
    expect(clusters[1][0].config).toBe(clusters[0][0].config);
    expect(clusters[1][0].labels).toEqual({ tier: "gold" });
  });

  test("a bad cluster is listed with an Error, and harms no other", async () => {
    const config = configWith("1");
    const source = await yielding([
      { name: "good", config },
      { name: "none" },
      { name: "typo", config: { ...config, tokn: "hush" } },
      { name: "labels", labels: { a: 1 }, config },
      { name: "own", config: new Error("The vault is sealed") },
      { name: "twice", config },
      { name: "twice", config },
    ]);
    expect(["good", "none", "typo", "labels", "own", "twice"].map(source.state)).toEqual([
      "1",
      ...["config must be", '"tokn"', "labels must be", "sealed", "given twice"].map((text) =>
        expect.stringContaining(text),
      ),
    ]);
  });

  test("no cluster leaves beside one that has no name", async () => {
    const config = configWith("1");
    const source = await yielding(
      [{ name: "a", config }],
      [
        { nam: "a", config },
        { name: "b", config },
      ],
    );
    expect(source.names()).toEqual(["a", "b"]);
    expect(source.log.text("error")).toContain("at index 0: a cluster needs a name");
  });

  test("one that throws is called again with backoff, and keeps its listing", async () => {
    const [clock, calls] = [new ManualClock(() => 0), []];
    async function* failing(signal) {
      calls.push({ at: clock.now(), signal });
      yield [{ name: "a", config: configWith("1") }];
      throw new Error("The inventory is down");
    }
    const source = follow({ source: failing }, { clock });
    for (let round = 0; round < 3; round++) await step(clock);
    expect(calls.map(({ at }) => at)).toEqual([0, 1000, 3000, 7000]);
    expect(calls.every(({ signal }) => signal.aborted)).toBe(true);
    expect(source.reports).toHaveLength(1);
    expect(source.log.text("error")).toContain("The inventory is down");
  });

  test.each([
    [async () => [], "must return an async iterable"],
    [
      async function* () {
        yield {};
      },
      "must yield an array",
    ],
    [
      async function* () {
        yield* [];
      },
      "ended without a value",
    ],
  ])("a wrong one is logged, and never reports none: %#", async (given, message) => {
    const source = follow({ source: given }, { clock: new ManualClock() });
    await until(() => source.log.text("error")).toContain(message);
    expect(source.reports).toEqual([]);
  });

  test("one that ignores its signal does not hold up the stop", async () => {
    async function* stuck() {
      yield [];
      await new Promise(() => undefined);
    }
    const source = follow({ source: stuck }, { clock: new ManualClock() });
    await until(source.names).toEqual([]);
    await source.close();
    expect(source.log.lines).toEqual([]);
  });
});
