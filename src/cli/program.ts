// Each command is imported when it is used: production loads no test kit, and `--help` loads nothing.
import { Command, CommanderError, Option } from "commander";
import type { DevFlags } from "./dev/dev.js";
import { docsCommand } from "./docs/usage.js";
import type { EndpointSliceFlags } from "./endpointslices.js";
import { exitCodes } from "./exit.js";
import {
  clusterFlags,
  listOf,
  matching,
  namespaceName,
  operatorFlags,
  operatorName,
  port,
  portFlags,
  replicaFlags,
  scopeFlags,
  text,
  wholeNumber,
} from "./flags.js";
import { manifestsCommand } from "./manifests/usage.js";
import { migrateCommand } from "./migrate/usage.js";
import { handOverArguments } from "./operator/module-arguments.js";
import { ownFolder, readPackage } from "./package.js";
import { planCommand } from "./plan/usage.js";
import type { RunFlags } from "./run.js";
import { runManager } from "./run-manager.js";
import type { TypesFlags } from "./types/command.js";

/** The command with all its subcommands and flags. The reference is generated from it too. */
export function defineProgram(version: string): Command {
  const program = new Command("keelson")
    .description("Make, try and deploy Kubernetes operators written in TypeScript.")
    .version(version)
    .showHelpAfterError("Add --help to see the usage.")
    .exitOverride();
  const commands = [
    initCommand,
    devCommand,
    runCommand,
    manifestsCommand,
    planCommand,
    migrateCommand,
    docsCommand,
    typesCommand,
    whyCommand,
    slicesCommand,
  ];
  for (const define of commands) define(program);
  return program;
}

/** Resolves to the exit code for mistakes in the arguments, and rejects if a command fails. */
export async function main(argv: readonly string[]): Promise<number> {
  const { version = "" } = await readPackage(ownFolder);
  const program = defineProgram(version);
  try {
    await program.parseAsync(handOverArguments(program, argv));
    return exitCodes.success;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    return error.exitCode === 0 ? exitCodes.success : exitCodes.badArguments;
  }
}

function initCommand(program: Command): void {
  const group = matching(
    /^(?=.{1,200}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)+$/,
    "Give a domain that you own, in lower case, such as example.com.",
  );
  program
    .command("init")
    .description("make a small operator with a test, a Dockerfile and a README")
    .argument("[folder]", "where to make it, which also names it", text, ".")
    .option("--group <domain>", "the API group of its resource", group, "example.com")
    .action(async (folder: string, flags: { group: string }) =>
      (await import("./init.js")).init(folder, flags),
    );
}

function devCommand(program: Command): void {
  const command = program
    .command("dev")
    .summary("run an operator on a local control plane, and reload it on save")
    .description(
      "Installs an operator's CRDs, runs it, and reloads it on save. It starts a control plane of its own, " +
        "unless --kubeconfig or --context names a cluster. KUBECONFIG alone never does.",
    )
    .option("--inspector-port <port>", "the inspector's port on loopback (default: any free one)", port)
    .addOption(
      new Option("--crds <files>", "also install the CRDs in these files")
        .argParser(listOf(text))
        .conflicts(["kubeconfig", "context"]),
    )
    .action(async (module: string | undefined, flags: DevFlags) =>
      (await import("./dev/dev.js")).dev(module, flags),
    );
  for (const add of [clusterFlags, operatorFlags]) add(command);
}

function runCommand(program: Command): void {
  const command = program
    .command("run")
    .summary("run an operator in production")
    .description(
      "Runs an operator until SIGTERM or SIGINT, on the cluster that kubectl would use or else the Pod's.",
    )
    .action((module: string | undefined, flags: RunFlags) =>
      runManager(async () => (await import("./run.js")).operatorManager(module, flags)),
    );
  for (const add of [clusterFlags, operatorFlags, replicaFlags, portFlags]) add(command);
  command
    .optionsGroup("Webhooks:")
    .option("--webhook-port <port>", "where they are served (default: 9443)", port)
    .option(
      "--webhook-cert-dir <folder>",
      "has tls.crt and tls.key (default: a self-issued certificate)",
      text,
    );
}

function typesCommand(program: Command): void {
  const command = program
    .command("types")
    .description("generate typed kinds from CRDs")
    .argument("[files...]", 'YAML or JSON files, folders of them, or "-" for standard input')
    .option("-o, --out <file>", "the TypeScript module to write (default: standard output)", text)
    .option("--only <names>", "keep only these groups, kinds or CRD names", listOf(text))
    .action(async (files: string[], flags: TypesFlags) => {
      if (files.length === 0 && !(flags.cluster ?? flags.kubeconfig ?? flags.context)) {
        command.error('error: name files or folders of CRDs, "-" for standard input, or --cluster');
      }
      await (await import("./types/command.js")).types(files, flags);
    });
  clusterFlags(command);
  command.option("--cluster", "read the cluster's CRDs, which the two flags above imply");
}

function whyCommand(program: Command): void {
  const url = new Option("--url <url>", "the inspector's, which keelson dev prints").env("KEELSON_INSPECTOR");
  program
    .command("why")
    .description("ask a running operator why it reconciled an object, and what came of it")
    .argument("<object>", "as KIND/NAME, such as webapp/shop")
    .option("-n, --namespace <name>", "the object's namespace", namespaceName, "default")
    .option("--cluster <name>", "the member cluster that it is in (default: home, and every member)", text)
    .addOption(url.makeOptionMandatory())
    .action(async (object: string, flags: { url: string; namespace: string; cluster?: string }) => {
      process.stdout.write(await (await import("./why.js")).why({ object, ...flags }));
    });
}

function slicesCommand(program: Command): void {
  const command = program
    .command("endpointslices")
    .description("run the EndpointSlice controller")
    .requiredOption("--managed-by <value>", "the managed-by label of the slices that it owns", text)
    .option("--serves <labels>", "serve only the Services with these labels (default: all)", text)
    .option(
      "--max-endpoints-per-slice <count>",
      "the most that a slice holds (default: 100)",
      wholeNumber(1, 1000),
    )
    .option("--batch-ms <ms>", "gather Pod changes for this long (default: 0)", wholeNumber(0, 3_600_000))
    .option(
      "--workers <count>",
      "how many Services are reconciled at once (default: 8)",
      wholeNumber(1, 10_000),
    )
    .option("--name <name>", "names its Leases", operatorName, "keelson-endpointslices")
    .action((flags: EndpointSliceFlags) =>
      runManager(async () => (await import("./endpointslices.js")).endpointSliceManager(flags)),
    );
  for (const add of [clusterFlags, scopeFlags, replicaFlags, portFlags]) add(command);
}
