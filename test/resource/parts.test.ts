import { type } from "arktype";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { z } from "zod";
import { embed } from "keelson/schemas";
import * as parts from "keelson/zod";
import { fileURLToPath } from "node:url";
import { specSchema, thing } from "./support.js";

const fieldOf = (schema) => specSchema(z.object({ a: schema })).properties.a;
const arkFieldOf = (schema) => specSchema(type({ a: schema })).properties.a;

test("no other entry point loads zod, and keelson does not load the table of parts", async () => {
  const importsOf = async (...entries) => {
    const { metafile } = await build({
      entryPoints: entries.map((entry) => fileURLToPath(new URL(`../../src/${entry}.ts`, import.meta.url))),
      bundle: true,
      packages: "external",
      platform: "node",
      format: "esm",
      outdir: "unwritten",
      write: false,
      metafile: true,
    });
    return Object.values(metafile.inputs).flatMap(({ imports }) => imports.map(({ path }) => path));
  };
  const isZod = (path) => /(^|\/)zod(\/|$)/.test(path);
  const isTable = (path) => path.endsWith("parts.generated.ts");
  const others = await importsOf("index", "kinds/index", "webhook/index", "testing/index");
  expect(others.filter((path) => isZod(path) || isTable(path))).toEqual([]);
  // Of the command, `keelson docs` needs the table, and is loaded only when it is used.
  expect((await importsOf("cli/bin")).filter(isZod)).toEqual([]);
  const commands = await importsOf("cli/run", "cli/manifests/manifests", "cli/plan/command");
  expect(commands.filter(isTable)).toEqual([]);
  const schemas = await importsOf("schemas/index");
  expect([schemas.some(isTable), schemas.some(isZod)]).toEqual([true, false]);
  expect((await importsOf("zod/index")).some(isZod)).toBe(true);
});

test("a part keeps its rules however it is wrapped, and wrapping does not change it", () => {
  const plain = fieldOf(parts.LabelSelector);
  expect(plain["x-kubernetes-map-type"]).toBe("atomic");
  expect(fieldOf(parts.LabelSelector.describe("Some.").optional())).toEqual({
    ...plain,
    description: "Some.",
  });
  expect(fieldOf(parts.LabelSelector.default({}))).toEqual({ ...plain, default: {} });
  expect(fieldOf(parts.LabelSelector.nullable())).toEqual({ ...plain, nullable: true });
  expect(fieldOf(parts.LabelSelector.refine(() => true))).toEqual(plain);
  expect(fieldOf(z.array(parts.LabelSelector)).items).toEqual(plain);
  expect(fieldOf(parts.LabelSelector)).toEqual(plain);
});

test("a part can be cut and extended", () => {
  const { env, image } = fieldOf(parts.Container).properties;
  expect(env["x-kubernetes-list-map-keys"]).toEqual(["name"]);
  expect(fieldOf(parts.Container.shape.env)).toEqual(env);
  expect(fieldOf(parts.Container.pick({ image: true }).extend({ on: z.boolean() })).properties).toEqual({
    image,
    on: { type: "boolean" },
  });
  expect(fieldOf(parts.Container.partial()).required).toBeUndefined();
  expect(fieldOf(parts.Container.omit({ env: true })).properties).not.toHaveProperty("env");
});

test("a CRD with three Pod templates and a claim fits the annotation of kubectl apply", () => {
  const {
    PodTemplateSpec: a,
    PartialPodTemplateSpec: b,
    JobTemplateSpec: c,
    PersistentVolumeClaim: d,
  } = parts;
  expect(JSON.stringify(thing(z.object({ a, b, c, d })).crd()).length).toBeLessThan(220_000);
});

test("a Pod template has no defaults but those of list keys", () => {
  const defaults = JSON.stringify(fieldOf(parts.PodTemplateSpec)).match(/"default":[^,}]*/g);
  expect(new Set(defaults)).toEqual(new Set(['"default":"TCP"', '"default":""']));
});

test("zod checks a part too", () => {
  expect(parts.ResourceRequirements.parse({ limits: { cpu: 2 } })).toEqual({ limits: { cpu: "2" } });
  expect(() => parts.Quantity.parse("lots")).toThrow("expected a quantity");
  expect(() => parts.ContainerPort.parse({ containerPort: 1.5 })).toThrow("expected a whole number");
});

test.for([
  [
    "zod",
    z.object({ sizes: z.array(parts.Quantity.describe("A size.").nullable()), port: parts.IntOrString }),
  ],
  [
    "ArkType",
    type({
      sizes: type("string | number").configure(embed("Quantity")).or("null").array(),
      port: type("string | number").configure(embed("IntOrString")),
    }),
  ],
])("with %s, a quantity is read as text and written back as it was", ([, spec]) => {
  const { schema } = thing(spec);
  const stored = Object.freeze({ spec: { sizes: [1, "2", 3, null], port: 80 } });
  const read = schema.withDefaults(stored);
  expect(read.spec).toEqual({ sizes: ["1", "2", "3", null], port: 80 });
  expect(schema.problems(read)).toEqual([]);
  expect(schema.defaultsMissedByServer(stored)).toEqual([]);
  expect(schema.withoutDefaults({ spec: { sizes: ["1", "2", "4", null] } }, read)).toEqual({
    spec: { sizes: [1, "2", "4", null] },
  });
});

test("a quantity past 2^53, which a webhook gets as a bigint, is text too and goes back as it was", () => {
  const { schema } = thing(z.object({ size: parts.Quantity.nullable() }));
  const stored = { spec: { size: 2n ** 60n + 1n } };
  const read = schema.withDefaults(stored);
  expect(read.spec.size).toBe("1152921504606846977");
  expect(schema.withoutDefaults(read, stored)).toEqual(stored);
});

test("a quantity of one's own stays a number", () => {
  const { schema } = thing(z.object({ size: z.union([z.int(), z.string()]).meta({ format: "quantity" }) }));
  expect(schema.withDefaults({ spec: { size: 1 } }).spec.size).toBe(1);
});

test("an embedded type keeps the field's own notes", () => {
  const selector = type("object").configure(embed("LabelSelector"));
  expect(arkFieldOf(selector.describe("Some."))).toEqual(fieldOf(parts.LabelSelector.describe("Some.")));
  expect(arkFieldOf(selector.or("null"))).toEqual(fieldOf(parts.LabelSelector.nullable()));
  expect(arkFieldOf(selector.array())).toEqual(fieldOf(z.array(parts.LabelSelector)));
  expect(arkFieldOf(type("string | number").configure(embed("Quantity")).default("1Gi"))).toEqual(
    fieldOf(parts.Quantity.default("1Gi")),
  );
  expect(fieldOf(z.unknown().meta(embed("LabelSelector")))).toEqual(fieldOf(parts.LabelSelector));
});

test("a mistake in embedding is explained", () => {
  for (const name of ["Afinity", "constructor", undefined])
    expect(() => embed(name)).toThrow("is not a part of a built-in kind");
  expect(() => arkFieldOf(type("object[]").configure(embed("Toleration")))).toThrow(
    /spec\.a is of type array, but embeds a type that is object/,
  );
});
