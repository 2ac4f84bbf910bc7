// The flags of `keelson manifests`. Its work is imported only when it is used.
import { type Command, Option } from "commander";
import { matching, operatorFlags, replicaFlags, text, wholeNumber } from "../flags.js";
import type { ManifestFlags } from "./manifests.js";

export function manifestsCommand(program: Command): void {
  const image = matching(/^\S+$/, "Give a reference such as registry.example/operator:1.0.");
  const command = program
    .command("manifests")
    .summary("print the YAML that deploys an operator, or write its Helm chart")
    .description(
      "Prints CRDs, ServiceAccounts, RBAC, a Deployment and webhook configurations for kubectl apply " +
        "--server-side, or writes them as a Helm chart or a Kustomize base. It contacts no cluster, and the " +
        "same input gives the same bytes. Replicas elect a leader unless they are sharded. They live in a new " +
        "namespace NAME-system, unless -n names one that exists. With no Lease, the one Pod is stopped before " +
        "its replacement starts.\n\n" +
        "The Deployment meets the restricted Pod Security Standard, requests 100m of CPU and 160 MiB, and " +
        "sets no limits. The image's entry point must be keelson run. Metrics are on port 8080 and probes on " +
        "8081, at the Pod's address, so kubectl port-forward needs --host changed to 0.0.0.0. With webhooks, " +
        "a deleted Pod goes on answering for 5 s, which needs Kubernetes 1.30.\n\n" +
        "A chart names its objects and Leases RELEASE-NAME, or RELEASE if that contains the operator's name. " +
        "A name that is over 40 characters long, has a dot or starts with a digit is shortened and gets a " +
        "hash. A Lease that managerOptions names keeps that name. For a chart, -n without -A makes " +
        "rbac.namespaced the default.",
    )
    .addOption(
      new Option("--format <format>", "what to make (default: yaml)").choices(["yaml", "helm", "kustomize"]),
    )
    .option("-o, --out <folder>", "where the chart or the base is written", text)
    .addOption(new Option("--only-crds", "print the CRDs and nothing else").conflicts(["crds", "out"]))
    .option("--no-crds", "leave the CRDs out")
    .option("--image <reference>", "the operator's image (default: NAME:VERSION from package.json)", image)
    .option(
      "--replicas <count>",
      "how many Pods run (default: 2, or 1 with no Lease)",
      wholeNumber(0, 10_000),
    )
    .option("--metrics-secure", "serve metrics over HTTPS, to those whom the API server allows")
    .option("--webhook-port <port>", "where the Pods serve webhooks (default: 9443)", wholeNumber(1, 65_535))
    .option("--member", "print what each member cluster of its fleet must have instead")
    .action(async (module: string | undefined, flags: ManifestFlags) => {
      const { format = "yaml", out, member } = flags;
      if (format !== "yaml" && flags.onlyCrds)
        command.error("error: --only-crds prints YAML, so drop --format");
      if (format !== "yaml" && !out) command.error(`error: --format ${format} needs --out FOLDER`);
      if (format === "yaml" && out) {
        command.error("error: --out needs --format helm or kustomize. Plain YAML goes to standard output.");
      }
      if (format === "helm" && member) {
        command.error(
          "error: a chart is for the home cluster. Use --member with plain YAML or --format kustomize.",
        );
      }
      await (await import("./manifests.js")).manifests(module, flags);
    });
  for (const add of [operatorFlags, replicaFlags]) add(command);
}
