import { Cache } from "../../cache/cache.js";
import { type Client, ConnectionError } from "../../client/client.js";
import { LinkedAbort } from "../../core/async.js";
import { backoffMs, type Clock, pause } from "../../core/clock.js";
import { ApiError, ConflictError, ForbiddenError, toError } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import type { Ref, StringMap } from "../../core/object.js";
import { Secret } from "../../kinds/core.js";
import { type Injectable, injectables } from "../manifests.js";
import type { Webhook } from "../webhook.js";
import { complaintAbout, inject, injections, type Renaming, type Sighting } from "./inject.js";
import { issueCertificate } from "./issue.js";
import { advance, bundleOf, type Keyring, readKeyring, storedForm, withSuccessor } from "./keyring.js";
import type { CertificateSource, Serving } from "./source.js";

export interface SelfIssuedCertificates {
  /**
   * In place of files, the name of the Secret that replicas share, of the webhook configurations that get the CA, and
   * of the Service.
   */
  readonly name: string;
  /** The namespace of that Secret and Service. Default: the client's. */
  readonly namespace?: string | undefined;
  /** The names and addresses by which the API server calls. Default: `NAME.NAMESPACE.svc`. */
  readonly hosts?: readonly string[] | undefined;
  /** @internal Finds what takes the place of `name` and `hosts`, if the manifests were changed on their way. */
  readonly locate?: ((client: Client) => Promise<Location | undefined>) | undefined;
}

/** The names that an installation has in the cluster. */
export interface Location {
  readonly name: string;
  readonly hosts: readonly string[];
  readonly renaming?: Renaming | undefined;
}

const checkEveryMs = 60_000;
const retryBackoff = { firstMs: 200, maxMs: 30_000, jitter: 0.5 };
const maxRounds = 10;

/** Every replica does the same, with no leader: each write is conditional, and a loser reads again. */
export function selfIssued(
  options: SelfIssuedCertificates,
  webhooks: readonly Webhook[],
  parent: Client,
  clock: Clock,
  log: Logger,
): CertificateSource {
  return async (use, signal) => {
    const client = parent.derive({ signal, fieldManager: "keelson-webhook" });
    const { namespace = (await client.config()).namespace } = options;
    const location = await locate(options, { client, clock, log }, signal);
    const { name, hosts = [`${name}.${namespace}.svc`] } = location ?? options;
    const [secret, targets, renaming] = [
      { namespace, name },
      injectables(webhooks, name),
      location?.renaming,
    ];
    const keeper = new Keeper({ client, clock, log, secret, hosts, renaming, targets, use });

    const cache = new Cache(parent);
    let changed = new LinkedAbort();
    try {
      for (const { kind, ...ref } of [{ kind: Secret, namespace, name }, ...targets]) {
        const scope = "namespace" in ref && { namespace };
        cache
          .informer(kind, { ...scope, fields: { "metadata.name": ref.name }, metadataOnly: true })
          .subscribe(() => changed.abort());
      }
      for (let failures = 0; !signal.aborted;) {
        changed.release();
        changed = new LinkedAbort(signal);
        failures = (await keeper.attempt(signal)) ? 0 : failures + 1;
        // A change does not cut a backoff short, or a fight with another injector would spin.
        if (failures > 0) await pause(clock, backoffMs(clock, retryBackoff, failures), signal);
        else await pause(clock, checkEveryMs, changed.signal);
      }
    } finally {
      changed.release();
      await cache.close();
    }
  };
}

/** Waits out an outage. If the server refuses to tell, the given names stand. */
async function locate(
  options: SelfIssuedCertificates,
  { client, clock, log }: Pick<Setting, "client" | "clock" | "log">,
  signal: AbortSignal,
): Promise<Location | undefined> {
  for (let failures = 1; ; failures++) {
    try {
      return await options.locate?.(client);
    } catch (error) {
      signal.throwIfAborted();
      log.warn({ err: toError(error) }, "Cannot find out whether the webhooks' objects were renamed");
      if (!isTransient(error)) return undefined;
      await pause(clock, backoffMs(clock, retryBackoff, failures), signal);
    }
  }
}

interface Setting {
  readonly client: Client;
  readonly clock: Clock;
  readonly log: Logger;
  readonly secret: Ref;
  readonly hosts: readonly string[];
  readonly renaming: Renaming | undefined;
  readonly targets: readonly Injectable[];
  readonly use: (serving: Serving) => void;
}

class Keeper {
  readonly #setting: Setting;
  #served: Keyring | undefined;
  #complaints = new Set<string>();

  constructor(setting: Setting) {
    this.#setting = setting;
  }

  /** Whether all is in order. It throws only if there is nothing to serve and waiting cannot help. */
  async attempt(signal: AbortSignal): Promise<boolean> {
    try {
      for (let round = 0; round < maxRounds; round++) {
        if (await this.#round().catch(unlessConflict)) return true;
      }
      this.#setting.log.warn(
        "Cannot inject the CA, as something else keeps writing to its objects. " +
          "Check that no other injector or installation of this operator has them.",
      );
    } catch (error) {
      if (signal.aborted) return false;
      if (!this.#served && !isTransient(error)) throw withPurpose(error);
      this.#setting.log.error({ err: toError(error) }, "Cannot keep the webhook certificate up to date");
    }
    return false;
  }

  /** Takes one step, and resolves to true if it was the last. */
  async #round(): Promise<boolean> {
    const { client, clock, log, hosts, renaming, targets } = this.#setting;
    // Targets are read before the Secret, so a bundle older than the one that they carry meets a conflict.
    const looks = await Promise.allSettled(
      targets.map(async (target): Promise<Sighting> => ({
        ...target,
        object: await client.get(target.kind, target.name),
      })),
    );
    const sightings = looks.flatMap((look) => (look.status === "fulfilled" ? look.value : []));
    this.#complain(sightings.flatMap((sighting) => complaintAbout(sighting, hosts, renaming) ?? []));
    const secret = await client.get(Secret, this.#setting.secret);
    const keyring = secret && readKeyring(secret);
    const now = clock.date();
    if (!keyring) {
      // Starting afresh would fail calls, so a lost Secret begins an ordinary rotation.
      const first = this.#served
        ? await withSuccessor(this.#served, { hosts, now })
        : { current: await issueCertificate(hosts, now) };
      await this.#store(first, secret);
      return false;
    }

    const bundle = bundleOf(keyring);
    const changesTo = (sighting: Sighting) => injections(sighting, bundle, renaming);
    const stale = sightings.filter((sighting) => changesTo(sighting).length > 0);
    const writes = await Promise.allSettled(stale.map((each) => inject(client, each, changesTo(each))));
    this.#serve(keyring);
    const failures = [...looks, ...writes].filter((result) => result.status === "rejected");
    // Another replica was quicker, so what was seen says nothing about who trusts what.
    if (failures.some(({ reason }) => reason instanceof ConflictError)) return false;
    const [failure] = failures;
    const due = await advance(keyring, { hosts, now, isTrusted: !failure && stale.length === 0 });
    if (due) {
      await this.#store(due, secret);
      if (due.current !== keyring.current) log.info("Rotated the webhook certificate");
      return false;
    }
    if (failure) throw failure.reason;
    return stale.length === 0;
  }

  /** Each complaint is logged once for as long as it holds. */
  #complain(complaints: readonly string[]): void {
    for (const complaint of complaints)
      if (!this.#complaints.has(complaint)) this.#setting.log.warn(complaint);
    this.#complaints = new Set(complaints);
  }

  #serve(keyring: Keyring): void {
    this.#setting.use({ ...keyring.current, caBundle: bundleOf(keyring) });
    this.#served = keyring;
  }

  async #store(keyring: Keyring, seen: Secret | undefined): Promise<void> {
    const { client, secret } = this.#setting;
    const { annotations, data } = storedForm(keyring);
    if (seen) {
      const metadata = { resourceVersion: seen.metadata.resourceVersion, annotations };
      await client.patch(Secret, secret, { merge: { metadata, data } });
    } else {
      // With this version an apply only creates. Unlike a POST, it can be permitted for one name alone.
      const metadata = { ...secret, resourceVersion: "1", annotations: present(annotations) };
      await client.apply(Secret, { metadata, data: present(data) });
    }
  }
}

function present(map: Record<string, string | null>): StringMap {
  return Object.fromEntries(
    Object.entries(map).filter((entry): entry is [string, string] => entry[1] !== null),
  );
}

function unlessConflict(error: unknown): false {
  if (error instanceof ConflictError) return false;
  throw error;
}

function isTransient(error: unknown): boolean {
  return (
    error instanceof ConnectionError ||
    (error instanceof ApiError && (error.code >= 500 || error.code === 429))
  );
}

/** The Secret is one that the user never named. */
function withPurpose(error: unknown): unknown {
  if (!(error instanceof ForbiddenError)) return error;
  const purpose =
    "Webhooks need this to keep their self-issued certificate, unless they are given certificate files.";
  return new ForbiddenError(`${error.message} ${purpose}`, error.status);
}
