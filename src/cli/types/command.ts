import { resolve } from "node:path";
import { Client } from "../../client/client.js";
import { UsageError } from "../../core/errors.js";
import { say } from "../exit.js";
import { replaceFile } from "../replace-file.js";
import type { ClusterFlags } from "../flags.js";
import { configFor } from "../operator/settings.js";
import { generateTypes } from "./generate.js";

export interface TypesFlags extends ClusterFlags {
  readonly out?: string | undefined;
  readonly cluster?: boolean | undefined;
  readonly only?: readonly string[] | undefined;
}

export async function types(paths: readonly string[], flags: TypesFlags): Promise<void> {
  const { out, only } = flags;
  if (out && paths.some((path) => resolve(path) === resolve(out))) {
    throw new UsageError(`${out} is both an input and the output. Give --out a .ts file.`);
  }
  const readsCluster = flags.cluster ?? flags.kubeconfig ?? flags.context;
  await using client = readsCluster ? new Client({ config: await configFor(flags) }) : undefined;
  const { source, exports, emptyPaths } = await generateTypes({ paths, client, only });
  for (const path of emptyPaths)
    say(`warning: ${path === "-" ? "standard input" : path} holds no served CRD.`);
  if (out === undefined || out === "-") {
    process.stdout.write(source);
    return;
  }
  await replaceFile(out, source);
  say(`Wrote ${exports.length} ${exports.length === 1 ? "kind" : "kinds"} to ${out}.`);
}
