import type { SharedInformer } from "../../cache/shared-informer.js";
import { whenAborted } from "../../core/async.js";
import { groupKindOf, groupOf } from "../../core/kind.js";
import type { Fault } from "../relay/faults.js";
import type { FaultMatch } from "../relay/match.js";
import type { Relay } from "../relay/relay.js";
import { isExec, type RelayedRequest } from "../relay/request.js";
import { informersOf } from "../sandbox/busy.js";
import { inMember } from "../sandbox/journal.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { NotSettledError } from "../sandbox/settle.js";
import type { Case, ClusterTrace, Saboteur, Trace } from "./case.js";
import { editDuringRuns } from "./edit-during-runs.js";
import { outages } from "./outages.js";
import { untilStandstill } from "./standstill.js";

/** The limit of a lag for an operator or a scenario that never falls still, as when it polls the server. */
const longestLagMs = 60_000;

/** Lags come first as they take longest, and mostly wait. */
export function casesFor({ clusters, steps }: Trace, { hasOutside }: { hasOutside: boolean }): Case[] {
  const targets = clusters.flatMap(writeTargets);
  // Only a plain settle can be passed over: Pods that ran and timers that fired are part of the scenario.
  const spans = steps.flatMap(({ hasWrites, endsInSettle }, at) =>
    hasWrites ? [{ first: at + 1, last: endsInSettle && steps[at + 1]?.hasWrites ? at + 2 : at + 1 }] : [],
  );
  return [
    ...spans.flatMap((span) =>
      clusters.flatMap(({ member, watched }) => watched.map((each) => lag(member, each, span))),
    ),
    ...targets.flatMap((target) => [crash(target), lostReply(target), refused(target)]),
    // To the cluster alone, a crash before one write is a crash after the write before.
    ...(hasOutside ? targets.map(crashBefore) : []),
    ...spans.map(unseen),
    ...spans.map(({ first }) => down(first)),
    ...clusters.flatMap(({ member }) => (member === undefined ? [] : outages(member, steps))),
    {
      id: "edited",
      fault: "another party edits each object while it is being reconciled",
      arm: editDuringRuns,
    },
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

function relayOf({ members, relay }: Sandbox, member: string | undefined): Relay {
  return (member !== undefined && members[member]?.relay) || relay;
}

/** In a case's id, a member's name comes before what is struck there. */
function idIn(member: string | undefined, id: string): string {
  return member === undefined ? id : `${member}:${id}`;
}

interface WriteTarget {
  readonly member: string | undefined;
  readonly id: string;
  readonly text: string;
  /** Matches it once it has succeeded. A new one for each run, as it counts. */
  readonly match: () => FaultMatch;
  /** Matches it on its way to the server. */
  readonly matchEarly: (relay: Relay) => FaultMatch;
}

/** A write is known as the nth of its verb and resource, which holds when workers take turns in another order. */
function writeTargets({ member, writes }: ClusterTrace): WriteTarget[] {
  const counts = new Map<string, number>();
  return writes.filter(isOperatorsWork).map((write) => {
    const { verb, resource, subresource, name } = write;
    const [deed, what] = isExec(write)
      ? ["exec", resource]
      : [verb, [resource, subresource].filter(Boolean).join("/")];
    const nth = (counts.get(`${deed}:${what}`) ?? 0) + 1;
    counts.set(`${deed}:${what}`, nth);
    return {
      member,
      id: idIn(member, `${deed}:${what}:${nth}`),
      text: `${deed} no. ${nth} of ${what}${name ? ` (${name})` : ""}${inMember(member)}`,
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

function crash({ member, id, text, match }: WriteTarget): Case {
  return {
    id: `crash:${id}`,
    fault: `the operator crashes just after ${text}`,
    arm: (sandbox) => struckBy(relayOf(sandbox, member).afterSuccess(match(), () => sandbox.crash()())),
  };
}

function lostReply({ member, id, text, match }: WriteTarget): Case {
  return {
    id: `lost-reply:${id}`,
    fault: `${text} succeeds, but its reply is lost`,
    arm: (sandbox) => struckBy(relayOf(sandbox, member).loseReplies(match())),
  };
}

function refused({ member, id, text, matchEarly }: WriteTarget): Case {
  return {
    id: `refused:${id}`,
    fault: `${text} fails with 500, and does not happen`,
    arm(sandbox) {
      const relay = relayOf(sandbox, member);
      return struckBy(relay.fail(matchEarly(relay)));
    },
  };
}

function crashBefore({ member, id, text, matchEarly }: WriteTarget): Case {
  return {
    id: `crash-before:${id}`,
    fault: `the operator crashes just before ${text}`,
    arm(sandbox, over) {
      const crashAndHold = () => {
        sandbox.crash()();
        return whenAborted(over);
      };
      const relay = relayOf(sandbox, member);
      return struckBy(relay.beforeRequest(matchEarly(relay), crashAndHold));
    },
  };
}

function lag(
  member: string | undefined,
  { kind, plural }: ClusterTrace["watched"][number],
  span: Span,
): Case {
  const excuses = ({ selection }: SharedInformer) => groupKindOf(selection.kind) === groupKindOf(kind);
  return {
    id: `lag:${idIn(member, plural)}:${span.first}`,
    fault: `the cache of ${plural}${inMember(member)} lags through ${describeSpan(span)}, and every object is reconciled once more meanwhile`,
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
        informersOf(sandbox.manager).some((informer) => excuses(informer) && !informer.isSynced);
      const idle = () =>
        sandbox.wait({ excuses, isHeldUp, timeoutMs: longestLagMs }).catch((error: unknown) => {
          if (!(error instanceof NotSettledError)) throw error;
        });
      return {
        beforeStep(step) {
          if (step !== span.first) return;
          release = relayOf(sandbox, member).delayEvents(
            { group: groupOf(kind), resource: plural },
            longestLagMs,
          );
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
    arm({ sites }) {
      let release: Fault[] | undefined;
      return {
        beforeStep(step) {
          if (step === first) release = sites.map(({ relay }) => relay.holdEvents());
        },
        beforeWait(step) {
          if (!release) return undefined;
          if (step < last) return "skip";
          for (const { relay } of sites) relay.expireWatches();
          for (const lift of release) lift();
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
