// The flags of `keelson docs`. Its work is imported only when it is used.
import type { Command } from "commander";
import { text } from "../flags.js";
import type { DocsFlags } from "./docs.js";

export function docsCommand(program: Command): void {
  program
    .command("docs")
    .summary("write a Markdown reference for an operator's CRDs")
    .description(
      "Writes a Markdown reference for the resources that an operator exports, with a table of fields for " +
        "each object in their schemas. It contacts no cluster. The same schemas give the same bytes, so CI " +
        "can check a committed copy, and a failure leaves the file as it was.\n\n" +
        "The tables have CEL rules and the schemas' descriptions, but no refinements, which are not part of a " +
        "CRD. An unchanged Kubernetes type takes one row, unless it has fewer than five fields or a shape " +
        "that many types share.",
    )
    .argument("[module]", "the operator's module (default: src/operator.ts or operator.ts)", text)
    .option("-o, --out <file>", "the Markdown file to write (default: standard output)", text)
    .action(async (module: string | undefined, flags: DocsFlags) =>
      (await import("./docs.js")).docs(module, flags),
    );
}
