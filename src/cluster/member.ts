import type { Cache } from "../cache/cache.js";
import { type Client, ConnectionError, type DeriveOptions } from "../client/client.js";
import type { Config } from "../config/config.js";
import type { Clock } from "../core/clock.js";
import type { Env } from "../core/env.js";
import { messageOf } from "../core/errors.js";
import type { EventSink } from "../core/instruments.js";
import type { StringMap } from "../core/object.js";
import { keyOf } from "../core/refs.js";
import type { Cluster } from "./cluster.js";
import { Link } from "./link.js";
import type { Listed } from "./sources/source.js";

/** One controller's use of a member. */
export interface MemberConnection {
  readonly cluster: Cluster;
  readonly link: Link;
  /** The link is closed with its last use. */
  readonly release: () => Promise<void>;
}

/** The test kit's hold on a link that is about to be made: the clock for its probe, and a call once it is there. */
export interface LinkTap {
  readonly clock: Clock;
  readonly opened: (link: Link) => void;
}

export interface MemberSurroundings {
  readonly env: Env;
  readonly eventsThrough: (client: Client) => EventSink;
  /** Gives the Events that wait for a link a last, short chance before it is closed. */
  readonly flushEvents: (link: Link) => Promise<void>;
}

/** One cluster of the fleet, from when it joins until it leaves. One that moves to another server is a new member. */
export class Member {
  /** `namespace/name`, or `name`. It is stored on the owners that have children there. */
  readonly id: string;
  readonly name: string;
  readonly namespace: string | undefined;
  labels: StringMap;
  /** The fleet's revision at which it joined or was last relabelled. */
  revision = 0;
  /** The last good way to reach it, which is absent if it has never had one. */
  config: Config | undefined;
  /** What is wrong with the way that its source gives now. */
  problem: Error | undefined;
  /** Its logger names the cluster. */
  readonly env: Env;
  /** Asked before each link is made. */
  tap: (() => LinkTap) | undefined;
  readonly #around: MemberSurroundings;
  #link: Link | undefined;
  #users = 0;
  #isHome = false;
  #hasLeft = false;

  constructor({ name, namespace, labels, config }: Listed, around: MemberSurroundings) {
    const { env } = around;
    this.id = keyOf({ namespace, name });
    this.name = name;
    this.namespace = namespace;
    this.labels = labels;
    if (config instanceof Error) this.problem = config;
    else this.config = config;
    this.env = { ...env, logger: env.logger.child({ cluster: this.id }) };
    this.#around = around;
  }

  /** The home cluster in the form of a member, for the controllers that run in the others and read from it. */
  static home(to: { client: Client; cache: Cache }, around: MemberSurroundings): Member {
    const config = new Error("The manager connects to it.");
    const home = new Member({ name: "home", namespace: undefined, labels: {}, config }, around);
    home.problem = undefined;
    home.#link = new Link(home.id, around.env, to);
    home.#isHome = true;
    return home;
  }

  get isHome(): boolean {
    return this.#isHome;
  }

  /** It is absent while no controller uses the cluster. */
  get link(): Link | undefined {
    return this.#link;
  }

  /** Why no connection can be made, if that is so. */
  get obstacle(): ConnectionError | undefined {
    if (this.#hasLeft) return new ConnectionError(`The cluster ${this.id} has left the fleet.`);
    if (this.config || !this.problem) return undefined;
    return new ConnectionError(`The cluster ${this.id} cannot be reached. ${messageOf(this.problem)}`);
  }

  /** It throws the obstacle, if there is one. */
  connect(identity: DeriveOptions): MemberConnection {
    const { obstacle, config } = this;
    const link = obstacle ? undefined : (this.#link ?? (config && this.#open(config)));
    if (!link) throw obstacle ?? new ConnectionError(`The cluster ${this.id} has no config.`);
    const client = link.client.derive(identity);
    this.#users++;
    const release = async () => {
      const isLast = --this.#users === 0 && !this.#isHome;
      await Promise.all([client.close(), isLast && this.#disconnect("is no longer in use")]);
    };
    return {
      cluster: { client, cache: link.cache, events: this.#around.eventsThrough(link.client) },
      link,
      release,
    };
  }

  /** Takes new credentials for the same server. The caches stay. */
  rotate(config: Config): void {
    this.config = config;
    this.#link?.client.rotate(config);
    this.#link?.doubt();
  }

  leave(): Promise<void> {
    this.#hasLeft = true;
    return this.#disconnect("has left the fleet");
  }

  #open(config: Config): Link {
    const tap = this.tap?.();
    const link = (this.#link = new Link(
      this.id,
      { ...this.env, clock: tap?.clock ?? this.env.clock },
      { config },
    ));
    tap?.opened(link);
    return link;
  }

  async #disconnect(why: string): Promise<void> {
    const link = this.#link;
    this.#link = undefined;
    if (link && !this.#hasLeft) await this.#around.flushEvents(link);
    await link?.close(new ConnectionError(`The cluster ${this.id} ${why}.`));
  }
}
