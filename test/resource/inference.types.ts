// Compiled, never run: see inference.test.ts.
import { type } from "arktype";
import { expectTypeOf } from "vitest";
import { z } from "zod";
import type { AppliedOf, InputOf, Kind, ObjectOf } from "../../src/core/kind.js";
import type { CustomResourceDefinition } from "../../src/kinds/index.js";
import { defineResource } from "../../src/resource/define-resource.js";
import type { AnyResource } from "../../src/resource/resource.js";

export const WebApp = defineResource({
  group: "example.com",
  version: "v1",
  kind: "WebApp",
  plural: "webapps",
  spec: z.object({ image: z.string(), secret: z.string(), replicas: z.int().min(0).default(1) }),
  status: z.object({ readyReplicas: z.int().optional(), phase: z.string() }),
});

type App = ObjectOf<typeof WebApp>;
type Status = NonNullable<App["status"]>;

expectTypeOf(WebApp.apiVersion).toEqualTypeOf<"example.com/v1">();
expectTypeOf(WebApp.kind).toEqualTypeOf<"WebApp">();
expectTypeOf(WebApp).toExtend<Kind>();
expectTypeOf(WebApp).toExtend<AnyResource>();
expectTypeOf(WebApp.crd()).toExtend<InputOf<typeof CustomResourceDefinition>>();
expectTypeOf(WebApp.crd()).toExtend<AppliedOf<typeof CustomResourceDefinition>>();

// Reads have the output type, and writes the input type.
expectTypeOf<App["spec"]["replicas"]>().toEqualTypeOf<number>();
expectTypeOf({ metadata: {}, spec: { image: "", secret: "" } }).toExtend<InputOf<typeof WebApp>>();
expectTypeOf({ metadata: {}, spec: { image: "" } }).not.toExtend<InputOf<typeof WebApp>>();
expectTypeOf<App>().toExtend<InputOf<typeof WebApp>>();

// A status may be absent, or hold nothing but a condition.
expectTypeOf<undefined>().toExtend<App["status"]>();
expectTypeOf<Status["phase"]>().toEqualTypeOf<string | undefined>();
expectTypeOf<Status["observedGeneration"]>().toEqualTypeOf<number | undefined>();
expectTypeOf<NonNullable<Status["conditions"]>[number]["reason"]>().toEqualTypeOf<string>();

const names = { group: "example.com", version: "v1", kind: "Thing", plural: "things" } as const;

export const Plain = defineResource({ ...names, spec: type({ size: "number.integer = 1" }) });
expectTypeOf<ObjectOf<typeof Plain>>().not.toHaveProperty("status");
expectTypeOf<ObjectOf<typeof Plain>["spec"]["size"]>().toEqualTypeOf<number>();
expectTypeOf({ metadata: {}, spec: {} }).toExtend<InputOf<typeof Plain>>();

export const OnlyConditions = defineResource({ ...names, spec: z.object({}), status: z.object({}) });
expectTypeOf({ observedGeneration: 1 }).toExtend<ObjectOf<typeof OnlyConditions>["status"]>();

export const Versioned = WebApp.withVersion({
  version: "v1alpha1",
  spec: z.object({ picture: z.string(), count: z.int().default(1) }),
  toStored(old) {
    expectTypeOf(old.apiVersion).toEqualTypeOf<"example.com/v1alpha1">();
    return { spec: { image: old.spec.picture, secret: "", replicas: old.spec.count } };
  },
  fromStored: (app) => Promise.resolve({ spec: { picture: app.spec.image } }),
}).withVersion({
  version: "v1beta1",
  spec: z.object({ picture: z.string() }),
  // @ts-expect-error The stored version needs a secret.
  toStored: (old) => ({ spec: { image: old.spec.picture } }),
  fromStored: (app) => ({ spec: { picture: app.spec.image } }),
});

expectTypeOf<ObjectOf<typeof Versioned>["spec"]>().toEqualTypeOf<App["spec"]>();
expectTypeOf(Versioned.versions.v1.apiVersion).toEqualTypeOf<"example.com/v1">();
expectTypeOf<ObjectOf<typeof Versioned.versions.v1alpha1>["spec"]["count"]>().toEqualTypeOf<number>();
