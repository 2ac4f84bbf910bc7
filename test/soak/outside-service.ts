/*
 * The service in which the fault campaign's operator keeps its externals, and the witness of what it did there.
 *
 * Every create makes a thing, new things show late, deletion is slow, and some requests and replies are lost or delayed.
 * Two faults are beyond what keelson promises. A thing that one of them may have stranded is marked with that `gap`, and
 * is counted if it does turn out to be left over. Every other duplicate or leftover fails the campaign.
 *   "frozen"      A replica called create, was frozen past its Lease, and sent the request when it thawed.
 *   "rolledBack"  The thing's token was stored after the snapshot to which etcd was then restored.
 */
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout } from "node:timers/promises";
import { createTimeoutMs, lagMs, machineMs } from "./operator.js";

/** How long a kill waits for a create to aim at. A replica that holds no shard sends none. */
const aimMs = 5000;

export class OutsideService {
  /** A line for each thing that was made while its owner had one for that key. */
  duplicates = [];
  counts = {
    made: 0,
    /** Creates whose caller never learnt the outcome, by whether the thing was made. */
    unknownAndMade: 0,
    unknownAndNotMade: 0,
    killsDuringCreate: 0,
    /** Things whose id one replica never heard, and the other then found. */
    foundByOtherReplica: 0,
    leftOver: { frozen: 0, rolledBack: 0 },
    duplicatesByFreeze: 0,
  };
  #things = new Map();
  #dice;
  #server;
  #thaws = new Map();
  #rolledBackTokens = new Set();
  #isRollingBack = false;
  #ambush;

  static async start(dice) {
    const service = new OutsideService();
    service.#dice = dice;
    service.#server = createServer((request, response) => void service.#answer(request, response));
    await once(service.#server.listen(0, "127.0.0.1"), "listening");
    return service;
  }

  urlFor(replica) {
    return `http://127.0.0.1:${this.#server.address().port}/${replica}`;
  }

  /** What really exists, shown or not. */
  get things() {
    const now = machineMs();
    for (const { id, goneAt } of this.#things.values()) if (goneAt <= now) this.#things.delete(id);
    return [...this.#things.values()];
  }

  /** Resolves when the replica's next create has made its thing, and never answers that create. */
  async catchCreate(replica) {
    const caught = new Promise((spring) => (this.#ambush = { replica, spring }));
    const isAimed = await Promise.race([caught, setTimeout(aimMs, false)]);
    this.#ambush = undefined;
    if (isAimed) this.counts.killsDuringCreate++;
  }

  noteThaw(replica) {
    this.#thaws.set(replica, machineMs());
  }

  async duringRollback(rollBack) {
    this.#isRollingBack = true;
    await rollBack();
    this.#isRollingBack = false;
  }

  /** Counts and removes what the gaps have stranded. From then on, the things that are in use have no excuse. */
  clearGaps(idsInUse) {
    for (const thing of this.things) {
      if (thing.gap && !idsInUse.has(thing.id)) {
        this.counts.leftOver[thing.gap]++;
        this.#things.delete(thing.id);
      }
      thing.gap = undefined;
    }
    this.#rolledBackTokens.clear();
  }

  async #answer(request, response) {
    const { random, between } = this.#dice;
    const { pathname, searchParams } = new URL(request.url, "http://127.0.0.1");
    const [, replica, verb] = pathname.split("/");
    const { sentAt, ...fields } = Object.fromEntries(searchParams);
    const isCreate = verb === "create";
    if (isCreate && this.#isRollingBack) this.#rolledBackTokens.add(fields.token);

    // Creates fare worst, as they are what the campaign is about.
    const meets = (chance) => random() < (isCreate ? chance : chance / 10);
    if (meets(0.03)) {
      if (isCreate) this.counts.unknownAndNotMade++;
      return response.destroy();
    }
    const thing = isCreate ? this.#create(replica, Number(sentAt), fields) : this.#act(replica, verb, fields);
    if (isCreate) {
      response.on("close", () => {
        thing.isUnheard = !response.writableEnded;
        if (thing.isUnheard) this.counts.unknownAndMade++;
      });
      if (this.#ambush?.replica === replica) return this.#ambush.spring(true);
    }
    if (meets(0.06)) return response.destroy();
    if (meets(0.04)) await setTimeout(between(0, 2 * createTimeoutMs));
    // Idle connections would blur the count of a replica's sockets.
    response.writeHead(200, { connection: "close" }).end(JSON.stringify({ id: thing?.id }));
  }

  #create(replica, sentAt, fields) {
    const { between, pick } = this.#dice;
    const isFrozen = sentAt < this.#thaws.get(replica);
    const thing = {
      ...fields,
      id: `thing-${++this.counts.made}`,
      replica,
      // Counted from the call, so that a stall of this process cannot make the service later than its stated lag.
      shownAt: sentAt + pick([0, between(0, 0.9 * lagMs)]),
      goneAt: Infinity,
      gap: isFrozen ? "frozen" : this.#rolledBackTokens.has(fields.token) ? "rolledBack" : undefined,
    };
    for (const twin of this.things.filter(({ uid, key }) => uid === thing.uid && key === thing.key)) {
      if (isFrozen || twin.gap === "frozen") this.counts.duplicatesByFreeze++;
      else if (twin.gap !== "rolledBack" || twin.token === thing.token)
        this.duplicates.push(`${thing.name} has a duplicate: ${JSON.stringify([twin, thing])}`);
    }
    this.#things.set(thing.id, thing);
    return thing;
  }

  #act(replica, verb, { id, token }) {
    const now = machineMs();
    const matches =
      verb === "find" ? this.things.filter((each) => each.token === token) : [this.#things.get(id)];
    const thing = matches.find((each) => each?.shownAt <= now && now < each.goneAt);
    if (!thing) return undefined;
    if (verb === "get") return thing.goneAt === Infinity ? thing : undefined;
    if (verb === "delete") thing.goneAt = Math.min(thing.goneAt, now + this.#dice.between(0, 400));
    else if (thing.isUnheard) {
      thing.isUnheard = false;
      if (thing.replica !== replica) this.counts.foundByOtherReplica++;
    }
    return thing;
  }

  async [Symbol.asyncDispose]() {
    this.#server.close().closeAllConnections();
    await once(this.#server, "close");
  }
}
