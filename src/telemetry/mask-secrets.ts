import type { SharedInformer } from "../cache/shared-informer.js";
import type { Member } from "../cluster/member.js";
import { ConfigError } from "../config/config.js";
import { messageOf, UsageError } from "../core/errors.js";
import type { RunInfo, RunReport } from "../core/instruments.js";
import { isSecret, maskerFor, maskValues } from "../core/secrets.js";
import { membersOf } from "./members.js";
import type { Runtime } from "./runtime.js";

/** One object or, without a name, all of a kind in a namespace. */
export interface Touched {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
  readonly cluster?: string | undefined;
}

export function touchedBy({ object, causes, cluster }: RunInfo, { reads, writes }: RunReport): Touched[] {
  const changed = causes.flatMap((cause) => ("object" in cause ? [cause.object] : []));
  return placed([object, ...changed, ...reads, ...writes.map((write) => write.object)], cluster);
}

/**
 * A run's records name only other clusters than its own. This makes each name its member, or nothing for the home
 * cluster, which is the only other one that a run in a member can reach.
 */
export function placed<T extends Touched>(records: readonly T[], own: string | undefined): T[] {
  return records.map((each) =>
    own === undefined ? each : { ...each, cluster: each.cluster ? undefined : own },
  );
}

/**
 * Users' errors may quote what they read. This takes out the cached values of the Secrets that were touched, and the
 * kubeconfigs of the members that were touched or that the text is about.
 */
export function maskSecrets(runtime: Runtime, touched: readonly Touched[], text: string): string {
  const wanted = touched.filter(isSecret);
  const secrets = [...new Set(wanted.map(({ cluster }) => cluster))].flatMap((id) =>
    secretInformersIn(runtime, id).flatMap(({ store }) =>
      wanted
        .filter(({ cluster }) => cluster === id)
        .flatMap(({ namespace, name }) =>
          name ? (store.get({ namespace, name }) ?? []) : store.list(namespace),
        ),
    ),
  );
  const ids = new Set(touched.map(({ cluster }) => cluster));
  const members = membersOf(runtime).filter(({ id }) => ids.has(id) || text.includes(`cluster ${id} `));
  return maskKubeconfigs(members, wanted.length > 0 ? maskValues(secrets, text) : text);
}

/** A failed connection quotes its address, and a server or a plugin may quote a credential. */
export function maskKubeconfigs(members: readonly Member[], text: string): string {
  if (members.length === 0) return text;
  const values = members.flatMap(({ config, problem }) => {
    const { token, password, key, cert, exec } = config?.user ?? {};
    const addresses = [config?.server, config?.proxyUrl].flatMap((address) => {
      const url = address && URL.canParse(address) ? new URL(address) : undefined;
      return [address, url?.host, url?.hostname, url?.password];
    });
    const given = problem && !isDiscreet(problem) ? messageOf(problem) : undefined;
    return [...addresses, token, password, key, cert, ...Object.values(exec?.env ?? {}), given];
  });
  return maskerFor(values.filter((value): value is string => !!value))(text);
}

/** Whether an error is one of keelson's own, which quote no kubeconfig. One from a user's source may. */
export function isDiscreet(error: Error): boolean {
  return error instanceof ConfigError || error instanceof UsageError;
}

function secretInformersIn(runtime: Runtime, cluster: string | undefined): SharedInformer[] {
  const caches =
    cluster === undefined
      ? [runtime.cache, ...runtime.otherCaches()]
      : [runtime.fleet?.()?.get(cluster)?.link?.cache];
  return caches
    .flatMap((cache) => cache?.sharedInformers ?? [])
    .filter(({ selection }) => isSecret(selection.kind));
}
