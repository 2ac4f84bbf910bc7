import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { startRelay } from "../../src/testing/index.js";
import { useCluster } from "../support/cluster.js";
import { ManualClock } from "../support/manual-clock.js";
import { rawCaller } from "./raw-caller.js";

const cluster = useCluster();

async function setUp(http2 = true) {
  const clock = new ManualClock();
  const relay = await startRelay(cluster.config, { http2, clock });
  onTestFinished(() => relay.stop());
  const namespace = await cluster.namespace();
  const path = `/api/v1/namespaces/${namespace}/configmaps`;
  const [caller, direct] = [rawCaller(relay.config, http2), rawCaller(cluster.config)];
  const create = (name) => direct.send("POST", path, { metadata: { name } });
  const exists = async (name) => (await direct.send("GET", `${path}/${name}`)).status === 200;
  const startWatch = () => caller.open("GET", `${path}?watch=true&resourceVersion=0`);
  const watch = async () => {
    const call = startWatch();
    await expect.poll(() => call.status).toBe(200);
    return call;
  };
  return { relay, clock, namespace, path, caller, direct, create, exists, startWatch, watch };
}

const names = (watch) => watch.events.map((event) => event.object.metadata.name);

describe.each([
  ["HTTP/2", true],
  ["HTTP/1.1", false],
])("over %s", (_, http2) => {
  test("records requests as Kubernetes sees them, without bodies or tokens", async () => {
    const { relay, namespace, path, caller, watch } = await setUp(http2);
    const object = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" }, data: { k: "private" } };
    await caller.send("POST", path, object);
    await caller.send("PUT", `${path}/a`, object);
    await caller.send("PATCH", `${path}/a`, {}, { "content-type": "application/merge-patch+json" });
    await caller.send("PATCH", `${path}/a?fieldManager=m`, object, {
      "content-type": "application/apply-patch+yaml",
    });
    expect((await caller.send("GET", `${path}/a`)).body.data).toEqual(object.data);
    await caller.send("GET", path);
    const watching = await watch();
    await caller.send("DELETE", `${path}/b`);

    expect(relay.requests().map(({ verb, name, status }) => `${verb} ${name} ${status}`)).toEqual([
      "create a 201",
      "update a 200",
      "patch a 200",
      "apply a 200",
      "get a 200",
      "list  200",
      "watch  200",
      "delete b 404",
    ]);
    expect(relay.writes()).toHaveLength(5);
    expect(relay.writes({ verb: "apply" })).toMatchObject([
      { group: "", resource: "configmaps", namespace, query: { fieldManager: "m" }, userAgent: "raw" },
    ]);
    expect(JSON.stringify(relay.requests())).not.toMatch(new RegExp(`private|${relay.config.user.token}`));

    relay.clearRequests();
    expect(relay.requests()).toEqual([]);
    expect(relay.openWatches({ namespace })).toHaveLength(1);
    watching.abandon();
    await expect.poll(() => relay.openWatches()).toEqual([]);
  });

  test("cuts, ends and expires the open watches, or else the next one", async () => {
    const { relay, create, watch, startWatch } = await setUp(http2);
    const pair = [await watch(), await watch()];
    expect(relay.cutWatches({ resource: "secrets" }).hits).toBe(0);
    expect(relay.cutWatches({ resource: "configmaps" }).hits).toBe(2);
    await expect.poll(() => pair.map((call) => call.outcome)).toEqual(["cut", "cut"]);

    relay.expireWatches();
    const expired = startWatch();
    await expired.finished;
    expect(expired).toMatchObject({
      status: 200,
      outcome: "ended",
      events: [{ type: "ERROR", object: { kind: "Status", code: 410, reason: "Expired" } }],
    });

    relay.endWatches({ times: 2 });
    const ended = [startWatch(), startWatch()];
    await expect.poll(() => ended.map((call) => call.outcome)).toEqual(["ended", "ended"]);
    const spared = await watch();
    await create("a");
    await expect.poll(() => names(spared)).toEqual(["a"]);
  });

  test("loses the reply only to a write that succeeded", async () => {
    const { relay, path, caller, exists } = await setUp(http2);
    const fault = relay.loseReplies({ times: 1 });
    expect((await caller.send("GET", path)).status).toBe(200);
    expect((await caller.send("DELETE", `${path}/absent`)).status).toBe(404);
    const lost = await caller.send("POST", path, { metadata: { name: "a" } });
    expect(lost).toMatchObject({ outcome: "cut", status: undefined });
    expect([await exists("a"), fault.hits, relay.writes({ name: "a" })[0].status]).toEqual([true, 1, 201]);
    expect((await caller.send("POST", path, { metadata: { name: "b" } })).status).toBe(201);
  });

  test("fails and throttles requests without telling the server", async () => {
    const { relay, path, caller, exists } = await setUp(http2);
    relay.throttle({ verb: "list", times: 2 }, 7000);
    const lift = relay.fail({ verb: "write", name: "a" }, 503);
    const lists = [
      await caller.send("GET", path),
      await caller.send("GET", path),
      await caller.send("GET", path),
    ];
    expect(lists.map((call) => call.status)).toEqual([429, 429, 200]);
    expect(lists[0].headers["retry-after"]).toBe("7");

    const failed = await caller.send("POST", path, { metadata: { name: "a" } });
    expect(failed.body).toMatchObject({ kind: "Status", code: 503, reason: "ServiceUnavailable" });
    expect(await exists("a")).toBe(false);
    lift();
    expect((await caller.send("POST", path, { metadata: { name: "a" } })).status).toBe(201);
  });

  test("holds a request, and drops it if its caller has left", async () => {
    const { relay, path, caller, exists } = await setUp(http2);
    const release = relay.holdRequests({ verb: "create" });
    const [left, kept] = ["left", "kept"].map((name) => caller.open("POST", path, { metadata: { name } }));
    await expect.poll(() => release.hits).toBe(2);
    left.abandon();
    await left.finished;
    await caller.send("GET", path);
    expect(await exists("kept")).toBe(false);
    release();
    await kept.finished;
    expect([await exists("left"), await exists("kept")]).toEqual([false, true]);
  });
});

test("lends its identity to no one without its token, and passes other identities through", async () => {
  const { relay, namespace, path, direct } = await setUp();
  const as = (user) => rawCaller({ ...relay.config, user });
  expect((await as(undefined).send("GET", path)).body.message).toContain("system:anonymous");
  expect((await as({ token: "wrong" }).send("GET", path)).status).toBe(401);

  const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
  await direct.send("POST", accounts, { metadata: { name: "robot" } });
  const { token } = (await direct.send("POST", `${accounts}/robot/token`, {})).body.status;
  expect((await as({ token }).send("GET", path)).body.message).toContain(`serviceaccount:${namespace}:robot`);

  relay.fail({ token }, 401);
  expect((await as({ token }).send("GET", path)).status).toBe(401);
  expect((await as(relay.config.user).send("GET", path)).status).toBe(200);
});

test("serves kubectl through its kubeconfig", async () => {
  const { relay, namespace, exists } = await setUp();
  const flags = [
    `--kubeconfig=${relay.kubeconfigPath}`,
    `--cache-dir=${join(dirname(relay.kubeconfigPath), "cache")}`,
  ];
  await promisify(execFile)(cluster.kubectl, [...flags, "-n", namespace, "create", "configmap", "a"]);
  expect(await exists("a")).toBe(true);
  expect(relay.writes()).toMatchObject([{ verb: "create", userAgent: expect.stringContaining("kubectl") }]);
});

test("delays and holds events in order, and a stall spares later watches", async () => {
  const { relay, clock, create, watch } = await setUp();
  const first = await watch();
  const lift = relay.delayEvents({}, 2000);
  await create("a");
  await expect.poll(() => clock.pendingTimers).toBe(1);
  await clock.advance(1999);
  await create("b");
  expect(first.events).toEqual([]);
  await clock.advance(1);
  await expect.poll(() => names(first)).toEqual(["a"]);
  lift();
  await expect.poll(() => names(first)).toEqual(["a", "b"]);

  const resume = relay.stallWatches();
  const second = await watch();
  await create("c");
  await expect.poll(() => names(second)).toContain("c");
  expect([names(first), first.outcome]).toEqual([["a", "b"], "open"]);
  resume();
  await expect.poll(() => names(first)).toEqual(["a", "b", "c"]);
  expect(clock.pendingTimers).toBe(0);
});

test("forces a relist that hides the changes made in the gap", async () => {
  const { relay, create, watch } = await setUp();
  const watching = await watch();
  await relay.forceRelist({ resource: "configmaps" }, () => create("hidden"));
  await watching.finished;
  expect(watching.events).toMatchObject([{ type: "ERROR", object: { code: 410 } }]);
  const next = await watch();
  await expect.poll(() => names(next)).toEqual(["hidden"]);
});

test("lets an event overtake the reply to the write that caused it", async () => {
  const { relay, clock, path, caller, watch } = await setUp();
  const watching = await watch();
  const fault = relay.delayReplies({ verb: "create" }, 500);
  const write = caller.open("POST", path, { metadata: { name: "a" } });
  await expect.poll(() => [names(watching), fault.hits]).toEqual([["a"], 1]);
  expect(write.status).toBeUndefined();
  await clock.advance(500);
  await write.finished;
  expect(write.body.metadata.name).toBe("a");
});

test("awaits hooks on either side of the server, and stop reports what one threw", async () => {
  const { relay, path, caller, exists } = await setUp();
  const seen = [];
  relay.beforeRequest({ verb: "create" }, async ({ name }) => seen.push(["before", await exists(name)]));
  relay.afterSuccess({ verb: "create" }, async ({ name }) => seen.push(["after", await exists(name)]));
  await caller.send("POST", path, { metadata: { name: "a" } });
  await caller.send("POST", path, { metadata: { name: "a" } });
  expect(seen).toEqual([
    ["before", false],
    ["after", true],
    ["before", true],
  ]);

  relay.afterSuccess({}, () => Promise.reject(new Error("broken hook")));
  expect((await caller.send("GET", path)).status).toBe(200);
  await expect(relay.stop()).rejects.toThrow("broken hook");
});

test("a stalled connection answers no ping while new ones work, and a black hole takes those too", async () => {
  const { relay, path, caller, exists } = await setUp();
  await caller.send("GET", path);
  relay.stallConnections();
  let pinged = false;
  caller.session.ping((error) => (pinged = !error));
  const swallowed = caller.open("POST", path, { metadata: { name: "a" } });
  expect((await rawCaller(relay.config).send("GET", path)).status).toBe(200);
  expect(relay.connections).toBe(2);

  const hole = relay.blackHole();
  const late = rawCaller(relay.config, false).open("GET", path);
  await expect.poll(() => hole.hits).toBe(3);
  expect([await exists("a"), pinged, swallowed.outcome, late.outcome]).toEqual([
    false,
    false,
    "open",
    "open",
  ]);

  relay.heal();
  await swallowed.finished;
  expect([swallowed.outcome, await exists("a")]).toEqual(["cut", false]);
  expect((await rawCaller(relay.config).send("GET", path)).status).toBe(200);
});
