import { Deployment, Secret, Service } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { applying, deployment, envOf, inContainer, podOf, useBackup } from "./others-fields.js";

const cluster = useCluster();
const Backup = useBackup(cluster, "handover");

const metadata = { name: "x" };
const handOver = ["spec.replicas"];
const replicasOf = async (s) => (await s.live()).spec.replicas;
const writesOf = (s) => s.requests().filter((verb) => verb !== "get");
const autoscalers = {
  "the scale subresource": (s, replicas) =>
    s.client.patch(
      Deployment,
      s.ref("x"),
      { merge: { spec: { replicas } } },
      { subresource: "scale", fieldManager: "hpa" },
    ),
  "an apply without force": (s, replicas) =>
    s.client.apply(Deployment, { metadata: s.ref("x"), spec: { replicas } }, { fieldManager: "autoscaler" }),
};

test.for([
  ["the scale subresource", {}],
  ["an apply without force", {}],
  ["the scale subresource", { metadataOnly: true }],
  ["an apply without force", { transform: ({ spec, ...rest }) => rest }],
])("an autoscaler that uses %s is not fought, with %o", async ([way, entry]) => {
  const s = await applying(cluster, Deployment, entry);
  await s.want(deployment({ replicas: 3 }), { handOver });
  expect(await replicasOf(s)).toBe(3);
  await s.reset();
  for (const replicas of [7, 8]) {
    await autoscalers[way](s, replicas);
    await s.settle();
    expect([await replicasOf(s), writesOf(s)]).toEqual([replicas, []]);
  }
  await s.change(inContainer({ image: "drift" }));
  await s.settle();
  expect(podOf(await s.live()).containers[0].image).toBe("app:1");
  await s.want(deployment({ replicas: 4, minReadySeconds: 1 }), { handOver });
  expect([await replicasOf(s), writesOf(s)]).toEqual([8, ["apply"]]);
  await s.restart();
  expect([await replicasOf(s), writesOf(s)]).toEqual([8, []]);
  await s.delete(Deployment, "x");
  await s.settle();
  expect(await replicasOf(s)).toBe(4);
});

test.for([
  ["want", {}, {}],
  ["restart", {}, {}],
  ["restart", { replicas: 2 }, { metadataOnly: true }],
])("ten replicas that the controller used to set stay ten (%s, %o, %o)", async ([how, fields, entry]) => {
  const s = await applying(cluster, Deployment, entry);
  await s.want(deployment({ replicas: 10 }));
  await s[how](deployment(fields), { handOver });
  await s.restart(deployment({ ...fields, minReadySeconds: 1 }), { handOver });
  expect((await s.live()).spec).toMatchObject({ replicas: 10, minReadySeconds: 1 });
});

test("a creation whose reply is lost still hands the field over", async () => {
  const s = await applying(cluster, Deployment);
  s.relay.loseReplies({ verb: "apply", times: 1 });
  await s.want(deployment({ replicas: 10 }), { handOver });
  await s.restart(deployment({ replicas: 2 }), { handOver });
  expect([s.error, await replicasOf(s)]).toEqual([undefined, 10]);
});

test("adoption spares what is handed over, and takes the rest", async () => {
  const s = await applying(cluster, Deployment);
  const resources = { requests: { cpu: "2", memory: "1Gi" } };
  await s.make(deployment({ replicas: 10, container: { resources, env: envOf("OLD") } }), "helm");
  const cpu = "spec.template.spec.containers[name=app].resources.requests.cpu";
  await s.want(deployment({ replicas: 1 }), { adopt: true, handOver: [...handOver, cpu] });
  const [app] = podOf(await s.live()).containers;
  expect([await replicasOf(s), app.resources, app.env]).toEqual([10, { requests: { cpu: "2" } }, undefined]);
});

test("a field outlasts the rest of its map", async () => {
  const s = await applying(cluster, Secret);
  const options = { handOver: ['stringData["tls.key"]', 'metadata.annotations["example.com/seen"]'] };
  const annotations = { "example.com/seen": "1", other: "1" };
  await s.want(
    { metadata: { ...metadata, annotations }, stringData: { "tls.key": "1", other: "1" } },
    options,
  );
  await s.restart({ metadata, stringData: { "tls.key": "2" } }, options);
  const live = await s.live();
  expect([live.metadata.annotations, live.data]).toEqual([
    { "example.com/seen": "1" },
    { "tls.key": btoa("1") },
  ]);
  expect(await s.isQuiet()).toBe(true);
});

test("a list item, or a field of one, is handed over by any field that tells it from the others", async () => {
  const s = await applying(cluster, Service);
  const options = { handOver: ["spec.ports[name=a].targetPort", "spec.ports[port=2,protocol=TCP]"] };
  const ports = [
    { name: "a", port: 1, targetPort: 10 },
    { name: "b", port: 2 },
  ];
  await s.want({ metadata, spec: { ports } }, options);
  await s.want(
    { metadata, spec: { ports: [{ ...ports[0], targetPort: 11, appProtocol: "http" }] } },
    options,
  );
  expect((await s.live()).spec.ports).toMatchObject([{ targetPort: 10, appProtocol: "http" }, ports[1]]);
  await s.want({ metadata, spec: { ports } }, { handOver: ["spec.ports[name=a].port"] });
  expect(s.error).toContain("It is a key of its list item");
});

test("a field that is handed over is not removed for being in the way", async () => {
  const s = await applying(cluster, Backup);
  await s.want({ metadata, spec: { disk: { path: "/" } } }, { handOver: ["spec.disk.path"] });
  await s.want({ metadata, spec: { s3: { bucket: "b" } } }, { handOver: ["spec.disk.path"] });
  expect([s.error, (await s.live()).spec.disk]).toEqual([
    expect.stringContaining("give s3 or disk"),
    { path: "/" },
  ]);
});

test("a bad path is refused with its remedy, and changes nothing", async () => {
  const s = await applying(cluster, Backup);
  const spec = {
    disk: {},
    note: "",
    atomic: { a: "1", b: "1" },
    plain: envOf("a"),
    jobs: [{ name: "a", hour: 1 }],
  };
  await s.want({ metadata, spec: { ...spec, replicas: 10 } });
  const before = await s.live();
  const remedies = {
    "": "Write a path like spec.replicas",
    "/spec/replicas": "Write a path like spec.replicas",
    "spec..replicas": "Write a path like spec.replicas",
    "spec.jobs[0].hour": "Choose a list item by its key",
    "spec.jobs.hour": "Choose a list item by its key",
    "spec.jobs[name=a].name": "Hand over the whole item",
    "spec.disk[name=a]": 'Write a map\'s key as ["key"]',
    "spec.note.text": "End the path earlier",
    "spec.replica": 'A Backup has no field "replica" there',
    "spec.atomic.a": "The server replaces spec.atomic as a whole",
    "spec.plain[name=a].value": "The server replaces spec.plain as a whole",
    "metadata.labels": "name one label or annotation",
    "metadata.annotations.example.com": "name one label or annotation",
    'metadata.labels["keelson.dev/controller"]': "keelson needs its own marks",
    kind: "Leave it out of handOver",
  };
  for (const [path, remedy] of Object.entries(remedies)) {
    await s.want({ metadata, spec }, { handOver: [path] });
    expect(s.error, path).toContain(remedy);
  }
  await s.want({ metadata, spec }, { handOver: "spec.replicas" });
  expect([s.error, await s.live()]).toEqual([expect.stringContaining("must be an array of paths"), before]);

  await s.want({ metadata, spec }, { handOver: [...handOver, "spec.limits.cpu", "spec.atomic"] });
  expect([s.error, (await s.live()).spec]).toEqual([undefined, before.spec]);
});
