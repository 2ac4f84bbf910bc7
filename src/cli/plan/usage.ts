// The flags of `keelson plan`. Its work is imported only when it is used.
import type { Command } from "commander";
import { clusterFlags, listOf, matching, operatorFlags, text } from "../flags.js";
import type { PlanFlags } from "./command.js";

export function planCommand(program: Command): void {
  const risk = matching(/^(restart|delete|breaking)$/, "The classes are restart, delete and breaking.");
  const command = program
    .command("plan")
    .summary("show what this build would change in a cluster")
    .description(
      "Runs an operator once over the cluster that --kubeconfig or --context names, with every write a dry run. " +
        "It also compares its CRDs with the installed ones, and finds what it would abandon.",
    )
    .option(
      "--fail-on <classes>",
      "exit with 3 on a change of one of: restart, delete, breaking",
      listOf(risk),
    )
    .option("-f, --file <files>", "plan as if the objects in these files had been applied", listOf(text))
    .option("--json", "print the plan as JSON, with every object")
    .action(async (module: string | undefined, flags: PlanFlags) => {
      if (!(flags.kubeconfig ?? flags.context))
        command.error("error: name the cluster with --kubeconfig or --context");
      await (await import("./command.js")).plan(module, flags);
    });
  for (const add of [clusterFlags, operatorFlags]) add(command);
}
