import { expect, test } from "vitest";
import { mergePodTemplate, UsageError } from "keelson";

function frozen(value) {
  if (typeof value === "object" && value !== null) Object.values(value).forEach(frozen);
  return Object.freeze(value);
}

const mergeSpecs = (ours, theirs) => mergePodTemplate(frozen({ spec: ours }), frozen({ spec: theirs })).spec;
const inContainer = (fields) => ({ containers: [{ name: "db", ...fields }] });
const variable = (name, value) => ({ name, value });
const fromSecret = { secretKeyRef: { name: "a", key: "b", optional: true } };
const fromField = { fieldRef: { fieldPath: "metadata.name" } };

test.for([
  [
    "our variables keep their places, and new ones follow",
    { env: [variable("B", "1"), variable("A", "1")] },
    { env: [variable("Z", "2"), variable("A", "2"), variable("C", "2"), variable("B", "2")] },
    { env: [variable("B", "2"), variable("A", "2"), variable("Z", "2"), variable("C", "2")] },
  ],
  [
    "their last value wins, however often a name repeats",
    { env: [variable("A", "1"), variable("A", "2")] },
    { env: [variable("A", "3"), variable("A", "4")] },
    { env: [variable("A", "4"), variable("A", "4")] },
  ],
  [
    "a port without a protocol is TCP",
    { ports: [{ containerPort: 53, name: "dns" }] },
    { ports: ["UDP", "TCP"].map((protocol) => ({ containerPort: 53, protocol })) },
    {
      ports: [
        { containerPort: 53, name: "dns", protocol: "TCP" },
        { containerPort: 53, protocol: "UDP" },
      ],
    },
  ],
  [
    "a mount is known by its path",
    { volumeMounts: [{ mountPath: "/a", name: "a", subPath: "a", readOnly: true }] },
    { volumeMounts: [{ mountPath: "/a", name: "b", subPathExpr: "$(A)" }] },
    { volumeMounts: [{ mountPath: "/a", name: "b", subPathExpr: "$(A)", readOnly: true }] },
  ],
  [
    "a probe takes their action and keeps our timing",
    { livenessProbe: { exec: { command: ["a"] }, periodSeconds: 3 } },
    { livenessProbe: { tcpSocket: { port: 1 } } },
    { livenessProbe: { tcpSocket: { port: 1 }, periodSeconds: 3 } },
  ],
  [
    "a probe keeps our action if they give none",
    { livenessProbe: { exec: { command: ["a"] } } },
    { livenessProbe: { periodSeconds: 3, grpc: undefined } },
    { livenessProbe: { exec: { command: ["a"] }, periodSeconds: 3 } },
  ],
  [
    "absent values change nothing, and empty ones do",
    { image: "a", workingDir: "/a", args: ["a"], tty: true },
    { image: undefined, workingDir: null, args: [], tty: false },
    { image: "a", workingDir: "/a", args: [], tty: false },
  ],
])("%s", ([, ours, theirs, expected]) => {
  expect(mergeSpecs(inContainer(ours), inContainer(theirs))).toStrictEqual(inContainer(expected));
});

test.for([
  [{ value: "a" }, { valueFrom: fromSecret }],
  [{ valueFrom: fromSecret }, { value: "" }],
  [{ valueFrom: fromSecret }, { valueFrom: fromField }],
  [{ valueFrom: fromSecret }, { valueFrom: { secretKeyRef: { name: "c", key: "d" } } }],
])("the variable %j gives way to %j", ([ours, theirs]) => {
  const withVariable = (source) => inContainer({ env: [{ name: "A", ...source }] });
  expect(mergeSpecs(withVariable(ours), withVariable(theirs))).toStrictEqual(withVariable(theirs));
});

test.for([
  [{ nodeSelector: { a: "1" } }, { nodeSelector: { b: "2" } }],
  [{ tolerations: [{ key: "a" }] }, { tolerations: [{ key: "b" }] }],
  [{ volumes: [{ name: "a", emptyDir: {} }] }, { volumes: [{ name: "a", secret: { secretName: "a" } }] }],
  [{ serviceAccountName: "a" }, { serviceAccount: "b" }],
])("%j is replaced by %j", ([ours, theirs]) => {
  expect(mergeSpecs({ containers: [], ...ours }, theirs)).toStrictEqual({ containers: [], ...theirs });
});

test("either side may be missing", () => {
  const ours = frozen({ metadata: { finalizers: ["a", "b"] } });
  expect(mergePodTemplate(ours, undefined)).toBe(ours);
  expect(mergePodTemplate(ours, { metadata: { finalizers: ["c", "a"] }, spec: { hostname: "a" } })).toEqual({
    metadata: { finalizers: ["a", "b", "c"] },
    spec: { containers: [], hostname: "a" },
  });
});

test("keys and names that JavaScript knows are plain text", () => {
  const labels = JSON.parse('{ "__proto__": "a", "constructor": "b" }');
  const spec = JSON.parse('{ "__proto__": { "hostPID": true }, "containers": [{ "name": "__proto__" }] }');
  const merged = mergePodTemplate(
    { metadata: { labels: { toString: "c" } }, spec: inContainer({}) },
    { metadata: { labels }, spec },
  );
  expect(JSON.stringify(merged.metadata.labels)).toBe('{"toString":"c","__proto__":"a","constructor":"b"}');
  expect(merged.spec.containers).toEqual([{ name: "db" }, { name: "__proto__" }]);
  expect(merged.spec.hostPID).toBeUndefined();
});

test("what is not a template is refused", () => {
  expect(() => mergePodTemplate({}, inContainer({}))).toThrow(/their template has the field "containers"/);
  expect(() => mergePodTemplate(undefined, {})).toThrow(/our template must be an object/);
  expect(() => mergePodTemplate({}, Promise.resolve({}))).toThrow(UsageError);
});
