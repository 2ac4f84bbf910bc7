// The flags of `keelson migrate`. Its work is imported only when it is used.
import type { Command } from "commander";
import { type ClusterFlags, clusterFlags, text } from "../flags.js";

/** It takes no namespace, because a CRD's `storedVersions` speaks for the whole cluster. */
export function migrateCommand(program: Command): void {
  const command = program
    .command("migrate")
    .summary("move a cluster's objects to the stored version of their CRDs")
    .description(
      "Rewrites the objects of an operator's CRDs in the stored version, repairs the managed fields and owner " +
        "references that name an old one, and trims storedVersions. It is safe to interrupt and to repeat. " +
        "--kubeconfig or --context must name the cluster. KUBECONFIG alone never does.",
    )
    .argument("[module]", "the operator's module (default: src/operator.ts or operator.ts)", text)
    .action(async (module: string | undefined, flags: ClusterFlags) => {
      if (!(flags.kubeconfig ?? flags.context))
        command.error("error: migrate writes to a cluster, so name one with --kubeconfig or --context");
      await (await import("./command.js")).migrate(module, flags);
    });
  clusterFlags(command);
}
