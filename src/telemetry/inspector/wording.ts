// Shared by the server, the page and `keelson why`, so it uses nothing of Node or of a browser.
import type { ClusterView, CurrentRun, RunStory, State } from "./model.js";

export const stateNames: Record<State, string> = {
  failing: "Failing",
  looping: "Looping",
  terminal: "Terminal",
  paused: "Paused",
  unready: "Not ready",
  deleting: "Being deleted",
  ok: "Settled",
  pending: "Pending",
  elsewhere: "Not held",
};

export const resultNames: Record<RunStory["result"], string> = {
  success: "Succeeded",
  requeue_after: "Set a timer",
  conflict: "Met a conflict",
  error: "Failed",
  terminal: "Failed terminally",
  timeout: "Timed out",
  aborted: "Aborted",
};

const clusterStateNames: Partial<Record<ClusterView["state"], string>> = {
  idle: "not in use",
  left: "has left the fleet",
  unlisted: "not listed yet",
};

export function clusterStateOf({ state, sinceMs }: ClusterView): string {
  return (
    (clusterStateNames[state] ?? state) + (sinceMs === undefined ? "" : ` for ${formatDuration(sinceMs)}`)
  );
}

/** Names something together with its cluster, if it has one. */
export function inCluster(name: string, cluster: string | undefined): string {
  return cluster ? `${name} @ ${cluster}` : name;
}

export function currentRunName({ isOverdue }: CurrentRun): string {
  return isOverdue ? "Timed out, but still running" : "Running";
}

export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${ms < 10 ? Number(ms.toFixed(1)) : Math.round(ms)} ms`;
  if (ms < 10_000) return `${Number((ms / 1000).toFixed(1))} s`;
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

export function formatAge(ms: number): string {
  return ms < 1000 ? "just now" : `${formatDuration(Math.floor(ms / 1000) * 1000)} ago`;
}

export function formatCount(count: number, noun?: string): string {
  const number = count.toLocaleString("en-US");
  return noun ? `${number} ${noun}${count === 1 ? "" : "s"}` : number;
}

export function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}
