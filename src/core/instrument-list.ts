import type { Instruments } from "./instruments.js";

/**
 * Instruments that pass each call on to a list of subscribers, in the order in which they subscribed. A client
 * and the clients derived from it share one list. A hook that no subscriber has is `undefined`, so a caller that
 * nobody observes pays for one property read and does not even build the arguments.
 */
export interface InstrumentList extends Instruments {
  /** Adds the hooks that the subscriber has at this moment. The result removes them. */
  subscribe(subscriber: Instruments): () => void;
}

export function instrumentList(first?: Instruments): InstrumentList {
  const list = new List();
  if (first) list.subscribe(first);
  return list;
}

/** Every hook is required here, so that one added to `Instruments` does not compile until `combine` has it. */
type Hooks = { readonly [Name in keyof Required<Instruments>]: Instruments[Name] };

class List implements InstrumentList {
  readonly #subscribers = new Set<Instruments>();

  subscribe(subscriber: Instruments): () => void {
    const entry = { ...subscriber };
    this.#subscribers.add(entry);
    this.#update();
    return () => {
      this.#subscribers.delete(entry);
      this.#update();
    };
  }

  #update(): void {
    Object.assign(this, combine([...this.#subscribers]));
  }
}

/** Joins the subscribers' hooks. It runs when the list changes, so that a call never has to search the list. */
function combine(subscribers: readonly Instruments[]): Hooks {
  const joined = <Name extends keyof Instruments>(
    name: Name,
    join: (
      first: NonNullable<Instruments[Name]>,
      second: NonNullable<Instruments[Name]>,
    ) => Instruments[Name],
  ) =>
    subscribers.reduce<Instruments[Name] | undefined>((earlier, { [name]: hook }) => {
      return earlier && hook ? join(earlier, hook) : (earlier ?? hook);
    }, undefined);

  return {
    aroundRequest: joined(
      "aroundRequest",
      (outer, inner) => (request, send) => outer(request, () => inner(request, send)),
    ),
    aroundRun: joined("aroundRun", (outer, inner) => (run, work) => outer(run, () => inner(run, work))),
    webhookRequest: joined("webhookRequest", (first, second) => (path) => both(first(path), second(path))),
    throttled: joined("throttled", both),
    readWaited: joined("readWaited", both),
    queued: joined("queued", both),
    dequeued: joined("dequeued", both),
    runTimedOut: joined("runTimedOut", both),
    keyForgotten: joined("keyForgotten", both),
    controllerStarted: joined("controllerStarted", both),
    controllerStopped: joined("controllerStopped", both),
    leaseHeld: joined("leaseHeld", both),
    leaseSlowPath: joined("leaseSlowPath", both),
  };
}

function both<Args extends unknown[]>(first: (...args: Args) => void, second: (...args: Args) => void) {
  return (...args: Args): void => {
    first(...args);
    second(...args);
  };
}
