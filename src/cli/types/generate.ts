import type { Client } from "../../client/client.js";
import { UsageError } from "../../core/errors.js";
import { CustomResourceDefinition } from "../../kinds/apiextensions.js";
import { printModule, type ExportedKind } from "./print-module.js";
import { readInput, readPath, type Input } from "./read-files.js";
import { servedKindsIn, type ServedKind } from "./served-kinds.js";

export interface GenerateTypesOptions {
  /** Files and folders. `-` stands for `stdin`. */
  readonly paths: readonly string[];
  /** Default: the process's standard input. */
  readonly stdin?: Input | undefined;
  /** Also read the CRDs of this client's cluster. */
  readonly client?: Pick<Client, "list"> | undefined;
  /** Keep only these: groups, kinds, or CRD names such as `certificates.cert-manager.io`. Default: all. */
  readonly only?: readonly string[] | undefined;
}

export interface GeneratedTypes {
  /** The text of one TypeScript module. */
  readonly source: string;
  readonly exports: readonly ExportedKind[];
  /** The paths in which no served CRD was found. */
  readonly emptyPaths: readonly string[];
}

/** Typed kinds for CRDs. Rejects with a UsageError or ConfigError that is fit to print if the input is bad. */
export async function generateTypes(options: GenerateTypesOptions): Promise<GeneratedTypes> {
  const { paths, client, only = [] } = options;
  const found: ServedKind[] = [];
  const emptyPaths: string[] = [];
  for (const path of new Set(paths)) {
    const kinds = await (path === "-" ? readInput(options.stdin ?? process.stdin) : readPath(path));
    if (kinds.length === 0) emptyPaths.push(path);
    found.push(...kinds);
  }
  if (client) found.push(...servedKindsIn(await client.list(CustomResourceDefinition), "the cluster"));

  const places = [
    ...paths.map((path) => (path === "-" ? "standard input" : path)),
    ...(client ? ["the cluster"] : []),
  ];
  if (found.length === 0) {
    throw new UsageError(
      `There is no CustomResourceDefinition with a served version in ${places.join(", ")}.`,
    );
  }
  return { ...printModule(only.length > 0 ? select(found, only) : found), emptyPaths };
}

function select(found: readonly ServedKind[], only: readonly string[]): ServedKind[] {
  const namesOf = ({ group, kind }: ServedKind) => [group, kind.kind, `${kind.plural ?? ""}.${group}`];
  const missing = only.find((name) => !found.some((served) => namesOf(served).includes(name)));
  if (missing === undefined)
    return found.filter((served) => namesOf(served).some((name) => only.includes(name)));
  const groups = [...new Set(found.map(({ group }) => group))].sort();
  throw new UsageError(
    `No CRD has the group, kind or name "${missing}". The groups are: ${groups.join(", ")}.`,
  );
}
