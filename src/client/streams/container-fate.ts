// What a Pod's status says has become of one run of a container.

interface ContainerStatus {
  readonly name: string;
  readonly containerID?: string;
  readonly restartCount?: number;
  readonly state?: { readonly waiting?: object; readonly terminated?: object };
  readonly lastState?: { readonly terminated?: { readonly containerID?: string } };
}

export interface PodState {
  readonly metadata: { readonly uid: string };
  readonly spec: { readonly containers: readonly { readonly name: string }[] };
  readonly status?: {
    readonly phase?: string;
    readonly containerStatuses?: readonly ContainerStatus[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
    readonly ephemeralContainerStatuses?: readonly ContainerStatus[];
  };
}

/** One run of a container, from a start to the next restart. */
export interface Instance {
  readonly podUid: string | undefined;
  readonly container: string | undefined;
  readonly id: string | undefined;
  readonly restartCount: number;
}

/** After `restarted` its log is the previous one, and after `gone` it cannot be read at all. */
export type Fate = "running" | "ended" | "restarted" | "gone";

export function instanceIn(pod: PodState | undefined, given: string | undefined): Instance {
  const container = given ?? pod?.spec.containers[0]?.name;
  const status = statusOf(pod, container);
  return {
    podUid: pod?.metadata.uid,
    container,
    id: status?.containerID,
    restartCount: status?.restartCount ?? 0,
  };
}

export function fateOf({ podUid, container, id, restartCount }: Instance, pod: PodState | undefined): Fate {
  if (!pod || pod.metadata.uid !== podUid) return "gone";
  const { state, lastState, restartCount: restartsNow = 0 } = statusOf(pod, container) ?? {};
  if (restartsNow > restartCount) {
    const previousId = lastState?.terminated?.containerID;
    // While a container waits to restart, the previous run is the one that has just ended.
    const isPrevious =
      id && previousId ? id === previousId : restartsNow === restartCount + 1 && !state?.waiting;
    return isPrevious ? "restarted" : "gone";
  }
  const hasEnded = Boolean(state?.terminated ?? (state?.waiting && lastState?.terminated));
  return hasEnded || pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed"
    ? "ended"
    : "running";
}

function statusOf(pod: PodState | undefined, container: string | undefined): ContainerStatus | undefined {
  const {
    containerStatuses = [],
    initContainerStatuses = [],
    ephemeralContainerStatuses = [],
  } = pod?.status ?? {};
  return [...containerStatuses, ...initContainerStatuses, ...ephemeralContainerStatuses].find(
    ({ name }) => name === container,
  );
}
