// From a kubeconfig's context to the cluster and the user that it names.
import type { Config } from "../config.js";
import type { Field } from "../field.js";
import { parseServer } from "../server-url.js";
import { configFromEntries } from "./from-entries.js";
import type { Entry, Kubeconfig } from "./kubeconfig.js";

export interface ContextEntries {
  readonly context: Entry;
  readonly cluster: Entry;
  readonly user: Entry | undefined;
}

/** With `hidesNames`, no error quotes the name of an entry. */
export function entriesOf(
  { clusters, users }: Kubeconfig,
  context: Entry,
  { hidesNames = false } = {},
): ContextEntries {
  const dangling = (reference: Field, kind: string, entries: ReadonlyMap<string, Entry>) => {
    const name = reference.text();
    if (hidesNames)
      return reference.fail(`names no ${kind} that is defined. Correct it, or add the ${kind}.`);
    const problem = name ? `names "${name}", but there is no such ${kind}.` : "is missing.";
    return reference.fail(`${problem} ${choices(entries)}`);
  };
  const [toCluster, toUser] = [context.body.get("cluster"), context.body.get("user")];
  const cluster = clusters.get(toCluster.text() ?? "") ?? dangling(toCluster, "cluster", clusters);
  const user = users.get(toUser.text() ?? "");
  // kubectl ignores the user over plain HTTP. Over TLS it would prompt for a login.
  if (toUser.text() && !user && parseServer(cluster.body.get("server")).server.startsWith("https:")) {
    dangling(toUser, "user", users);
  }
  return { context, cluster, user };
}

/** `fallback` is the namespace if the context names none. */
export function configFromContext(
  { context, cluster, user }: ContextEntries,
  fallback = "default",
): Promise<Config> {
  return configFromEntries(cluster, user, context.body.get("namespace").text() ?? fallback);
}

export function choices(entries: ReadonlyMap<string, Entry>): string {
  const names = [...entries.keys()].sort().map((name) => `"${name}"`);
  if (names.length === 0) return "None is defined, so add one.";
  return `Choose from: ${names.slice(0, 20).join(", ")}${names.length > 20 ? " and more" : ""}.`;
}
