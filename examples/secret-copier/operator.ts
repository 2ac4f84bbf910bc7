import { defineController } from "keelson";
import { Namespace, Secret } from "keelson/kinds";

// Both sides must agree, so that nobody can plant a Secret in another's namespace.
/** On a Secret, with the value "true". */
export const sharedLabel = "example.com/shared";
/** On a Namespace. Its value is the namespace whose shared Secrets it wants. */
export const fromLabel = "example.com/secrets-from";

export const copier = defineController({
  name: "secret-copier",
  for: Secret,
  // No owner reference can cross namespaces, so keelson deletes the copies through a finalizer of its own.
  owns: [Secret],
  reads: [{ resource: Namespace, metadataOnly: true }],
  plannable: true,
  async reconcile({ metadata, type, data }, ctx) {
    const { name, namespace: home = "", labels } = metadata;
    // Runs again when a namespace gains or loses the label.
    const targets =
      labels?.[sharedLabel] === "true" ? await ctx.list(Namespace, { labels: { [fromLabel]: home } }) : [];
    const copiedTo = new Set((await ctx.owned(Secret)).map((copy) => copy.metadata.namespace));

    for (const target of targets) {
      const namespace = target.metadata.name;
      if (namespace === home || target.metadata.deletionTimestamp) continue;
      // Runs again when the Secret that is in the way goes.
      if (!copiedTo.has(namespace) && (await ctx.get(Secret, { namespace, name }))) {
        ctx.event("Warning", "NameTaken", `${namespace} has a Secret of this name already`);
        continue;
      }
      await ctx.apply(Secret, { metadata: { namespace, name }, type, data });
    }
    await ctx.prune();
  },
});
