import { maxDepth, parseYamlStream, YamlError } from "../../config/yaml.js";
import { UsageError } from "../../core/errors.js";

const likelyCauses = [
  [/^ *\{\{/m, "If it is a Helm template, render it first."],
  [/^ *\t/m, "Indent with spaces, not tabs."],
  [/(^ *|:)\u00a0/m, "It has no-break spaces, as text copied from a web page does. Replace them."],
] as const;

/** The documents of a file of CRDs. Mistakes are explained by what is likely in other projects' files. */
export async function parseDocuments(text: string, source: string): Promise<unknown[]> {
  // YAML would take such a start for text, and the CRD after it would go unnoticed.
  const [, stray] = /^\s*(```|\/\/|\/\*)/.exec(text) ?? [];
  if (stray)
    throw new UsageError(`${source} starts with ${stray}, which is not YAML or JSON. Remove that line.`);
  try {
    // One List may hold all the CRDs of a cluster, so only the limit on a file's bytes applies.
    return (await parseYamlStream(text, source, { anySize: true })).map(({ value }) => value);
  } catch (error) {
    throw error instanceof YamlError ? new UsageError(explain(error, text, source)) : error;
  }
}

function explain({ place, code, message }: YamlError, text: string, source: string): string {
  if (code === "depth") return `${source} is nested over ${maxDepth} deep. Check that it is a CRD.`;
  const remedy = likelyCauses.find(([sign]) => sign.test(text))?.[1];
  if (code === "value") return remedy ? `${message} ${remedy}` : message;
  const problem =
    code === "alias"
      ? "an alias in this document has no anchor, or expands too far"
      : code.toLowerCase().replaceAll("_", " ");
  return `${place}: this is not valid YAML or JSON (${problem}). ${remedy ?? "Check the indentation and quotes."}`;
}
