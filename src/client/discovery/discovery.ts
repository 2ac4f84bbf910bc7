import { KindNotServedError, UsageError } from "../../core/errors.js";
import { checkKind, describeKind, groupOf, type Kind } from "../../core/kind.js";
import { type CallOptions, checkOptions } from "../../core/options.js";
import type { Sender } from "../call/sender.js";
import { fetchCatalogue, fetchGroupVersion, type Catalogue } from "./documents.js";
import { Expiring } from "./expiring.js";
import { checkCall } from "../call/check-call.js";
import { waitFor } from "../call/scope.js";
import type { ServedResource } from "../shapes.js";

export interface DiscoveryOptions extends CallOptions {
  /** Asks the server even if the answer is cached. Default: false. */
  readonly fresh?: boolean | undefined;
}

/** An object `{ group, version?, resource }`, where `resource` is the plural and the core group is `""`. */
export interface GroupVersionResource {
  /** Empty for the core group. */
  readonly group: string;
  /** Default: the server's preferred version. */
  readonly version?: string | undefined;
  /** The plural. */
  readonly resource: string;
}

/** `client.discovery` tells what the server serves. Answers are kept for 30 seconds, and a miss always asks again. */
export class Discovery {
  readonly #sender: Sender;
  readonly #catalogue: Expiring<Catalogue>;
  readonly #groupVersions = new Map<string, Expiring<ServedResource[]>>();

  /** @internal */
  constructor(sender: Sender) {
    this.#sender = sender;
    this.#catalogue = new Expiring(sender.clock, () => fetchCatalogue(sender));
  }

  /**
   * Gives the plural, scope, verbs and subresources of a kind. It throws a `KindNotServedError` if the server lacks
   * the kind.
   */
  async resolve(kind: Kind, options: DiscoveryOptions = {}): Promise<ServedResource> {
    checkKind("discovery.resolve", kind);
    checkCall("discovery.resolve", options, ["fresh", "signal"]);
    const find = (resources: ServedResource[]) => resourceOf(kind, resources);
    const document = this.#groupVersion(kind.apiVersion);
    const load = () => document.get((kept) => Boolean(find(kept)), options.fresh);
    const found = find(await waitFor(this.#sender, options.signal, load));
    if (found) return found;
    throw notServed(describeKind(kind));
  }

  /** @internal What `resolve` would give, if that needs no waiting. */
  cached(kind: Kind): ServedResource | undefined {
    return resourceOf(kind, this.#groupVersions.get(kind.apiVersion)?.cached ?? []);
  }

  /** @internal Every resource that the server has, with the preferred version of each first. */
  all({ signal }: CallOptions = {}): Promise<Catalogue> {
    return waitFor(this.#sender, signal, () => this.#catalogue.get(() => true, false));
  }

  /**
   * Gives the kind behind a name as kubectl takes it, such as `deploy`, `deployments.apps`, `deployments.v1.apps` or
   * `Deployment`.
   */
  async kindFor(
    name: string | GroupVersionResource,
    options: DiscoveryOptions = {},
  ): Promise<Kind<Record<string, unknown>>> {
    checkCall("discovery.kindFor", options, ["fresh", "signal"]);
    const { label, find, concerns } = typeof name === "string" ? byName(name) : byResource(name);
    const load = () => this.#catalogue.get((kept) => Boolean(find(kept.resources)), options.fresh);
    const { resources, broken } = await waitFor(this.#sender, options.signal, load);
    const found = find(resources);
    if (found) {
      const { apiVersion, kind, plural, scope } = found;
      return Object.freeze({ apiVersion, kind, plural, scope });
    }
    const suspect = broken.find(({ apiVersion }) => concerns(apiVersion));
    if (!suspect) throw notServed(label);
    throw new Error(
      `Cannot find ${label}: it may be in ${suspect.apiVersion}, which does not answer. ` +
        `Look for an unavailable entry in "kubectl get apiservices".`,
      { cause: suspect.error },
    );
  }

  #groupVersion(apiVersion: string): Expiring<ServedResource[]> {
    let document = this.#groupVersions.get(apiVersion);
    if (!document) {
      document = new Expiring(this.#sender.clock, () => fetchGroupVersion(this.#sender, apiVersion));
      this.#groupVersions.set(apiVersion, document);
    }
    return document;
  }
}

/** Of several resources for one kind, this is the one that the kind's plural names, or else the first. */
function resourceOf(
  { kind, plural }: Kind,
  resources: readonly ServedResource[],
): ServedResource | undefined {
  const candidates = resources.filter((resource) => resource.kind === kind);
  return candidates.find((resource) => resource.plural === plural) ?? candidates[0];
}

function notServed(what: string): KindNotServedError {
  return new KindNotServedError(
    `The server does not serve ${what}. Install its CustomResourceDefinition, or check the spelling and version.`,
  );
}

interface Search {
  readonly label: string;
  readonly find: (resources: readonly ServedResource[]) => ServedResource | undefined;
  /** Whether the match could be in this group and version. */
  readonly concerns: (apiVersion: string) => boolean;
}

function versionOf(apiVersion: string): string {
  return apiVersion.slice(apiVersion.indexOf("/") + 1);
}

function byName(text: string): Search {
  const [name = "", ...rest] = text.toLowerCase().split(".");
  if (!name) throw new UsageError(`discovery.kindFor: expected a name such as "deployments.apps".`);
  const qualifier = rest.join(".");
  const concerns = (apiVersion: string) => {
    const group = groupOf({ apiVersion });
    return rest.length === 0 || qualifier === group || qualifier === `${versionOf(apiVersion)}.${group}`;
  };
  const find = (resources: readonly ServedResource[]) => {
    const candidates = resources.filter(({ apiVersion }) => concerns(apiVersion));
    return (
      candidates.find(({ plural, singular, kind }) =>
        [plural, singular, kind.toLowerCase()].includes(name),
      ) ?? candidates.find(({ shortNames }) => shortNames.includes(name))
    );
  };
  return { label: JSON.stringify(text), find, concerns };
}

function byResource(wanted: GroupVersionResource): Search {
  checkOptions("discovery.kindFor", wanted, ["group", "version", "resource"]);
  const { group, version, resource } = wanted;
  if (typeof group !== "string" || typeof resource !== "string") {
    throw new UsageError(`discovery.kindFor: give group ("" for the core group) and resource as strings.`);
  }
  const concerns = (apiVersion: string) =>
    groupOf({ apiVersion }) === group && (version === undefined || version === versionOf(apiVersion));
  return {
    label: JSON.stringify([resource, version, group].filter(Boolean).join(".")),
    find: (resources) =>
      resources.find(({ apiVersion, plural }) => plural === resource && concerns(apiVersion)),
    concerns,
  };
}
