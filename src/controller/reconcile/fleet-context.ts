// The members of `ctx` that reach other clusters, and the views that they give.
import { abortable } from "../../core/async.js";
import { UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import { parseLabels } from "../../core/labels.js";
import type { Ref } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import { keyOf } from "../../core/refs.js";
import type { FleetChildren } from "../children/fleet-children.js";
import { keep } from "../children/prune.js";
import type { ContextListOptions } from "../define/context.js";
import type { Visit } from "../view/view.js";
import type { Session } from "./session.js";
import { book, checkCall, verbsFor } from "./verbs.js";

type Verb = keyof ReturnType<typeof verbsFor>;

const reads = ["get", "list", "owned", "serves"] as const satisfies Verb[];
const writes = ["apply", "ensure", "create", "update", "patch", "modify", "delete"] as const satisfies Verb[];

export function fleetMembersFor(session: Session, children: FleetChildren) {
  const { run, definition } = session;
  const fleetFor = (call: string) => {
    if (definition.runsIn !== "fleet") return children.fleet;
    throw new UsageError(
      `${call}: a controller that runs in the fleet reaches only its object's cluster, and ctx.home.`,
    );
  };
  const viewOf = (visit: Visit) => memberView(session, children, visit);
  return {
    clusterName: run.member?.name,
    clusterNamespace: run.member?.namespace,
    home: definition.runsIn === "fleet" ? homeView(session, children) : undefined,
    async clusters(options: Omit<ContextListOptions, "index"> = {}) {
      checkCall("ctx.clusters", options, ["namespace", "allNamespaces", "labels"]);
      const { allNamespaces, labels, signal } = options;
      if (allNamespaces && options.namespace)
        throw new UsageError("ctx.clusters: give namespace or allNamespaces, not both.");
      const namespace = allNamespaces ? undefined : options.namespace || run.ref.namespace;
      return (await abortable(fleetFor("ctx.clusters").list(namespace, parseLabels(labels)), signal)).map(
        viewOf,
      );
    },
    async cluster(name: string | Ref, options: CallOptions = {}) {
      checkCall("ctx.cluster", options);
      const visit = await abortable(find(fleetFor("ctx.cluster"), name, run.ref.namespace), options.signal);
      return visit && viewOf(visit);
    },
  };
}

/** A name alone is in the owner's namespace or in none. An owner that has no namespace may mean any, if only one fits. */
async function find(fleet: FleetChildren["fleet"], given: unknown, home: string | undefined) {
  const { name, namespace } = isRecord(given) ? given : { name: given, namespace: undefined };
  if (typeof name !== "string" || (namespace !== undefined && typeof namespace !== "string"))
    throw new UsageError("ctx.cluster: give a cluster's name, or a ref like { namespace, name }.");
  // A user's text with a slash must not reach another namespace.
  const exactly = async (ref: Ref) => {
    const visit = await fleet.get(keyOf(ref));
    return visit?.name === name ? visit : undefined;
  };
  if (namespace) return exactly({ namespace, name });
  if (home) return (await exactly({ namespace: home, name })) ?? exactly({ name });
  const [first, second] = await fleet.named(name);
  if (!first || !second) return first;
  throw new Error(
    `ctx.cluster: both ${first.id} and ${second.id} have that name. Give a ref with the namespace.`,
  );
}

/** Runs a verb of `ctx` in a cluster. A call that fails leaves the run not knowing what it wants there. */
function caller(children: FleetChildren, visit: () => Visit) {
  return (verb: Verb) =>
    async (kind: Kind, ...rest: unknown[]): Promise<unknown> => {
      const call = () => {
        const verbs = verbsFor(children.sessionIn(visit()));
        return (verbs[verb] as (...given: unknown[]) => Promise<unknown>)(kind, ...rest);
      };
      try {
        return await visit().call(kind, call);
      } catch (error) {
        children.spare(visit());
        throw error;
      }
    };
}

function memberView(home: Session, children: FleetChildren, visit: Visit) {
  const { name, namespace, labels } = visit;
  const there = caller(children, () => visit);
  const booked =
    (verb: Verb) =>
    (kind: Kind, ...rest: unknown[]) =>
      children.write(visit, () => there(verb)(kind, ...rest));
  return {
    name,
    namespace,
    labels,
    ...Object.fromEntries([
      ...reads.map((verb) => [verb, there(verb)]),
      ...writes.map((verb) => [verb, booked(verb)]),
    ]),
    keep(kind: Kind, child: string | Ref) {
      if (visit.isReachable) keep(children.sessionIn(visit), kind, child);
      else children.spare(visit);
    },
    prune: (options: CallOptions = {}) =>
      book(home, "prune", options, () => children.pruneIn(visit, options)),
    get isReachable() {
      if (!visit.isReachable) children.spare(visit);
      return visit.isReachable;
    },
    get client() {
      // eslint-disable-next-line no-restricted-properties -- It is only handed on to the user's code.
      return visit.client;
    },
  } as unknown;
}

function homeView(session: Session, children: FleetChildren) {
  const there = caller(children, () => children.fleet.home());
  return {
    get: there("get"),
    list: there("list"),
    serves: there("serves"),
    get client() {
      session.run.assertOpen();
      // eslint-disable-next-line no-restricted-properties -- It is only handed on to the user's code.
      return children.fleet.home().client;
    },
  };
}
