// Charts, through real Helm and on a control plane of their own.
import { createHash } from "node:crypto";
import { appendFile, cp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { defineController, defineKind, defineResource } from "keelson";
import {
  ClusterRole,
  CustomResourceDefinition,
  Deployment,
  Lease,
  Node,
  Pod,
  Secret,
  StatefulSet,
  SubjectAccessReview,
} from "keelson/kinds";
import { defineConverter, defineMutator, defineValidator } from "keelson/webhook";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { Database, database } from "../../examples/database/operator.js";
import { writeChart } from "../../src/cli/manifests/helm/chart.js";
import { manifestsFor } from "../../src/cli/manifests/manifests.js";
import { printYaml } from "../../src/cli/manifests/yaml.js";
import { useHelm } from "../support/helm.js";
import { scrape } from "../telemetry/support.js";
import { keelson, project, useBuild } from "./built.js";
import { refusalsIn } from "./deploy.js";
import {
  dialsService,
  expectTrusted,
  guardedOperator,
  install,
  named,
  runPod,
  succeeds,
  tokenOf,
  useOwnCluster,
} from "./pod.js";
import { objectsIn, operatorOf, root, temporaryFolder } from "./support.js";

useBuild();
const cluster = useOwnCluster();
const helm = useHelm(cluster);

const reconcile = () => {};
const sets = (...values) => values.flatMap((value) => ["--set", value]);
const render = async (chart, release, namespace, ...flags) =>
  objectsIn(await succeeds(helm(["template", release, chart, "-n", namespace, ...flags]))).filter(Boolean);
const podOf = (objects) => named(objects, "Deployment").spec.template.spec;
const dryRun = (objects) =>
  succeeds(cluster.kubectl(["apply", "--server-side", "--dry-run=server", "-f", "-"], printYaml(objects)));

/** Writes a chart in this process, and keeps what the command says in `said`. */
async function chartOf(given, flags = {}, said = []) {
  const folder = await temporaryFolder();
  const spy = vi.spyOn(process.stderr, "write").mockImplementation((text) => Boolean(said.push(text)));
  await writeChart(folder, operatorOf(given), flags).finally(() => spy.mockRestore());
  return folder;
}

const awkward = [
  "{{ .Values.x }}",
  "{{{ a }}}",
  "\\{{",
  "{{/*",
  "}}",
  "<no value>",
  "no",
  "1_0",
  "\n---\na: b",
  "\u0085😀",
];
const spec = z.object({
  "{{ key }}": z.enum(awkward).describe(awkward.join(" ")),
  y: z.string().default("<<"),
});
const same = (thing) => thing;
const Widget = defineResource({
  group: "helm.test",
  version: "v1",
  kind: "Widget",
  plural: "widgets",
  spec,
}).withVersion({ version: "v2", spec, toStored: same, fromStored: same });

/** An operator with a bit of everything. */
const rich = {
  resources: [Widget],
  options: { fleet: { secrets: { labels: "a=b" } } },
  parts: [
    defineController({ name: "hub", for: Deployment, fleet: { owns: [Secret] }, reconcile }),
    defineController({ name: "widgets", for: Widget, owns: [Secret], serviceAccount: "writer", reconcile }),
    defineController({
      name: "nodes",
      for: Node,
      reads: [{ resource: Pod, namespace: "kube-system" }],
      reconcile,
    }),
  ],
  webhooks: [
    defineConverter({ for: Widget }),
    defineMutator({ name: "pods.helm.test", for: Pod, mutate() {} }),
    defineValidator({ name: "secrets.helm.test", for: Secret, validate() {} }),
  ],
};

test("the database's chart is installed, run, upgraded, rolled back and uninstalled under another name", async () => {
  const cwd = await project();
  await cp(join(root, "examples/database/operator.ts"), join(cwd, "operator.ts"));
  const generate = (image) =>
    succeeds(
      keelson(["manifests", "--name", "database", "--format", "helm", "--out", "chart", "--image", image], {
        cwd,
      }),
    );
  const inTeam = (...args) => succeeds(helm([...args, "-n", "team"], cwd));
  const { client } = cluster;
  const ref = { namespace: "team", name: "blue-database" };
  const state = async () => {
    const { spec } = await client.get(Deployment, ref);
    const crd = await client.get(CustomResourceDefinition, "databases.example.com");
    const fields = crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties;
    return [spec.template.spec.containers[0].image, spec.replicas, "tier" in fields];
  };

  await generate("registry.example:5000/db:1.0");
  await inTeam("lint", "--strict", "chart");
  await inTeam("install", "blue", "chart", "--create-namespace", ...sets("metrics.secure=true"));
  expect(await state()).toEqual(["registry.example:5000/db:1.0", 2, false]);

  const objects = objectsIn(await inTeam("get", "manifest", "blue")).filter(Boolean);
  await succeeds(cluster.kubectl(["wait", "--for=condition=Established", "crd/databases.example.com"]));
  await appendFile(
    join(cwd, "operator.ts"),
    `export const setup = (manager) =>
      manager.add({ name: "tell", run: () => console.error("metrics at " + manager.urls.metrics) });`,
  );
  const run = await runPod(cluster, objects, cwd);
  await succeeds(cluster.kubectl(["apply", "-f", join(root, "examples/database/sample.yaml")]));
  await expect.poll(() => client.get(StatefulSet, { namespace: "default", name: "orders" })).toBeDefined();
  expect((await client.get(Lease, ref)).spec.holderIdentity).toBeTruthy();

  const bind = (role, subject) =>
    succeeds(
      cluster.kubectl([
        "create",
        "clusterrolebinding",
        role,
        `--clusterrole=team:blue-database:${role}`,
        subject,
      ]),
    );
  const [, url] = await run.says(/metrics at (\S+)\n/);
  await succeeds(cluster.kubectl(["create", "serviceaccount", "prometheus"]));
  await bind("metrics-reader", "--serviceaccount=default:prometheus");
  const token = await tokenOf(cluster, "default", "prometheus");
  await expect
    .poll(async () => (await scrape(url, token)).body)
    .toContain("controller_runtime_reconcile_total");
  expect((await scrape(url)).status).toBe(401);
  const { code, stderr } = await run.stop();
  expect([code, refusalsIn(stderr)]).toEqual([0, []]);

  const may = async (user, verb, subresource) => {
    const resourceAttributes = { group: "example.com", resource: "databases", verb, subresource };
    return (await client.create(SubjectAccessReview, { metadata: {}, spec: { user, resourceAttributes } }))
      .status.allowed;
  };
  const rightsOf = (user) =>
    Promise.all([may(user, "list"), may(user, "create"), may(user, "patch", "status")]);
  for (const [at, user] of ["viewer", "editor", "admin"].entries()) {
    await bind(`databases.example.com-${user}`, `--user=${user}`);
    await expect.poll(() => rightsOf(user)).toEqual([true, at > 0, at > 1]);
  }

  const edit = async (file, from, to) =>
    writeFile(join(cwd, file), (await readFile(join(cwd, file), "utf8")).replace(from, to));
  await edit("chart/values.yaml", "replicas: 2", "replicas: 3");
  await edit("operator.ts", "storage: Quantity,", "storage: Quantity, tier: z.string().optional(),");
  await generate("registry.example:5000/db:2.0");
  await inTeam("upgrade", "blue", "chart");
  expect(await state()).toEqual(["registry.example:5000/db:2.0", 3, true]);
  await inTeam("rollback", "blue", "1");
  expect(await state()).toEqual(["registry.example:5000/db:1.0", 2, false]);

  await inTeam("install", "green", "chart", ...sets("crds.enabled=false", "rbac.namespaced=true"));
  await inTeam("uninstall", "blue", "green");
  expect(await client.list(Deployment, { namespace: "team" })).toEqual([]);
  expect(await client.list(ClusterRole, { labels: "app.kubernetes.io/managed-by=Helm" })).toEqual([]);
  expect(await client.get(Database, { namespace: "default", name: "orders" })).toBeDefined();
});

test("an operator with webhooks works under a release name that is too long, has a dot and starts with a digit", async () => {
  const cwd = await project({ "operator.js": guardedOperator });
  await succeeds(keelson(["manifests", "--format", "helm", "--out", "chart"], { cwd }));
  const namespace = "1".repeat(63);
  await succeeds(cluster.kubectl(["create", "namespace", namespace]));
  await succeeds(cluster.kubectl(["create", "serviceaccount", "given", "-n", namespace]));
  const values = sets("serviceAccount.create=false", "serviceAccount.name=given", "rbac.namespaced=true");
  const release = (last) => `1.${"x".repeat(50)}${last}`;
  const objects = await render(join(cwd, "chart"), release("a"), namespace, ...values);
  // Helm stores everything but the objects that name the Service.
  const withoutCallers = [...values, ...sets("webhook.enabled=false", "crds.enabled=false")];
  const deploy = (verb) =>
    succeeds(helm([verb, release("a"), "chart", "-n", namespace, ...withoutCallers], cwd));
  await deploy("install");
  await install(cluster, objects.filter(dialsService));
  const run = await runPod(cluster, objects, cwd);
  await expectTrusted(cluster, objects, run);
  await run.says(/Reconciling Thing/);
  expect(await run.stop()).toMatchObject({
    code: 0,
    stderr: expect.not.stringMatching(/forbidden|Cannot inject/i),
  });

  const tryAs = (serviceAccountName) => {
    const pod = { metadata: { namespace, name: "a" }, spec: { ...podOf(objects), serviceAccountName } };
    return cluster.client.create(Pod, pod, { dryRun: true }).then(() => "admitted", String);
  };
  await succeeds(cluster.kubectl(["create", "serviceaccount", "other", "-n", namespace]));
  await expect.poll(() => tryAs("other")).toContain("failed calling webhook");
  expect(await tryAs("given")).toBe("admitted");

  // The webhook on Secrets answers nobody now, and yet Helm can keep its records.
  const certificate = () => cluster.client.get(Secret, named(objects, "Secret").metadata);
  const { data } = await certificate();
  await deploy("upgrade");
  await succeeds(helm(["rollback", release("a"), "1", "-n", namespace]));
  expect(await certificate()).toMatchObject({ data });
  await succeeds(helm(["uninstall", release("a"), "-n", namespace]));
  expect(await cluster.client.list(Secret, { namespace })).toEqual([]);

  const twin = await render(join(cwd, "chart"), release("b"), namespace, ...values);
  const shared = twin.filter(({ kind, metadata }) =>
    objects.some((each) => each.kind === kind && each.metadata.name === metadata.name),
  );
  expect(shared.map(({ kind }) => kind)).toEqual(["CustomResourceDefinition"]);
});

test("a webhook on Secrets lets cert-manager make the keys without which its Pods cannot start", async () => {
  const objects = await render(await chartOf(rich), "demo", "default", ...sets("certManager.enabled=true"));
  const configuration = named(objects, "ValidatingWebhookConfiguration");
  const mutating = { ...configuration, kind: "MutatingWebhookConfiguration" };
  await install(cluster, [configuration, mutating]);
  const tryWith = (metadata) =>
    cluster.client
      .create(Secret, { metadata: { namespace: "default", ...metadata } }, { dryRun: true })
      .then(() => "admitted", String);
  // cert-manager keeps a new private key in a Secret of its own until the certificate is issued.
  const labels = { "cert-manager.io/next-private-key": "true" };
  for (const other of [{ name: "demo-ca-bundle" }, { generateName: "other-", labels }])
    await expect.poll(() => tryWith(other)).toContain("failed calling webhook");
  for (const { metadata, spec } of objects.filter(({ kind }) => kind === "Certificate")) {
    expect(await tryWith({ generateName: `${metadata.name}-`, labels })).toBe("admitted");
    expect(await tryWith({ name: `${metadata.name}-x7k2p`, labels })).toBe("admitted");
    expect(await tryWith({ name: spec.secretName })).toBe("admitted");
  }
});

/** What the bindings allow, as sorted lines. */
function rightsIn(objects) {
  const lines = objects
    .filter(({ roleRef }) => roleRef)
    .flatMap(({ metadata: { namespace }, roleRef, subjects }) =>
      objects
        .find(
          ({ kind, metadata }) =>
            kind === roleRef.kind && metadata.name === roleRef.name && metadata.namespace === namespace,
        )
        .rules.flatMap(({ apiGroups, resources, resourceNames, verbs }) =>
          resources.flatMap((resource) =>
            verbs.map((verb) =>
              [
                JSON.stringify(subjects, ["namespace", "name"]),
                namespace,
                apiGroups,
                resource,
                resourceNames,
                verb,
              ].join(" "),
            ),
          ),
        ),
    );
  return [...new Set(lines)].sort();
}

test.for([
  [{}, "demo-system"],
  [{ namespace: "ops", metricsSecure: true }, "ops"],
  [{ namespace: "default", watch: ["default", "b"], shards: 4, replicas: 3 }, "default"],
  [
    { leaderElection: false, enabled: ["*", "-nodes"], image: `a/b:1@sha256:${"0".repeat(64)}` },
    "demo-system",
  ],
])("with %j, the chart gives the objects and the rights of the plain YAML", async ([flags, namespace]) => {
  const rendered = await render(await chartOf(rich, flags), "demo", namespace);
  const plain = JSON.parse(JSON.stringify(await manifestsFor(operatorOf(rich), flags)));
  expect(rightsIn(rendered)).toEqual(rightsIn(plain));
  const idOf = ({ kind, metadata }) => `${kind} ${metadata.namespace} ${metadata.name}`;
  expect(new Set(rendered.map(idOf)).size).toBe(rendered.length);

  for (const webhook of rendered.flatMap(({ webhooks = [] }) => webhooks))
    webhook.matchConditions = webhook.matchConditions.filter(({ name }) => !name.endsWith("own-release"));
  // Beside --watch, --namespace only tells the Pod where it is.
  for (const [container] of [rendered, plain].map((objects) => podOf(objects).containers))
    container.args = container.args.filter((arg) => !(flags.watch && arg.startsWith("--namespace"))).sort();
  for (const object of plain.filter(({ kind }) => !/Role|Namespace/.test(kind)))
    expect(rendered.find((each) => idOf(each) === idOf(object))).toMatchObject(object);
});

test("a release takes over what the plain YAML installed", async () => {
  const given = { name: "heir", parts: [defineController({ name: "nodes", for: Node, reconcile })] };
  await succeeds(
    cluster.kubectl(
      ["apply", "--server-side", "-f", "-"],
      printYaml(await manifestsFor(operatorOf(given), {})),
    ),
  );
  const read = () => cluster.client.get(Deployment, { namespace: "heir-system", name: "heir" });
  const before = await read();
  const chart = await chartOf(given);
  await succeeds(helm(["install", "heir", chart, "-n", "heir-system", "--take-ownership"]));
  expect((await read()).metadata).toMatchObject({
    uid: before.metadata.uid,
    labels: { "app.kubernetes.io/managed-by": "Helm" },
  });
  const force = (await succeeds(helm(["version", "--short"]))).startsWith("v3") ? [] : ["--force-conflicts"];
  await succeeds(helm(["upgrade", "heir", chart, "-n", "heir-system", ...force, ...sets("image.tag=next")]));
  expect((await read()).spec.template.spec.containers[0].image).toBe("heir:next");
});

test("every value reaches its place as the text that it is, and the server accepts the result", async () => {
  const chart = await chartOf(rich);
  const text = awkward.join(" ").replace("\u0085", "");
  const pod = {
    imagePullSecrets: [{ name: "registry" }],
    priorityClassName: "high",
    nodeSelector: { disk: "true" },
    affinity: { nodeAffinity: {} },
    tolerations: [{ operator: "Exists" }],
    topologySpreadConstraints: [{ maxSkew: 1, topologyKey: "zone", whenUnsatisfiable: "ScheduleAnyway" }],
    terminationGracePeriodSeconds: 1_000_000,
  };
  const on = { enabled: true };
  const values = {
    ...pod,
    fullnameOverride: "writer",
    image: { repository: "a/b", tag: `sha256:${"0".repeat(64)}`, pullPolicy: "Always" },
    args: [`--enabled=${text}`],
    moduleArgs: ["--region", text],
    env: [{ name: "TEXT", value: text }],
    resources: { limits: { memory: "1Gi" } },
    volumes: [{ name: "tmp", emptyDir: {} }],
    volumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
    podLabels: { team: "1", "app.kubernetes.io/name": "other" },
    podAnnotations: { text },
    annotations: { text },
    serviceAccount: { annotations: { text } },
    rbac: { userRoles: { aggregate: true } },
    crds: { keep: false },
    metrics: { port: 8443, secure: true },
    health: { port: 9000 },
    webhook: { port: 10250 },
    certManager: on,
    networkPolicy: on,
    serviceMonitor: { ...on, labels: { release: "prometheus" } },
  };
  const file = join(await temporaryFolder({ "values.json": JSON.stringify(values) }), "values.json");
  const objects = await render(chart, "no", "default", "-f", file);
  await dryRun(objects.filter(({ apiVersion }) => !/cert-manager|coreos/.test(apiVersion)));

  expect(named(objects, "Deployment")).toMatchObject({
    metadata: { annotations: { text }, labels: { "app.kubernetes.io/instance": "no" } },
    spec: {
      template: {
        metadata: { annotations: { text }, labels: { team: "1", "app.kubernetes.io/name": "writer" } },
        spec: pod,
      },
    },
  });
  expect(objects.filter(({ kind }) => kind === "ServiceAccount")).toMatchObject([
    { metadata: { annotations: { text } } },
  ]);
  const [container] = podOf(objects).containers;
  expect(container).toMatchObject({
    image: `a/b@${values.image.tag}`,
    imagePullPolicy: "Always",
    env: [{ name: "POD_IP" }, ...values.env],
    resources: values.resources,
    ports: [8443, 9000, 10250].map((containerPort) => ({ containerPort })),
    args: expect.arrayContaining([
      ...values.args,
      "--metrics-port=8443",
      "--health-port=9000",
      "--webhook-port=10250",
    ]),
  });
  expect(container.args.slice(-3)).toEqual(["--", ...values.moduleArgs]);
  expect(named(objects, "NetworkPolicy").spec.ingress).toMatchObject([
    { ports: [{ port: 9000 }, { port: 10250 }] },
    { ports: [{ port: 8443 }], from: [{ namespaceSelector: {} }] },
  ]);
  expect(named(objects, "ClusterRole", /editor/).metadata.labels).toHaveProperty(
    ["rbac.authorization.k8s.io/aggregate-to-edit"],
    "true",
  );

  // Each folder of certificates is the Secret of a Certificate for the Service that is called.
  const certificateFor = (use) => {
    const folder = container.args.find((arg) => arg.startsWith(`--${use}-cert-dir=`)).split("=")[1];
    const { name } = container.volumeMounts.find(({ mountPath }) => mountPath === folder);
    const { secretName } = podOf(objects).volumes.find((volume) => volume.name === name).secret;
    const found = objects.find(({ spec }) => spec?.secretName === secretName);
    expect(found.spec.dnsNames).toEqual([
      `${named(objects, "Service", RegExp(use)).metadata.name}.default.svc`,
    ]);
    expect(named(objects, "Issuer", RegExp(`^${found.spec.issuerRef.name}$`))).toBeDefined();
    return found;
  };
  const injected = { "cert-manager.io/inject-ca-from": `default/${certificateFor("webhook").metadata.name}` };
  expect(objects.filter(dialsService).map(({ metadata }) => metadata.annotations)).toEqual([
    injected,
    injected,
    injected,
  ]);
  expect(rightsIn(objects).join()).not.toMatch(/webhookconfigurations|customresourcedefinitions/);
  const { secretName, dnsNames } = certificateFor("metrics").spec;
  const monitor = named(objects, "ServiceMonitor");
  expect(monitor.metadata.labels.release).toBe("prometheus");
  expect(named(objects, "Service", /metrics/).metadata.labels).toMatchObject(
    monitor.spec.selector.matchLabels,
  );
  expect(monitor.spec.endpoints).toEqual([
    {
      port: "metrics",
      path: "/metrics",
      scheme: "https",
      bearerTokenFile: expect.any(String),
      tlsConfig: { serverName: dnsNames[0], ca: { secret: { name: secretName, key: "ca.crt" } } },
    },
  ]);
});

test("what is switched off is left out", async () => {
  const chart = await chartOf(rich);
  const kinds = (objects) =>
    new Set(objects.map(({ kind }) => kind).filter((kind) => !/Role|Account/.test(kind)));
  const off = ["metrics", "webhook", "crds", "podDisruptionBudget", "rbac.userRoles"].map(
    (name) => `${name}.enabled=false`,
  );
  const objects = await render(chart, "a", "default", ...sets(...off, "resources=null", "image.tag=2"));
  expect(kinds(objects)).toEqual(new Set(["Secret", "Service", "Deployment"]));
  expect(JSON.stringify(objects)).not.toMatch(/metrics|viewer|resources":\{/);
  expect(podOf(objects).containers[0].image).toBe("demo:2");
  await dryRun(objects);
  expect(kinds(await render(chart, "a", "default", ...sets("manager.enabled=false")))).toEqual(
    new Set(["Secret", "Service", "CustomResourceDefinition"]),
  );
});

test("a value that may be left out may also be left blank", async () => {
  const chart = await chartOf(rich);
  const before = await render(chart, "a", "default");
  const file = join(chart, "values.yaml");
  await writeFile(file, (await readFile(file, "utf8")).replace(/: (\{\}|\[\]|"")$/gm, ":"));
  await succeeds(helm(["lint", "--strict", chart]));
  expect(await render(chart, "a", "default")).toEqual(before);
});

test("values that could not work are refused with the reason", async () => {
  const Mouse = defineKind({ apiVersion: "a.io/v1", kind: "Mouse", plural: "mice" });
  const chart = await chartOf(
    { parts: [defineController({ name: "a", for: Mouse, reconcile })] },
    { leaderElection: false },
  );
  for (const [flags, message] of [
    [sets("replica=3"), "replica"],
    [sets('serviceAccount.name=a"b'), "pattern"],
    [sets("serviceAccount.create=false"), "give serviceAccount.name"],
    [sets("replicas=2"), "two Pods would fight"],
    [sets("strategy.type=RollingUpdate"), "two Pods would fight"],
    [sets("metrics.port=8081"), "three different numbers"],
    [sets("metrics.enabled=false", "serviceMonitor.enabled=true"), "nothing to scrape"],
    [sets("rbac.namespaced=true"), "Mouse, whose scope is not known"],
    [["--set-json", "image.tag=1.10"], "Put it in quotes"],
  ]) {
    expect(await helm(["template", "a", chart, ...flags])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(message),
    });
  }
});

test("a chart works as a dependency, and with files as Windows saves them", async () => {
  const parent = await temporaryFolder({
    "Chart.yaml":
      "apiVersion: v2\nname: parent\nversion: 1.0.0\ndependencies: [{ name: demo, version: 1.2.3 }]\n",
    "values.yaml": "global: { a: b }\ndemo: { replicas: 5 }\n",
  });
  const chart = join(parent, "charts/demo");
  await cp(await chartOf({ resources: [Database], parts: [database] }), chart, { recursive: true });
  const before = await render(parent, "a", "default");
  expect(named(before, "Deployment").spec.replicas).toBe(5);
  for (const file of ["values.yaml", "templates/deployment.yaml", "templates/_keelson.tpl"]) {
    const text = await readFile(join(chart, file), "utf8");
    await writeFile(join(chart, file), `\uFEFF${text.replaceAll("\n", "\r\n")}`);
  }
  expect(await render(parent, "a", "default")).toEqual(before);
});

test("the size in the warning is that of Helm's Secret, and a chart that would overflow it is refused", async () => {
  const withText = (hashes) => {
    const words = Array.from({ length: hashes }, (_, at) =>
      createHash("sha256").update(`${at}`).digest("hex"),
    );
    const spec = z.object({ text: z.string().describe(words.join(" ")) });
    return {
      name: "big",
      resources: [defineResource({ group: "helm.test", version: "v1", kind: "Big", plural: "bigs", spec })],
    };
  };
  const said = [];
  const chart = await chartOf(withText(9000), {}, said);
  const [, kibibytes] = /warning: .* takes about (\d+) KiB/.exec(said.join());
  await succeeds(helm(["install", "big", chart, "-n", "default"]));
  onTestFinished(() => cluster.client.delete(CustomResourceDefinition, "bigs.helm.test"));
  const { data } = await cluster.client.get(Secret, {
    namespace: "default",
    name: "sh.helm.release.v1.big.v1",
  });
  expect(atob(data.release).length / 1024 / kibibytes).toBeCloseTo(1, 1);

  await expect(chartOf(withText(11_000))).rejects.toThrow(/Nothing was written.*--no-crds/);
  expect(
    named(
      await render(await chartOf(withText(11_000), { crds: false }), "a", "a"),
      "CustomResourceDefinition",
    ),
  ).toBeUndefined();
});
