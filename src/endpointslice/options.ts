import { isAsyncFunction } from "node:util/types";
import { type Labels, type ObjectOf, UsageError } from "../index.js";
import type { EndpointSlice, Node, Pod, Service } from "../kinds/index.js";

/** `ObjectOf<typeof Service>`. */
export type StoredService = ObjectOf<typeof Service>;
/** `ObjectOf<typeof Pod>`. */
export type StoredPod = ObjectOf<typeof Pod>;
/** `ObjectOf<typeof Node>`. */
export type StoredNode = ObjectOf<typeof Node>;
/** `ObjectOf<typeof EndpointSlice>`. */
export type StoredSlice = ObjectOf<typeof EndpointSlice>;

interface SharedOptions {
  /** The value of the slices' managed-by label, such as `example.com`. Slices with another are never touched. */
  readonly managedBy: string;
  /** The most endpoints in a slice, from 1 to 1,000. Lowering it does not split the slices that exist. Default: 100. */
  readonly maxEndpointsPerSlice?: number | undefined;
  /** A Pod's IP addresses, of both families. If it throws, that Pod is left out. Default: `status.podIPs`. */
  readonly addresses?: ((pod: StoredPod, service: StoredService) => readonly string[]) | undefined;
}

/** The options of `endpointSliceController`. */
export interface EndpointSliceControllerOptions extends SharedOptions {
  /**
   * The controller's name. If you run several, give each its own, and its own `managedBy`. Default: `endpointslices`.
   */
  readonly name?: string | undefined;
  /** Which Services get slices. One that stops matching loses them. Default: all. */
  readonly serves?: ((service: StoredService) => boolean) | undefined;
  /**
   * Which Pods of its namespace back a Service. With no labels, the Service is skipped and keeps its slices. Default:
   * `spec.selector`.
   */
  readonly selector?: ((service: StoredService) => Labels | undefined) | undefined;
  /** How long a Pod's change waits for others to share its write, in milliseconds. Default: 0. */
  readonly batchMs?: number | undefined;
  /** How many Services are reconciled at once. Default: the manager's. */
  readonly workers?: number | undefined;
}

/** What `planEndpointSlices` plans from. */
export interface PlanOptions extends SharedOptions {
  /** The Service whose slices are planned. */
  readonly service: StoredService;
  /** The Pods that the Service selects. */
  readonly pods: readonly StoredPod[];
  /** At least the Nodes of those Pods, and all Nodes if the Service's topology mode is `Auto`. */
  readonly nodes: readonly StoredNode[];
  /** The present slices. Those of another Service or manager are ignored. */
  readonly slices: readonly StoredSlice[];
  /**
   * The time for the trigger-time annotation of the slices that are written, in RFC 3339. Default: they lose the
   * annotation.
   */
  readonly triggerTime?: string | undefined;
}

const sharedNames = ["managedBy", "maxEndpointsPerSlice", "addresses"];
/** The API server's limit. */
const mostEndpointsPerSlice = 1000;

export function checkControllerOptions(options: EndpointSliceControllerOptions): void {
  const where = "endpointSliceController";
  checkShared(where, options, ["name", "serves", "selector", "batchMs", "workers"]);
  checkCallback(where, "serves", options.serves);
  checkCallback(where, "selector", options.selector);
  const { batchMs = 0 } = options;
  if (!Number.isFinite(batchMs) || batchMs < 0)
    throw new UsageError(`${where}: batchMs must be a finite number of at least 0.`);
}

export function checkPlanOptions(options: PlanOptions): void {
  const where = "planEndpointSlices";
  checkShared(where, options, ["service", "pods", "nodes", "slices", "triggerTime"]);
  if (!(options.service as Partial<StoredService> | undefined)?.metadata?.uid)
    throw new UsageError(`${where}: service must be a Service from the server, with its metadata.uid.`);
  for (const name of ["pods", "nodes", "slices"] as const) {
    if (!Array.isArray(options[name])) throw new UsageError(`${where}: ${name} must be an array.`);
  }
}

function checkShared(where: string, options: SharedOptions, ownNames: readonly string[]): void {
  const given: unknown = options;
  if (typeof given !== "object" || !given)
    throw new UsageError(`${where}: expected options, like { managedBy: "example.com" }.`);
  const known = [...sharedNames, ...ownNames];
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new UsageError(`${where}: unknown option "${unknown}". The options are: ${known.join(", ")}.`);

  const managedBy: unknown = options.managedBy;
  if (typeof managedBy !== "string" || !/^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/.test(managedBy)) {
    throw new UsageError(
      `${where}: managedBy is ${JSON.stringify(managedBy)}. It is a label value like "example.com": ` +
        `at most 63 letters, digits, "-", "_" or ".", with a letter or digit at each end.`,
    );
  }
  const { maxEndpointsPerSlice: most = 1 } = options;
  if (!Number.isInteger(most) || most < 1 || most > mostEndpointsPerSlice) {
    throw new UsageError(
      `${where}: maxEndpointsPerSlice must be a whole number from 1 to ${mostEndpointsPerSlice}.`,
    );
  }
  checkCallback(where, "addresses", options.addresses);
}

function checkCallback(where: string, name: string, value: unknown): void {
  if (value !== undefined && typeof value !== "function")
    throw new UsageError(`${where}: ${name} must be a function.`);
  // A promise would pass for true, for an empty selector, or for no addresses.
  if (isAsyncFunction(value)) throw new UsageError(`${where}: ${name} cannot be async.`);
}
