import type { OperatorFlags } from "../flags.js";

/** What a generation is told as it is forked. KUBECONFIG names its cluster. */
export interface Assignment {
  readonly module: string;
  readonly flags: OperatorFlags;
  /** Whether the cluster is the throwaway one on this machine. */
  readonly isLocal: boolean;
}

/** Sent once its predecessor has drained. To stop a generation, the channel is closed. */
export interface Go {
  /** Absent for the first generation, unless the flag was given. */
  readonly inspectorPort: number | undefined;
}

export type Report =
  | { readonly type: "loaded" }
  | { readonly type: "installed"; readonly crds: readonly string[] }
  | { readonly type: "started"; readonly inspector: string };
