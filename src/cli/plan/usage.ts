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
      "Runs an operator once over the cluster that --kubeconfig or --context names, with every write a dry " +
        "run. It also compares its CRDs with the installed ones, and finds what it would abandon.\n\n" +
        "The class restart covers a new Pod template of a Deployment, StatefulSet or DaemonSet, a workload " +
        "that is replaced with its Pods, and a Pod that is deleted or gets another image. The class delete " +
        "covers an object that is pruned, deleted or replaced, and an external that is deleted. The class " +
        "breaking covers a CRD change that can break objects or clients, an object that breaks the new " +
        "schema, a run that fails, and whatever is abandoned.\n\n" +
        "The exit code is 3 if --fail-on finds a change. Otherwise it is 1 if something could not be checked, " +
        "or if --fail-on names restart or delete and no controller ran.\n\n" +
        "With --file, each object's spec or data replaces the live one's, and its labels and annotations are " +
        "added. Write it in the API version that the controllers declare. Its namespace defaults to that of " +
        "-n, or else the context's.\n\n" +
        "The JSON is { findings, unforeseen, unchecked }. Each is a list of groups, which have type, classes, " +
        "summary, objects and sample. A sample has a message, or a diff of { path, before, after }. A " +
        "finding's type is create, update, replace, delete, external, crd, schema, failure or abandoned. " +
        "Summaries and messages are for people, and may change.",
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
