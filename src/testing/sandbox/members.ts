// A sandbox's member clusters: their places, the test's hold on each, and the list of them that the operator follows.
import type { Client } from "../../client/client.js";
import type { ClusterDescription } from "../../cluster/sources/options.js";
import { abortable, deferred } from "../../core/async.js";
import type { StringMap } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import type { Relay } from "../relay/relay.js";
import { loadManifests } from "./load.js";
import { checkMemberLabels, type SandboxOptions } from "./options.js";
import { OperatorAccount } from "./rbac.js";
import type { SettleOptions } from "./settle.js";
import { type ClusterSite, openMemberSite } from "./site.js";
import {
  actingAs,
  type Feed,
  type SandboxMemberOptions,
  type MemberSite,
  type SandboxFleet,
} from "./surroundings.js";

/** One member cluster of a sandbox. */
export interface SandboxMember {
  /** An administrator's client, for the test's own calls in this member. No fault touches it. */
  readonly client: Client;
  /** The test's namespace in this member. It has the same name as the sandbox's, and its own objects. */
  readonly namespace: string;
  /** The relay through which all the operator's requests to this member go. */
  readonly relay: Relay;
  /** Applies objects in this member, as the sandbox's `load` does at home. */
  load(source: string | URL, options?: CallOptions): Promise<void>;
  /** Does what the sandbox's `runPods` does, for this member's Pods alone. */
  runPods(options?: SettleOptions): Promise<void>;
  /** Adds the member to the fleet, if it is not there. */
  join(): void;
  /** Takes the member out of the fleet. Its objects stay. */
  leave(): void;
  /** Replaces all its labels. */
  relabel(labels: StringMap): void;
}

export class Members implements SandboxFleet {
  readonly sites: (MemberSite & { readonly account: OperatorAccount | undefined })[] = [];
  /** Every listing is kept, so that a member which leaves and joins at once does both. */
  readonly #listings: (readonly ClusterDescription[])[] = [];
  #nextListing = deferred();

  /** What it has opened is in `sites`, to be closed, even if it rejects. */
  async open(home: ClusterSite, { members = {}, rbac, signal }: SandboxOptions): Promise<void> {
    const servers = [home, ...Object.values<SandboxMemberOptions>(members)].map(
      ({ cluster = home.cluster }) => cluster.config.server,
    );
    const taken = new Set([home.namespace]);
    for (const [name, options] of Object.entries(members)) {
      const { cluster = home.cluster, labels = {}, joined = true } = options;
      const isShared = servers.filter((server) => server === cluster.config.server).length > 1;
      const site = await openMemberSite(home, name, cluster, isShared ? taken : undefined, signal);
      const account = rbac ? new OperatorAccount(site.cluster.client, site.namespace, name) : undefined;
      this.sites.push({ ...site, name, options, account, labels: { ...labels }, isJoined: joined });
    }
    this.#publish();
  }

  handleOf(site: MemberSite, runPods: SandboxMember["runPods"]): SandboxMember {
    const { client, namespace, relay, journal } = site;
    const change = (to: Partial<Pick<MemberSite, "labels" | "isJoined">>) => {
      Object.assign(site, to);
      journal.noteTestChange();
      this.#publish();
    };
    return {
      client,
      namespace,
      relay,
      runPods,
      load: (source, options) => loadManifests(site, source, options),
      join: () => change({ isJoined: true }),
      leave: () => change({ isJoined: false }),
      relabel(labels) {
        checkMemberLabels("relabel", labels);
        change({ labels: { ...labels } });
      },
    };
  }

  feed(): Feed {
    const listings = this.#listings;
    const nextListing = () => this.#nextListing.promise;
    let taken = 0;
    return {
      async *source(signal) {
        for (let at = listings.length - 1; ;) {
          const listing = listings[at];
          if (!listing) {
            await abortable(nextListing(), signal);
            continue;
          }
          yield listing;
          taken = ++at;
        }
      },
      isCurrent: () => taken === listings.length,
    };
  }

  #publish(): void {
    const joined = this.sites.filter(({ isJoined }) => isJoined);
    this.#listings.push(
      joined.map(({ name, labels, relay, account }) => ({
        name,
        labels,
        config: actingAs(relay.config, account),
      })),
    );
    this.#nextListing.resolve();
    this.#nextListing = deferred();
  }
}
