import type { RunInfo, RunReport } from "../core/instruments.js";
import { isSecret, maskValues } from "../core/secrets.js";
import type { Runtime } from "./runtime.js";

/** One object or, without a name, all of a kind in a namespace. */
export interface Touched {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

export function touchedBy({ object, causes }: RunInfo, { reads, writes }: RunReport): Touched[] {
  const changed = causes.flatMap((cause) => ("object" in cause ? [cause.object] : []));
  return [object, ...changed, ...reads, ...writes.map((write) => write.object)];
}

/** Users' errors may quote what they read. This takes out the cached values of the Secrets that were touched. */
export function maskSecrets(runtime: Runtime, touched: readonly Touched[], text: string): string {
  const wanted = touched.filter(isSecret);
  if (wanted.length === 0) return text;
  const handles = runtime.loops().flatMap(({ informers }) => informers);
  const members = new Set(
    handles.filter(({ selection }) => isSecret(selection.kind)).flatMap((h) => h.members),
  );
  const secrets = [...members].flatMap(({ store }) =>
    wanted.flatMap(({ namespace, name }) =>
      name ? (store.get({ namespace, name }) ?? []) : store.list(namespace),
    ),
  );
  return maskValues(secrets, text);
}
