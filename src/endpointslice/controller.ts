// The EndpointSlice controller. A test compares it with that of Kubernetes 1.34, leaving out what depends on history:
// slice names and sizes, order, trigger times, and which zone `Auto` gives each endpoint. These differences are
// deliberate:
//
// When                                                  Kubernetes                            keelson
// A slice's deletion overtakes the reply to its write   Stops updating the Service            Replaces the slice
// A slice loses its managed-by label                    Stops updating the Service            Leaves it, makes another
// A finalizer holds a deleted slice                     Waits for it                          Replaces it
// A slice is deleted after a restart                    Misses that until the next change     Replaces it
// Somebody else edits a slice                           Repairs it after 1 s                  At once, slower in a fight
// A slice is reused                                     Wipes annotations and finalizers      Keeps them
// Somebody changes a slice just before a write          Deletes or reuses it regardless       Plans again
// A Node's zone or CPU changes, or only a Pod's phase   May miss that until the next change   Follows it
// A Pod's Node is missing, so the Pod is omitted        Retries with backoff                  Waits for the Node
// An address is loopback, link-local or unspecified     The server refuses the whole slice    Omits that address
// Only the headless label is wrong                      Leaves it                             Corrects it
// An empty slice is ownerless, or stands beside others  May keep it                           Replaces or deletes it
// A Service is deleted with --cascade=orphan            May delete the released slices        Leaves them
// A slice has no ports, or Auto hints beyond any quota  Rewrites it in every sync             Writes only changes
// Auto hints cannot be given                            Publishes an Event in every sync      One for each new reason
// Writes keep failing                                   Gives up after 15 tries               Goes on, with backoff

import { ConflictError, type Controller, defineController } from "../index.js";
import { EndpointSlice, Node, Pod, Service } from "../kinds/index.js";
import { Announcer, failureReason } from "./announcer.js";
import { nodeMatters, podMatters } from "./filters.js";
import { isAuto } from "./hints.js";
import { identifyingLabels } from "./metadata.js";
import { managedByLabel } from "./names.js";
import {
  checkControllerOptions,
  type EndpointSliceControllerOptions,
  type StoredNode,
  type StoredPod,
  type StoredService,
} from "./options.js";
import { planEndpointSlices } from "./plan.js";
import { podsMatching, requiresNothing } from "./selector.js";
import { send, type SliceContext } from "./send.js";
import { type Transitions, transitionsOf, triggerTimeOf } from "./trigger-times.js";

/** All that is kept for a Service between runs. The runtime drops it with the Service. */
function newMemory(): { published: Transitions | undefined; readonly announcer: Announcer } {
  return { published: undefined, announcer: new Announcer() };
}

/**
 * A controller that publishes Services' Pods in EndpointSlices, as Kubernetes' own does. It reads Services, Pods and
 * Nodes, writes EndpointSlices and Events, and skips ExternalName Services. `serves`, `selector` and `addresses` cannot
 * be async.
 *
 * A Pod's change wakes only the Services that select it, and only if it can show in a slice. With `addresses`, any
 * change to a selected Pod counts. In topology mode `Auto`, a Service gets the Event `TopologyAwareHintsEnabled` when
 * hints are given, and `TopologyAwareHintsDisabled`, with the reason, when they are removed or cannot be given.
 *
 * The annotation `endpoints.kubernetes.io/last-change-trigger-time` has the time of the oldest change of a Pod's
 * readiness in a write. In a process's first run for a Service, it has the Service's creation time. Any other write
 * removes it.
 */
export function endpointSliceController(options: EndpointSliceControllerOptions): Controller {
  checkControllerOptions(options);
  const { name = "endpointslices", managedBy, addresses, batchMs, workers } = options;
  return defineController({
    name,
    workers,
    for: Service,
    // A Service that a finalizer holds still carries traffic.
    reconcileTerminating: true,
    owns: [{ resource: EndpointSlice, labels: { [managedByLabel]: managedBy } }],
    reads: [
      // There is no telling which parts of a Pod the user's function reads.
      { resource: Pod, filter: addresses ? undefined : podMatters, delayMs: batchMs },
      { resource: Node, filter: nodeMatters },
    ],
    async reconcile(service, ctx) {
      try {
        await publish(service, ctx, options);
      } catch (error) {
        const isRoutine = error instanceof ConflictError || ctx.signal.aborted;
        if (!isRoutine) ctx.event("Warning", failureReason, String(error));
        throw error;
      }
    },
  });
}

async function publish(
  service: StoredService,
  ctx: SliceContext,
  { managedBy, maxEndpointsPerSlice, addresses, serves, selector }: EndpointSliceControllerOptions,
): Promise<void> {
  // Its slices are being released on purpose, and would look like an earlier Service's.
  if (service.metadata.deletionTimestamp && service.metadata.finalizers?.includes("orphan")) return;
  const listSlices = () => ctx.list(EndpointSlice, { labels: identifyingLabels(service, managedBy) });
  if (serves && !serves(service)) {
    await send({ create: [], update: [], delete: await listSlices() }, ctx);
    return;
  }
  const labels = selector ? selector(service) : service.spec?.selector;
  if (!labels || requiresNothing(labels) || service.spec?.type === "ExternalName") return;

  // Slices first: this read may wait for our last write, and Pods that change meanwhile can share the next.
  const slices = await listSlices();
  const pods = await podsMatching(labels, ctx);
  const nodes = isAuto(service) ? await ctx.list(Node) : await nodesOf(pods, ctx);

  const memory = ctx.remember(newMemory);
  const transitions = transitionsOf(pods);
  const triggerTime = triggerTimeOf(service, transitions, memory.published);
  const settings = { managedBy, maxEndpointsPerSlice, addresses, triggerTime };
  const plan = planEndpointSlices({ service, pods, nodes, slices, ...settings });
  await send(plan, ctx);
  memory.published = transitions;
  memory.announcer.announce(plan, ctx);
}

/** A Node that is missing is a dependency too, so its arrival brings the run back. */
async function nodesOf(pods: readonly StoredPod[], ctx: SliceContext): Promise<StoredNode[]> {
  const names = new Set(pods.flatMap(({ spec }) => spec?.nodeName || []));
  const nodes = await Promise.all([...names].map((name) => ctx.get(Node, name)));
  return nodes.filter((node) => node !== undefined);
}
