// Compiled, never run: see test/resource/inference.test.ts.
import { expectTypeOf } from "vitest";
import { draft } from "../../src/core/json.js";
import type { AppliedOf, InputOf, ObjectOf } from "../../src/core/kind.js";
import type { Labels } from "../../src/core/labels.js";
import type { Container, CustomResourceDefinition, Pod, Secret, Service } from "../../src/kinds/index.js";
import { Deployment } from "../../src/kinds/index.js";

declare const cached: ObjectOf<typeof Deployment>;

expectTypeOf(Deployment.apiVersion).toEqualTypeOf<"apps/v1">();
expectTypeOf(cached).toExtend<Deployment>();
expectTypeOf(cached).toExtend<InputOf<typeof Deployment>>();
expectTypeOf(cached).not.toExtend<Pod>();
expectTypeOf(draft(cached)).toExtend<Deployment>();
expectTypeOf<Deployment>().toExtend<AppliedOf<typeof Deployment>>();
expectTypeOf<ObjectOf<typeof CustomResourceDefinition>>().toExtend<CustomResourceDefinition>();
expectTypeOf(cached.spec?.selector).toExtend<Labels | undefined>();
expectTypeOf<ObjectOf<typeof Secret>["data"]>().toExtend<Record<string, string> | undefined>();

// An un-annotated helper widens "TCP" to string.
const serviceFor = () => ({
  metadata: { name: "web" },
  spec: { type: "ClusterIP", ports: [{ port: 80, targetPort: "http", protocol: "TCP" }] },
});
expectTypeOf(serviceFor()).toExtend<Service>();
expectTypeOf(serviceFor()).toExtend<AppliedOf<typeof Service>>();
expectTypeOf({ metadata: {}, spec: { replicas: "2" } }).not.toExtend<AppliedOf<typeof Deployment>>();

const container: Container = { name: "web", image: undefined };
draft(cached).spec?.template.spec?.containers.push(draft(container));
// @ts-expect-error A read is deeply readonly.
cached.spec?.template.spec?.containers.push(container);
