// The operator that the tests of `keelson plan` vary.
import { defineResource } from "keelson";
import { ConfigMap, Deployment, Secret, Service } from "keelson/kinds";
import { z } from "zod";

export const Shop = defineResource({
  group: "plan.test",
  version: "v1",
  kind: "Shop",
  plural: "shops",
  spec: z.object({ size: z.int().default(1) }),
  status: z.object({ note: z.string().optional() }),
});

export const kinds = [Shop, ConfigMap, Secret, Service, Deployment];

/** A build whose one controller has a body and more options. */
export const build = (body, options = "", top = "") => `
  import { Client, defineController, defineExternal, defineResource, readiness, TerminalError } from "keelson";
  import { ConfigMap, Deployment, HorizontalPodAutoscaler, Namespace, Pod, Secret, Service } from "keelson/kinds";
  import { z } from "zod";
  export const Shop = defineResource({
    group: "plan.test", version: "v1", kind: "Shop", plural: "shops",
    spec: z.object({ size: z.int().default(1) }),
    status: z.object({ note: z.string().optional() }),
  });
  const deployment = (name, spec = {}, env = []) => ({
    metadata: { name },
    spec: {
      selector: { matchLabels: { name } },
      template: { metadata: { labels: { name } }, spec: { containers: [{ name, image: "app", env }] } },
      ...spec,
    },
  });
  ${top}
  export const shops = defineController({
    name: "shop",
    for: Shop,
    owns: [ConfigMap, Deployment, Secret, Service],
    plannable: true,
    ${options}
    async reconcile(shop, ctx) {
      const { name, namespace } = shop.metadata;
      ${body}
    },
  });`;

/** A test of a namespace's objects: whether these Shops have a note in their status. */
export const noted =
  (note, ...names) =>
  (objects) =>
    names.every((name) => objects.get(`Shop/${name}`).status?.note === note);
