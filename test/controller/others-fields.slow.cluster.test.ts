import { draft } from "keelson";
import { Deployment, Secret, Service, StatefulSet } from "keelson/kinds";
import { describe, expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { applying, deployment, envOf, inContainer, inPod, podOf, useBackup } from "./others-fields.js";

const cluster = useCluster();
const Backup = useBackup(cluster, "others");

const metadata = { name: "x" };
const adopt = { adopt: true };
const withEnv = (...names) => deployment({ container: { env: envOf(...names) } });
const envNames = async (s) =>
  podOf(await s.live())
    .containers.find(({ name }) => name === "app")
    .env?.map(({ name }) => name);
const keys = async (s) => Object.keys((await s.live()).data ?? {});
/** Waits for the Deployment controller, whose writes would otherwise change the version under a test. */
const statusShows = (s, isFinal) =>
  expect.poll(async () => !cluster.hasControllerManager || isFinal((await s.live()).status)).toBe(true);

describe("stringData", () => {
  test("a dropped key goes, in one request, and stringData wins over data", async () => {
    const s = await applying(cluster, Secret);
    await s.want({ metadata, data: { kept: btoa("old") }, stringData: { kept: "ü", revoked: "2" } });
    await s.change({ stringData: { theirs: "3" } });
    await s.want({ metadata, stringData: { kept: "ü" } });
    expect((await s.live()).data).toEqual({ kept: "w7w=", theirs: btoa("3") });
    expect(s.requests()).toEqual(["apply"]);
  });

  test.for([{}, { metadataOnly: true }])(
    "a key that the last release applied goes too, with %o",
    async (entry) => {
      const s = await applying(cluster, Secret, entry);
      await s.want({ metadata });
      await s.stop();
      const { labels, ownerReferences } = (await s.live()).metadata;
      const asReleased = (stringData) =>
        s.client.apply(
          Secret,
          { metadata: { ...s.ref("x"), labels, ownerReferences }, stringData },
          { fieldManager: "keelson/test/a" },
        );
      await asReleased({ forgotten: "0" });
      await asReleased({ kept: "1", revoked: "2", rewritten: "3" });
      await s.change({ stringData: { rewritten: "theirs" } });
      await s.restart({ metadata, stringData: { kept: "1" } });
      expect(await keys(s)).toEqual(["forgotten", "kept", "rewritten"]);
      await s.want({ metadata, stringData: { other: "4" } });
      expect(await keys(s)).toEqual(["forgotten", "other", "rewritten"]);
    },
  );
});

describe("earlier writers", () => {
  test.for(["kubectl-client-side-apply", "old-operator", "an applier"])(
    "adoption takes over from %s",
    async (maker) => {
      const s = await applying(cluster, Deployment);
      const made = withEnv("KEEP", "DEBUG", "OLD");
      if (maker !== "an applier") await s.make(made, maker);
      else await s.client.apply(Deployment, { ...made, metadata: s.ref("x") }, { fieldManager: "kubectl" });
      await s.want(withEnv("KEEP", "DEBUG"), adopt);
      expect(await envNames(s)).toEqual(["KEEP", "DEBUG"]);
      expect(s.log.text("info")).toContain("containers[name=app].env[name=OLD]");
      await s.restart(withEnv("KEEP"), adopt);
      expect(await envNames(s)).toEqual(["KEEP"]);
      expect(await s.isQuiet()).toBe(true);
    },
  );

  test("adoption leaves replicas, finalizers, Kubernetes' marks and what others added", async () => {
    const s = await applying(cluster, Deployment);
    const annotations = { old: "1", "example.kubernetes.io/assigned": "1" };
    await s.make(
      deployment({
        replicas: 10,
        minReadySeconds: 5,
        metadata: { annotations, finalizers: ["other.test/hold"] },
      }),
      "old-operator",
    );
    await s.change(inPod({ containers: [{ name: "proxy", image: "proxy" }] }), "injector");
    await s.change(inContainer({ image: "app:2", env: envOf("INJECTED") }), "injector");
    await s.change({ metadata: { annotations: { note: "1" } } }, "kubectl-annotate");
    await s.want(deployment(), adopt);
    const live = await s.live();
    expect(live).toMatchObject({ metadata: { finalizers: ["other.test/hold"] }, spec: { replicas: 10 } });
    expect(Object.keys(live.metadata.annotations).filter((key) => !key.startsWith("deployment."))).toEqual([
      "example.kubernetes.io/assigned",
      "note",
    ]);
    expect(live.spec.minReadySeconds).toBeUndefined();
    expect(
      podOf(live)
        .containers.map(({ image }) => image)
        .sort(),
    ).toEqual(["app:1", "proxy"]);
    expect(await envNames(s)).toEqual(["INJECTED"]);
  });

  test("adoption keeps an immutable field, and still removes the rest", async () => {
    const s = await applying(cluster, StatefulSet);
    const volumes = [{ name: "v", emptyDir: {} }];
    const container = { volumeMounts: [{ name: "v", mountPath: "/v" }] };
    await s.make(deployment({ podManagementPolicy: "Parallel", pod: { volumes }, container }), "helm");
    await s.want(deployment(), adopt);
    const live = await s.live();
    expect([s.error, live.spec.podManagementPolicy, podOf(live).volumes]).toEqual([
      undefined,
      "Parallel",
      undefined,
    ]);
  });

  test("adoption keeps a headless Service headless", async () => {
    const s = await applying(cluster, Service);
    await s.make(
      {
        spec: {
          clusterIP: "None",
          ports: [
            { name: "a", port: 1 },
            { name: "b", port: 2 },
          ],
        },
      },
      "velero",
    );
    await s.want({ metadata, spec: { ports: [{ name: "a", port: 1 }] } }, adopt);
    expect((await s.live()).spec).toMatchObject({ clusterIP: "None", ports: [{ port: 1 }] });
  });

  test("adoption with metadata alone, or with an invalid body, removes nothing", async () => {
    const s = await applying(cluster, Secret);
    const made = await s.make({ stringData: { password: "1" } }, "kubectl-create");
    await s.want({ metadata, stringData: { "not a key": "1" } }, adopt);
    expect([s.error, await s.live()]).toEqual([expect.stringContaining("422"), made]);
    await s.want({ metadata }, adopt);
    expect([s.error, await keys(s)]).toEqual([undefined, ["password"]]);
  });

  test("adoption is completed after a stop between its two writes", async () => {
    const s = await applying(cluster, Deployment);
    await s.make(withEnv("KEEP", "DEBUG"), "old-operator");
    await s.change(inContainer({ env: envOf("INJECTED") }), "injector");
    const lift = s.relay.fail({ verb: "apply", when: ({ query }) => !query.dryRun }, 403);
    await s.want(withEnv("KEEP"), adopt);
    expect([s.error, s.requests().includes("patch")]).toEqual([expect.stringContaining("403"), true]);
    await s.stop();
    lift();
    await s.restart();
    expect((await envNames(s)).sort()).toEqual(["INJECTED", "KEEP"]);
  });

  test("a field that is written during an adoption is not taken", async () => {
    const s = await applying(cluster, Deployment);
    await s.make(withEnv("A", "B", "C"), "kubectl-create");
    const edit = { verb: "patch", resource: "deployments", times: 1, when: ({ query }) => !query.dryRun };
    s.relay.beforeRequest(edit, () => s.change(inContainer({ env: [{ name: "B", value: "2" }] }), "rotator"));
    await s.want(withEnv("A"), adopt);
    expect(await envNames(s)).toEqual(["A", "B"]);
  });

  test("the first apply replaces what create and patch wrote, and a later patch is not fought", async () => {
    const s = await applying(cluster, Secret);
    const patchIn = (ctx, key) => ctx.patch(Secret, "x", { merge: { data: { [key]: "" } } });
    await s.want(async (ctx) => {
      if (await ctx.get(Secret, "x")) return;
      const labelled = { ...metadata, labels: { created: "1" } };
      await ctx.create(Secret, { metadata: labelled, stringData: { a: "1", b: "1" } });
      await ctx.patch(Secret, "x", { merge: { metadata: { labels: { patched: "1" } } } });
    });
    await s.want({ metadata, stringData: { a: "1", b: "1" } });
    expect((await s.live()).metadata.labels).toEqual({ "keelson.dev/controller": "test" });
    await s.want(async (ctx) => {
      await ctx.apply(Secret, { metadata, stringData: { a: "1" } });
      await patchIn(ctx, "later");
    });
    await s.restart();
    expect([await keys(s), s.requests().includes("patch")]).toEqual([["a", "later"], false]);
    await s.want({ metadata, data: { later: "" } });
    await s.want({ metadata });
    expect(await keys(s)).toEqual([]);
  });

  test("a dropped field goes though a person had set it too, and stays if a live manager had", async () => {
    const s = await applying(cluster, Deployment);
    await s.want(withEnv("KEEP"));
    await s.change(inContainer({ env: envOf("DEBUG") }), "kubectl-set");
    await s.change(inContainer({ env: envOf("INJECTED") }), "injector");
    await s.want(withEnv("KEEP", "DEBUG", "INJECTED"));
    await s.restart(withEnv("KEEP"));
    expect((await envNames(s)).sort()).toEqual(["INJECTED", "KEEP"]);
  });
});

describe("what is in the way", () => {
  const service = (spec) => ({ metadata, spec: { ports: [{ name: "http", port: 80 }], ...spec } });

  test.for([{}, { metadataOnly: true }])("a renumbered port is put back, with %o", async (entry) => {
    const s = await applying(cluster, Service, entry);
    await s.want(service({ type: "NodePort" }));
    const [http] = (await s.live()).spec.ports;
    await s.change([
      { op: "replace", path: "/spec/ports/0/port", value: 81 },
      { op: "add", path: "/spec/ports/-", value: { name: "debug", port: 9000 } },
    ]);
    await s.settle();
    expect((await s.live()).spec.ports.toSorted((a, b) => a.port - b.port)).toMatchObject([
      http,
      { port: 9000 },
    ]);
    expect(await s.isQuiet()).toBe(true);
  });

  const probe = (handler) => ({ container: { livenessProbe: handler } });
  const volume = (source) => ({ pod: { volumes: [{ name: "v", ...source }] } });
  const mounted = {
    ...volume({ emptyDir: {} }),
    container: { volumeMounts: [{ name: "v", mountPath: "/v" }] },
  };
  const sidecar = (...volumeMounts) => ({ name: "proxy", image: "proxy", volumeMounts });
  const ownMount = { name: "own", mountPath: "/own" };
  const valueFrom = { fieldRef: { fieldPath: "metadata.name" } };
  const app = (live) => podOf(live).containers.find(({ name }) => name === "app");

  // Each row has the first body, somebody's edit, the second body, and what must then be found where.
  test.for([
    [
      "a default strategy",
      {},
      {},
      { strategy: { type: "Recreate" } },
      (live) => live.spec.strategy,
      { type: "Recreate" },
    ],
    [
      "another probe handler",
      probe({ httpGet: { port: 80 } }),
      inContainer({ livenessProbe: { httpGet: null, tcpSocket: { port: 80 }, timeoutSeconds: 7 } }),
      probe({ httpGet: { port: 80 } }),
      (live) => [app(live).livenessProbe.tcpSocket, app(live).livenessProbe.timeoutSeconds],
      [undefined, 7],
    ],
    [
      "the rest of a dropped probe",
      probe({ httpGet: { port: 80 } }),
      inContainer({ livenessProbe: { timeoutSeconds: 7 } }),
      {},
      (live) => app(live).livenessProbe,
      undefined,
    ],
    [
      "another volume source",
      volume({ emptyDir: {} }),
      inPod({ volumes: [{ name: "v", emptyDir: null, secret: { secretName: "s" } }] }),
      volume({ emptyDir: {} }),
      (live) => podOf(live).volumes,
      [{ name: "v", emptyDir: {} }],
    ],
    [
      "a valueFrom",
      { container: { env: envOf("A") } },
      inContainer({ env: [{ name: "A", value: null, valueFrom }] }),
      { container: { env: envOf("A") } },
      (live) => app(live).env,
      envOf("A"),
    ],
    [
      "one limit below a request",
      {},
      inContainer({ resources: { limits: { cpu: "1", memory: "1Gi" } } }),
      { container: { resources: { requests: { cpu: "2" } } } },
      (live) => app(live).resources,
      { limits: { memory: "1Gi" }, requests: { cpu: "2" } },
    ],
    [
      "a sidecar's mount of a dropped volume",
      mounted,
      inPod({
        containers: [sidecar({ name: "v", mountPath: "/v" }, ownMount)],
        volumes: [{ name: "own", emptyDir: {} }],
      }),
      {},
      (live) => podOf(live).containers.find(({ name }) => name === "proxy").volumeMounts,
      [ownMount],
    ],
  ])("%s goes, and an unrelated addition stays", async ([, first, edit, second, pick, expected]) => {
    const s = await applying(cluster, Deployment);
    await s.want(deployment(first));
    await s.change(inContainer({ workingDir: "/theirs" }));
    await s.change(edit);
    await s.want(deployment(second));
    const live = await s.live();
    expect([s.error, pick(live), app(live).workingDir]).toEqual([undefined, expected, "/theirs"]);
    expect(await s.isQuiet()).toBe(true);
  });

  test("a Service changes its type past a load balancer's settings, and keeps its address", async () => {
    const s = await applying(cluster, Service);
    await s.want(service({ type: "LoadBalancer" }));
    const { clusterIP } = (await s.live()).spec;
    await s.change({ spec: { loadBalancerSourceRanges: ["10.0.0.0/8"], sessionAffinity: "ClientIP" } });
    await s.want(service({ type: "ClusterIP" }));
    expect((await s.live()).spec).toMatchObject({
      type: "ClusterIP",
      clusterIP,
      sessionAffinity: "ClientIP",
    });
  });

  test.for([
    ["leaves out", {}],
    ["wants empty", { limits: {}, jobs: [] }],
  ])("a custom kind loses the last entry of a map and a list that the body %s", async ([, rest]) => {
    const s = await applying(cluster, Backup);
    const disk = { path: "/" };
    const entries = { limits: { cpu: "1" }, jobs: [{ name: "a", hour: 1 }] };
    await s.want({ metadata, spec: { disk } });
    await s.change({ spec: entries });
    await s.want({ metadata, spec: { disk, ...entries } });
    await s.want({ metadata, spec: { s3: { bucket: "b" }, ...rest } });
    expect([s.error, (await s.live()).spec]).toEqual([
      undefined,
      { s3: { bucket: "b" }, replicas: 1, ...rest },
    ]);
    expect(await s.isQuiet()).toBe(true);
  });

  test("two rules of a custom kind are met at once", async () => {
    const s = await applying(cluster, Backup);
    const spec = { s3: { bucket: "b" }, jobs: [{ name: "nightly", hour: 1 }] };
    await s.want({ metadata, spec });
    const theirs = { name: "theirs", hour: 2 };
    await s.change({
      spec: { s3: null, disk: { path: "/" }, extra: "1", jobs: [{ name: "renamed", hour: 1 }, theirs] },
    });
    await s.settle();
    const { jobs, ...rest } = (await s.live()).spec;
    expect(rest).toEqual({ s3: spec.s3, extra: "1", replicas: 1 });
    expect(jobs.map(({ name }) => name).sort()).toEqual(["nightly", "theirs"]);
  });

  test.for([
    ["a bad value", { strategy: { type: "Recreate" }, minReadySeconds: -1 }],
    ["a changed immutable field", { selector: { matchExpressions: [{ key: "app", operator: "Exists" }] } }],
  ])("a body with %s changes nothing, and is searched once", async ([, fields]) => {
    const s = await applying(cluster, Deployment);
    await s.want(deployment({ paused: true }));
    await s.change(inContainer({ workingDir: "/theirs" }));
    await statusShows(s, ({ observedGeneration }) => observedGeneration === 2);
    await s.settle();
    const before = await s.live();
    await s.want(deployment({ paused: true, ...fields }));
    expect([s.error, await s.live()]).toEqual([expect.stringContaining("422"), before]);
    expect(s.requests().length).toBeLessThan(12);
    await s.want(deployment({ paused: true, ...fields }));
    expect(s.requests()).toEqual(["apply"]);
  });
});

describe("update and patch", () => {
  const containers = [{ name: "app", image: "app:1", resources: { limits: { cpu: "1000m" } } }];
  const pokeOften = async (s) => {
    for (let run = 0; run < 4; run++) {
      await s.poke("a");
      await s.settle();
    }
  };

  test.for([
    [
      "patch",
      (ctx) =>
        ctx.patch(Deployment, "x", { merge: { spec: { paused: false, ...inPod({ containers }).spec } } }),
    ],
    [
      "update",
      async (ctx) => {
        const next = draft(await ctx.get(Deployment, "x"));
        next.spec.paused = false;
        podOf(next).containers = containers;
        await ctx.update(Deployment, next);
      },
    ],
  ])("%s sends dropped and normalised values once, and still repairs drift", async ([verb, write]) => {
    const s = await applying(cluster, Deployment);
    await s.want(deployment({ replicas: 0 }));
    await statusShows(s, ({ conditions }) =>
      conditions?.some(({ reason }) => reason === "NewReplicaSetAvailable"),
    );
    await s.want(write);
    await pokeOften(s);
    expect(s.writes()).toEqual([`${verb} deployments/x`]);
    await s.change({ spec: { paused: true } });
    await s.settle();
    expect((await s.live()).spec.paused).toBeUndefined();
    await s.change(inContainer({ resources: { limits: { cpu: "2" } } }));
    await s.settle();
    expect(podOf(await s.live()).containers[0].resources.limits.cpu).toBe("1");
  });

  test("a patch of stringData is sent once, and again when the data drifts", async () => {
    const s = await applying(cluster, Secret);
    await s.want({ metadata });
    await s.want((ctx) => ctx.patch(Secret, "x", { merge: { stringData: { a: "1" } } }));
    await pokeOften(s);
    expect(s.writes()).toEqual(["patch secrets/x"]);
    await s.change({ stringData: { a: "2" } });
    await s.settle();
    expect((await s.live()).data.a).toBe(btoa("1"));
  });

  test("an update with a fresh body strips ownership, with one warning, and is sent once", async () => {
    const s = await applying(cluster, Secret);
    for (let round = 0; round < 2; round++) {
      await s.want({ metadata }, adopt);
      await s.want((ctx) => ctx.update(Secret, { metadata, data: { a: "" } }));
      await pokeOften(s);
      expect([(await s.live()).metadata.ownerReferences, s.writes()]).toEqual([
        undefined,
        ["update secrets/x"],
      ]);
    }
    expect(s.log.text("warn").match(/no longer a child/g)).toHaveLength(1);
  });
});
