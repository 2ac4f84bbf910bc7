import fc from "fast-check";
import { expect, test } from "vitest";
import { mergePodTemplate } from "keelson";
import { PodTemplate } from "keelson/kinds";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();

const some = (fields, requiredKeys = []) => fc.record(fields, { requiredKeys, noNullPrototype: true });
const any = fc.constantFrom;
const keyed = (key, values, item, options = {}) =>
  fc.uniqueArray(
    fc.tuple(any(...values), item).map(([value, rest]) => ({ [key]: value, ...rest })),
    { selector: (each) => each[key], minLength: 1, ...options },
  );

/** Valid templates. With `alternatives`, two of them may differ where a strategic merge makes an invalid one. */
function templates({ alternatives }) {
  const choice = (usual, ...others) => any(...usual, ...(alternatives ? others : []));
  const action = choice(
    [{ httpGet: { port: 1, path: "/a" } }, { httpGet: { port: "web" } }],
    { exec: { command: ["a"] } },
    { tcpSocket: { port: 1 } },
  );
  const seccompProfile = choice([{ type: "RuntimeDefault" }], { type: "Localhost", localhostProfile: "a" });
  const container = some(
    {
      image: any("a:1", "b:1"),
      args: any(["a"], ["b", "c"]),
      env: keyed(
        "name",
        ["A", "B", "C"],
        choice(
          [{ value: "1" }, { value: "2" }],
          { valueFrom: { secretKeyRef: { name: "a", key: "a" } } },
          { valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
        ),
      ),
      ports: keyed("containerPort", [1, 2], choice([{}, { protocol: "TCP" }], { protocol: "UDP" })),
      volumeMounts: keyed(
        "mountPath",
        ["/a", "/b"],
        choice([{ name: "data" }, { name: "data", subPath: "a" }], { name: "data", subPathExpr: "$(A)" }),
      ),
      resources: some({ limits: some({ cpu: any("1", "2"), memory: any("1Gi") }) }),
      readinessProbe: fc.tuple(action, some({ periodSeconds: any(3, 4) })).map(([a, b]) => ({ ...a, ...b })),
      lifecycle: some({ preStop: action }),
      securityContext: some({ runAsUser: any(1, 2), seccompProfile }),
    },
    ["image"],
  );
  const source = choice(
    [{ configMap: { name: "a" } }, { configMap: { name: "b", optional: true } }],
    { emptyDir: {} },
    { persistentVolumeClaim: { claimName: "a" } },
  );
  const spec = some(
    {
      containers: keyed("name", ["a", "b"], container),
      volumes: source.map((each) => [{ name: "data", ...each }]),
      tolerations: any([{ key: "a" }], [{ key: "b" }]),
      imagePullSecrets: keyed("name", ["a", "b"], any({})),
      hostAliases: keyed("ip", ["10.0.0.1", "10.0.0.2"], any({ hostnames: ["a"] }, { hostnames: ["b"] })),
      resourceClaims: keyed(
        "name",
        ["a"],
        choice([{ resourceClaimName: "a" }], { resourceClaimTemplateName: "a" }),
      ),
    },
    ["containers", "volumes"],
  );
  return some({ metadata: some({ labels: some({ a: any("1", "2"), b: any("1") }) }), spec }, ["spec"]);
}

const pairs = (options) =>
  fc.sample(fc.tuple(templates(options), templates(options)), { seed: 1, numRuns: 40 });

async function scene() {
  const namespace = await cluster.namespace();
  const create = (template, options) =>
    cluster.client.create(PodTemplate, { metadata: { namespace, generateName: "a-" }, template }, options);
  return {
    merged: async (ours, theirs) => (await create(mergePodTemplate(ours, theirs), { dryRun: true })).template,
    async strategic(ours, theirs) {
      const { metadata } = await create(ours);
      return (await cluster.client.patch(PodTemplate, metadata, { strategic: { template: theirs } }))
        .template;
    },
  };
}

/** The server puts a patch's new items first. */
function inAnyOrder(value) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value) && typeof value[0] === "string") return value;
  if (Array.isArray(value)) return value.map((each) => JSON.stringify(inAnyOrder(each))).sort();
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, inAnyOrder(field)]));
}

test("apart from order and alternatives, it agrees with the server's strategic merge", async () => {
  const { merged, strategic } = await scene();
  for (const pair of pairs({ alternatives: false }))
    expect(inAnyOrder(await merged(...pair))).toEqual(inAnyOrder(await strategic(...pair)));
});

test("two valid templates merge into a valid one, even where a strategic merge does not", async () => {
  const { merged, strategic } = await scene();
  let refused = 0;
  for (const pair of pairs({ alternatives: true })) {
    await expect(merged(...pair)).resolves.toBeDefined();
    await strategic(...pair).catch(() => refused++);
  }
  expect(refused).toBeGreaterThan(10);
});
