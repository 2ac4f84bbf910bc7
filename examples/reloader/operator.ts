// Restarts annotated Deployments when a Secret or a ConfigMap that they use changes. A Reloader turns that on for
// its namespace. The operator owns none of these objects, and holds only the Secrets and ConfigMaps that are used.
// It compares with what it saw first, so it restarts nothing for a change that came before that.
import { createHmac, randomBytes } from "node:crypto";
import { annotationsChanged, defineController, defineResource, type Draft, generationChanged } from "keelson";
import { ConfigMap, Deployment, Secret } from "keelson/kinds";
import { z } from "zod";

/** On a Deployment, with the value "true". */
export const reloadAnnotation = "example.com/reload";
/** On a Deployment: a digest of each source as it was last seen, as `secret/name=digest`, separated by spaces. */
export const seenAnnotation = "example.com/seen";
/** On the Pod template. Raising it is what restarts the Pods. */
export const restartsAnnotation = "example.com/restarts";
const keyLabel = "example.com/reloader-key";

export const Reloader = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Reloader",
  plural: "reloaders",
  spec: z.object({}),
  status: z.object({ deployments: z.int().optional() }),
  // Two in one namespace would overwrite each other's digests.
  validations: [{ rule: "self.metadata.name == 'default'", message: "must be named default" }],
});

export const reloader = defineController({
  name: "reloader",
  for: Reloader,
  // Without the label, this entry would cache every Secret after all.
  owns: [{ resource: Secret, labels: keyLabel }],
  edits: [{ resource: Deployment, filter: [generationChanged, annotationsChanged] }],
  reads: [
    { resource: Secret, onDemand: true },
    { resource: ConfigMap, onDemand: true },
  ],
  plannable: true,
  async reconcile(_, ctx) {
    // Whoever may read a Deployment could test guesses against a plain hash of a password, so digests have a key.
    const key = await ctx.ensure(Secret, "reloader-key", () => ({
      metadata: { labels: { [keyLabel]: "true" } },
      data: { key: randomBytes(32).toString("base64") },
    }));
    const digest = (...parts: unknown[]) =>
      createHmac("sha256", key.data?.key ?? "")
        .update(JSON.stringify(parts))
        .digest("hex")
        .slice(0, 16);

    /** The run comes back when any of these appears, changes or goes. */
    async function digestsFor(deployment: Deployment, before: ReadonlyMap<string, string>) {
      const digests = new Map([["key", digest()]]);
      for (const [kind, name] of sourcesOf(deployment)) {
        // The name in a volume can be any text, and a space in it would break up the annotation.
        const id = `${kind.kind.toLowerCase()}/${encodeURIComponent(name)}`;
        const source = await ctx.get(kind, name);
        const content = source && [source.data, "binaryData" in source && source.binaryData];
        // New Pods could not start without a source that has gone, so its deletion counts as no change.
        digests.set(id, (source ? undefined : before.get(id)) ?? digest(id, content));
      }
      return digests;
    }

    async function reload(deployment: Draft<Deployment>) {
      const { metadata, spec } = deployment;
      // This may be a newer version than the one that was listed.
      if (metadata.annotations?.[reloadAnnotation] !== "true" || !spec) return;
      const seen = new Map(metadata.annotations[seenAnnotation]?.split(" ").map(splitPair));
      // Under a new key, as when the operator is first installed, there is nothing to compare with.
      if (seen.get("key") !== digest()) seen.clear();
      const digests = await digestsFor(deployment, seen);
      metadata.annotations[seenAnnotation] = [...digests].map((pair) => pair.join("=")).join(" ");
      if (![...digests].some(([id, value]) => (seen.get(id) ?? value) !== value)) return;
      const annotations = ((spec.template.metadata ??= {}).annotations ??= {});
      annotations[restartsAnnotation] = String((Number(annotations[restartsAnnotation]) || 0) + 1);
    }

    const chosen = (await ctx.list(Deployment)).filter(
      ({ metadata }) => metadata.annotations?.[reloadAnnotation] === "true",
    );
    // The digests and the restart are one write, so a crash can neither lose a restart nor repeat it.
    const results = await Promise.allSettled(
      chosen.map(({ metadata }) => ctx.modify(Deployment, metadata.name, reload)),
    );
    ctx.setStatus({ deployments: chosen.length });
    for (const result of results) if (result.status === "rejected") throw result.reason;
  },
});

function splitPair(text: string): [string, string] {
  const [id = "", value = ""] = text.split("=");
  return [id, value];
}

/** The Secrets and ConfigMaps that a Deployment's Pods mount or take variables from. */
function sourcesOf({ spec }: Deployment) {
  const { volumes = [], containers = [], initContainers = [] } = spec?.template.spec ?? {};
  const all = [...containers, ...initContainers];
  const projected = volumes.flatMap((volume) => volume.projected?.sources ?? []);
  const whole = all.flatMap(({ envFrom = [] }) => envFrom);
  const single = all.flatMap(({ env = [] }) => env.flatMap(({ valueFrom }) => valueFrom ?? []));
  const secrets = [
    ...volumes.map(({ secret }) => secret?.secretName),
    ...projected.map(({ secret }) => secret?.name),
    ...whole.map(({ secretRef }) => secretRef?.name),
    ...single.map(({ secretKeyRef }) => secretKeyRef?.name),
  ];
  const configMaps = [
    ...[...volumes, ...projected].map(({ configMap }) => configMap?.name),
    ...whole.map(({ configMapRef }) => configMapRef?.name),
    ...single.map(({ configMapKeyRef }) => configMapKeyRef?.name),
  ];
  return [
    ...secrets.flatMap((name) => (name ? [[Secret, name] as const] : [])),
    ...configMaps.flatMap((name) => (name ? [[ConfigMap, name] as const] : [])),
  ];
}
