import { inspect } from "node:util";
import { type } from "arktype";
import { beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { InvalidError } from "../../src/core/errors.js";
import { defineResource } from "../../src/resource/define-resource.js";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();

const Address = z.object({ host: z.string().min(1) }).meta({ id: "Address", description: "A shared part." });
const Port = z.object({ name: z.string(), port: z.int() });

/** For each field: its schema, values that the server must store unchanged, and values that it must refuse. */
const zodFields = {
  choice: [z.enum(["a", "b"]), ["a"], ["c", 1]],
  literals: [z.union([z.literal("a"), z.literal("b")]), ["a", "b"], ["c"]],
  mixedLiterals: [z.literal(["auto", 1]), ["auto", 1], ["1", 2]],
  bounded: [z.int().min(1).max(5), [1, 5], [0, 6, 1.5, "1"]],
  exclusive: [z.number().positive().lt(1), [0.5], [0, 1]],
  multiple: [z.int().multipleOf(5), [10], [11]],
  largest: [z.int(), [2 ** 53 - 1], [2n ** 54n]],
  int32: [z.int().meta({ format: "int32" }), [7], [2 ** 31]],
  length: [z.string().min(2).max(3), ["ab"], ["a", "abcd"]],
  pattern: [z.string().regex(/^[a-z\u00e9]+\/\d{1,2}$/), ["café/1"], ["A/1"]],
  patterns: [z.string().startsWith("a.").endsWith("z"), ["a.z"], ["abz", "a.b"]],
  time: [z.iso.datetime(), ["2030-01-02T03:04:05Z"], ["today"]],
  date: [z.iso.date(), ["2030-01-02"], ["2030-02-30"]],
  email: [z.email(), ["a@example.com"], ["a"]],
  url: [z.url(), ["https://example.com/a"], ["a b"]],
  uuid: [z.uuid(), ["123e4567-e89b-42d3-a456-426614174000"], ["123"]],
  hostname: [z.hostname(), ["example.com"], ["a b"]],
  ip: [z.union([z.ipv4(), z.ipv6()]), ["192.0.2.1", "2001:db8::1"], ["300.0.0.1"]],
  cidr: [z.cidrv4(), ["192.0.2.0/24"], ["192.0.2.0"]],
  base64: [z.base64(), ["", "YQ=="], ["!"]],
  emoji: [z.emoji(), ["🙂"], [1]],
  isoDuration: [z.iso.duration(), ["P1Y"], [1]],
  goDuration: [z.string().meta({ format: "duration" }), ["1h30m"], ["soon"]],
  nullable: [z.string().nullable(), [null, "a"], [1]],
  nullableEnum: [z.enum(["a"]).nullable(), [null, "a"], ["b"]],
  nullableObject: [Address.nullable(), [null, { host: "a" }], [{}]],
  shared: [z.array(Address).min(1), [[{ host: "a" }]], [[], [{ host: "" }]]],
  record: [z.record(z.string(), z.int()), [{ "a.b/c": 1 }], [{ a: "b" }]],
  enumRecord: [z.record(z.enum(["a", "b"]), z.int()), [{ a: 1, b: 2 }], [{ a: 1 }]],
  intOrString: [z.union([z.int().min(0), z.string().regex(/%$/)]), [1, "5%"], [-1, "5", true, 0.5]],
  intOrWord: [z.union([z.int(), z.enum(["auto", "a.b"])]), [1, "auto"], ["axb", "autos"]],
  zeroOrString: [z.union([z.literal(0), z.string()]).nullable(), [0, "a", null], [1]],
  quantity: [z.string().meta({ format: "quantity" }), ["250m", "1.5Gi", "1e3"], ["1GB", ""]],
  intOrQuantity: [z.union([z.int(), z.string().meta({ format: "quantity" })]), [2, "2Gi"], ["lots"]],
  quantityUnion: [z.union([z.int(), z.string()]).meta({ format: "quantity" }), [2, "2Gi"], ["lots"]],
  ranges: [z.union([z.int().max(0), z.int().min(10)]), [0, 10], [5]],
  tagged: [
    z.discriminatedUnion("type", [
      z.object({ type: z.literal("s3"), bucket: z.string(), size: z.int().min(5).optional() }),
      z.object({ type: z.literal("disk"), path: z.string().nullable(), size: z.int().max(3).optional() }),
    ]),
    [
      { type: "s3", bucket: "b", size: 5 },
      { type: "disk", path: null, size: 1 },
    ],
    [{ type: "s3", path: "p" }, { type: "s3", bucket: "b", size: 1 }, { type: "tape" }, {}],
  ],
  either: [
    z.union([z.strictObject({ a: z.int() }), z.strictObject({ b: z.int() })]),
    [{ a: 1 }, { b: 1 }],
    [{}, { a: 1, b: 1 }],
  ],
  exactlyOne: [z.xor([z.object({ a: z.int() }), z.object({ b: z.int() })]), [{ a: 1 }], [{}, { a: 1, b: 1 }]],
  both: [z.intersection(Address, Port), [{ host: "a", name: "b", port: 1 }], [{ host: "a" }]],
  listMap: [
    z.array(Port).meta({ "x-kubernetes-list-map-keys": ["name"] }),
    [["a", "b"].map((name) => ({ name, port: 1 }))],
    [[1, 2].map((port) => ({ name: "a", port }))],
  ],
  set: [z.array(z.string()).meta({ "x-kubernetes-list-type": "set" }), [["a", "b"]], [["a", "a"]]],
  loose: [z.looseObject({ a: z.int() }), [{ a: 1, b: { c: [1] } }], [{ a: "1" }]],
  anyRecord: [z.record(z.string(), z.unknown()), [{ a: { b: [1, "c"] } }], ["a"]],
  anything: [z.unknown(), [1, "a", { a: [true] }, null], []],
  json: [z.json(), [1, { a: [null] }], []],
  unchecked: [
    z.union([z.string(), z.array(z.string())]).meta({ "x-kubernetes-preserve-unknown-fields": true }),
    ["a", ["a"]],
    [],
  ],
  embedded: [
    z.looseObject({}).meta({ "x-kubernetes-embedded-resource": true }),
    [{ apiVersion: "v1", kind: "ConfigMap", data: { a: "b" } }],
    [{ data: {} }],
  ],
  rule: [
    z
      .object({ min: z.int(), max: z.int() })
      .meta({ "x-kubernetes-validations": [{ rule: "self.min <= self.max" }] }),
    [{ min: 1, max: 1 }],
    [{ min: 2, max: 1 }],
  ],
};

const arkFields = {
  choice: [type("'a' | 'b'"), ["a"], ["c"]],
  flag: [type("boolean"), [true, false], ["true"]],
  bounded: [type("1 <= number.integer < 5"), [1, 4], [0, 5, 1.5]],
  nullable: [type("string > 1 | null"), [null, "ab"], ["a"]],
  email: [type("string.email"), ["a@example.com"], ["a"]],
  record: [type("Record<string, number>"), [{ a: 1.5 }], [{ a: "b" }]],
  anyRecord: [type("Record<string, unknown>"), [{ a: { b: 1 } }], [1]],
  intOrString: [type("number.integer | string"), [1, "a"], [true]],
  tagged: [
    type({ type: "'a'", a: "string" }).or({ type: "'b'", b: "number" }),
    [{ type: "b", b: 1 }],
    [{ type: "a", b: 1 }],
  ],
  set: [type("string[]").configure({ "x-kubernetes-list-type": "set" }), [["a"]], [["a", "a"]]],
};

const shapeOf = (fields) =>
  Object.fromEntries(Object.entries(fields).map(([name, [schema]]) => [name, schema.optional()]));

describe.each([
  ["zod", zodFields, z.object(shapeOf(zodFields))],
  ["arktype", arkFields, type(shapeOf(arkFields))],
])("the server enforces a schema from %s", (vendor, fields, spec) => {
  const Thing = defineResource({
    group: `${vendor}.resource.test`,
    version: "v1",
    kind: "Thing",
    plural: "things",
    scope: "Cluster",
    spec,
  });
  const create = (spec) => cluster.client.create(Thing, { metadata: { name: "a" }, spec }, { dryRun: true });
  beforeAll(() => cluster.serve(Thing));

  test.each(Object.keys(fields))("%s", async (field) => {
    const [, accepted, refused] = fields[field];
    for (const value of accepted) {
      const stored = await create({ [field]: value });
      expect(stored.spec).toEqual({ [field]: value });
      expect(await Thing.schema.problems(stored)).toEqual([]);
    }
    for (const value of refused) {
      await expect(create({ [field]: value }), inspect(value)).rejects.toThrow(InvalidError);
    }
  });
});

describe.each([
  [
    "zod",
    z.object({
      replicas: z.int().default(1),
      tls: z.object({ on: z.boolean().default(true) }).prefault({}),
      ports: z.array(z.object({ protocol: z.enum(["TCP", "UDP"]).default("TCP") })),
    }),
  ],
  [
    "arktype",
    type({
      replicas: "number.integer = 1",
      tls: type({ on: "boolean = true" }).default(() => ({})),
      ports: type({ protocol: "'TCP' | 'UDP' = 'TCP'" }).array(),
    }),
  ],
])("defaults from %s", (vendor, spec) => {
  test("are filled in by the server as the validator would", async () => {
    const group = `${vendor}.resource.test`;
    const Filled = defineResource({ group, version: "v1", kind: "Filled", plural: "filleds", spec });
    await cluster.serve(Filled);
    const metadata = { name: "a", namespace: await cluster.namespace() };

    const stored = await cluster.client.create(Filled, { metadata, spec: { ports: [{}] } });

    expect(stored.spec).toEqual({ replicas: 1, tls: { on: true }, ports: [{ protocol: "TCP" }] });
    expect(stored.spec).toEqual(spec["~standard"].validate({ ports: [{}] }).value);
  });
});
