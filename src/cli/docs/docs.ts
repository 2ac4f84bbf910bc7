// The work of `keelson docs`: it loads an operator, and prints or saves the reference for its CRDs.
import { realpath } from "node:fs/promises";
import { UsageError } from "../../core/errors.js";
import { counted } from "../counted.js";
import { divertConsole, say } from "../exit.js";
import { findModule } from "../operator/import-module.js";
import { anywhere, loadOperator } from "../operator/operator.js";
import { replaceFile } from "../replace-file.js";
import { referenceFor } from "./reference.js";

export interface DocsFlags {
  readonly out?: string | undefined;
}

export async function docs(module: string | undefined, { out = "-" }: DocsFlags): Promise<void> {
  const path = findModule(module);
  if (out !== "-" && (await realpath(out).catch(() => out)) === (await realpath(path))) {
    throw new UsageError(`${out} is the operator's module. Give --out a .md file.`);
  }
  divertConsole();
  const { resources } = await loadOperator(path, undefined);
  if (resources.length === 0) {
    throw new UsageError(
      `${path} exports no resource, so there is no CRD to describe. Write "export const Name = defineResource(…)".`,
    );
  }
  const reference = referenceFor(resources.map((resource) => resource.crd(anywhere)));
  if (out === "-") {
    process.stdout.write(reference);
    return;
  }
  await replaceFile(out, reference);
  say(`Wrote the reference for ${counted(resources.length, "kind")} to ${out}.`);
}
