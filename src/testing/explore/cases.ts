import type { SharedInformer } from "../../cache/shared-informer.js";
import { whenAborted } from "../../core/async.js";
import { groupKindOf, groupOf, type Kind } from "../../core/kind.js";
import type { Fault } from "../relay/faults.js";
import type { FaultMatch } from "../relay/match.js";
import type { Relay } from "../relay/relay.js";
import type { RelayedRequest } from "../relay/request.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { NotSettledError } from "../sandbox/settle.js";
import { untilStandstill } from "./standstill.js";

/** What a clean run did, from which the cases follow. A step is what a scenario does up to one of its waits. */
export interface Trace {
  readonly writes: readonly RelayedRequest[];
  readonly watched: readonly { readonly kind: Kind; readonly plural: string }[];
  readonly steps: readonly { readonly hasWrites: boolean; readonly endsInSettle: boolean }[];
}

/** One case's hand in one run. Steps count from 1. */
export interface Saboteur {
  beforeStep?(step: number): void;
  /** Resolves to "skip" to go on to the next step without waiting. */
  beforeWait?(step: number): Promise<"skip" | undefined> | "skip" | undefined;
  /** While the operator is kept from acting, a scenario that looks for its work must fail. */
  isOperatorAbsent?(): boolean;
  hasStruck?(): boolean;
}

export interface Case {
  readonly id: string;
  readonly fault: string;
  /** The signal aborts when the run is over. */
  readonly arm: (sandbox: Sandbox, over: AbortSignal) => Saboteur;
}

/** The limit of a lag for an operator or a scenario that never falls still, as when it polls the server. */
const longestLagMs = 60_000;

/** Lags come first as they take longest, and mostly wait. */
export function casesFor({ writes, watched, steps }: Trace, { hasOutside }: { hasOutside: boolean }): Case[] {
  const targets = writeTargets(writes);
  // Only a plain settle can be passed over: Pods that ran and timers that fired are part of the scenario.
  const spans = steps.flatMap(({ hasWrites, endsInSettle }, at) =>
    hasWrites ? [{ first: at + 1, last: endsInSettle && steps[at + 1]?.hasWrites ? at + 2 : at + 1 }] : [],
  );
  return [
    ...spans.flatMap((span) => watched.map(({ kind, plural }) => lag(kind, plural, span))),
    ...targets.flatMap((target) => [crash(target), lostReply(target), refused(target)]),
    // To the cluster alone, a crash before one write is a crash after the write before.
    ...(hasOutside ? targets.map(crashBefore) : []),
    ...spans.map(unseen),
    ...spans.map(({ first }) => down(first)),
  ];
}

/** The steps that a fault lasts for. */
interface Span {
  readonly first: number;
  readonly last: number;
}

function describeSpan({ first, last }: Span): string {
  return `${first === last ? `step ${first}` : `steps ${first} and ${last}`} of the scenario`;
}

interface WriteTarget {
  readonly id: string;
  readonly text: string;
  /** Matches it once it has succeeded. A new one for each run, as it counts. */
  readonly match: () => FaultMatch;
  /** Matches it on its way to the server. */
  readonly matchEarly: (relay: Relay) => FaultMatch;
}

/** A write is known as the nth of its verb and resource, which holds when workers take turns in another order. */
function writeTargets(writes: readonly RelayedRequest[]): WriteTarget[] {
  const counts = new Map<string, number>();
  return writes.filter(isOperatorsWork).map(({ verb, resource, subresource, name }) => {
    const what = [resource, subresource].filter(Boolean).join("/");
    const nth = (counts.get(`${verb}:${what}`) ?? 0) + 1;
    counts.set(`${verb}:${what}`, nth);
    return {
      id: `${verb}:${what}:${nth}`,
      text: `${verb} no. ${nth} of ${what}${name ? ` (${name})` : ""}`,
      match() {
        let seen = 0;
        return {
          verb,
          resource,
          subresource,
          times: 1,
          when: (request) => isOperatorsWork(request) && ++seen === nth,
        };
      },
      matchEarly(relay) {
        const alike = { verb, resource, subresource };
        // The request itself is on record by now, with no status.
        const isNth = () => relay.requests({ ...alike, when: isOperatorsWork }).length >= nth;
        return { ...alike, times: 1, when: (request) => isOperatorsWork(request) && isNth() };
      },
    };
  });
}

/** A write that the server has refused does not count, and one that it has yet to answer does. */
function isOperatorsWork({ status = 0, group, resource, subresource }: RelayedRequest): boolean {
  const isQuestion = subresource === "token" || /^auth\w+\.k8s\.io$/.test(group);
  return status < 300 && !isQuestion && resource !== "events" && group !== "coordination.k8s.io";
}

function struckBy(fault: Fault): Saboteur {
  return { hasStruck: () => fault.hits > 0 };
}

function crash({ id, text, match }: WriteTarget): Case {
  return {
    id: `crash:${id}`,
    fault: `the operator crashes just after ${text}`,
    arm: (sandbox) => struckBy(sandbox.relay.afterSuccess(match(), () => sandbox.crash()())),
  };
}

function lostReply({ id, text, match }: WriteTarget): Case {
  return {
    id: `lost-reply:${id}`,
    fault: `${text} succeeds, but its reply is lost`,
    arm: ({ relay }) => struckBy(relay.loseReplies(match())),
  };
}

function refused({ id, text, matchEarly }: WriteTarget): Case {
  return {
    id: `refused:${id}`,
    fault: `${text} fails with 500, and does not happen`,
    arm: ({ relay }) => struckBy(relay.fail(matchEarly(relay))),
  };
}

function crashBefore({ id, text, matchEarly }: WriteTarget): Case {
  return {
    id: `crash-before:${id}`,
    fault: `the operator crashes just before ${text}`,
    arm(sandbox, over) {
      const crashAndHold = () => {
        sandbox.crash()();
        return whenAborted(over);
      };
      return struckBy(sandbox.relay.beforeRequest(matchEarly(sandbox.relay), crashAndHold));
    },
  };
}

function lag(kind: Kind, plural: string, span: Span): Case {
  const excuses = ({ selection }: SharedInformer) => groupKindOf(selection.kind) === groupKindOf(kind);
  return {
    id: `lag:${plural}:${span.first}`,
    fault: `the cache of ${plural} lags through ${describeSpan(span)}, and every object is reconciled once more meanwhile`,
    arm(sandbox, over) {
      let release: Fault | undefined;
      const isLagging = () => release !== undefined;
      const end = () => {
        release?.();
        release = undefined;
      };
      // An informer that opens during the lag cannot sync until that ends.
      const isHeldUp = () =>
        !isLagging() ||
        sandbox.manager.cache.sharedInformers.some((informer) => excuses(informer) && !informer.isSynced);
      const idle = () =>
        sandbox.wait({ excuses, isHeldUp, timeoutMs: longestLagMs }).catch((error: unknown) => {
          if (!(error instanceof NotSettledError)) throw error;
        });
      return {
        beforeStep(step) {
          if (step !== span.first) return;
          release = sandbox.relay.delayEvents({ group: groupOf(kind), resource: plural }, longestLagMs);
          // This frees a scenario, or a run, that waits for the lagging cache in its own way.
          void untilStandstill(sandbox, over).then(end);
        },
        async beforeWait(step) {
          if (!isLagging()) return undefined;
          await idle();
          for (const loop of sandbox.manager.loops) loop.wakeAll();
          await idle();
          if (isLagging() && step < span.last) return "skip";
          end();
          return undefined;
        },
        isOperatorAbsent: isLagging,
      };
    },
  };
}

function unseen(span: Span): Case {
  const { first, last } = span;
  return {
    id: `unseen:${first}`,
    fault: `the watches miss ${describeSpan(span)}, and a new list shows only the outcome`,
    arm({ relay }) {
      let release: Fault | undefined;
      return {
        beforeStep(step) {
          if (step === first) release = relay.holdEvents();
        },
        beforeWait(step) {
          if (!release) return undefined;
          if (step < last) return "skip";
          relay.expireWatches();
          release();
          return (release = undefined);
        },
        isOperatorAbsent: () => release !== undefined,
      };
    },
  };
}

function down(during: number): Case {
  return {
    id: `down:${during}`,
    fault: `the operator is down during step ${during} of the scenario`,
    arm(sandbox) {
      let startAgain: (() => void) | undefined;
      return {
        beforeStep(step) {
          if (step === during) startAgain = sandbox.crash();
        },
        beforeWait() {
          startAgain?.();
          return (startAgain = undefined);
        },
        isOperatorAbsent: () => startAgain !== undefined,
      };
    },
  };
}
