import type { Fault } from "../relay/faults.js";
import type { Case, Trace } from "./case.js";

/** The cases in which one member cannot be reached while the scenario takes a step, and the operator reacts to that. */
export function outages(member: string, steps: Trace["steps"]): Case[] {
  return steps.flatMap(({ hasWrites, endsInSettle }, at) =>
    hasWrites || !endsInSettle ? [outage(member, at + 1, false), outage(member, at + 1, true)] : [],
  );
}

function outage(member: string, during: number, restarts: boolean): Case {
  const fault = `the cluster ${member} is unreachable during step ${during} of the scenario`;
  return {
    id: `${restarts ? "outage-restart" : "outage"}:${member}:${during}`,
    fault: restarts ? `${fault}, and the operator restarts meanwhile` : fault,
    arm(sandbox) {
      let lift: Fault | undefined;
      // Keys may fail for as long as the outage lasts, so it is enough that nothing is in progress.
      const idle = () => sandbox.wait({ excuses: () => false });
      return {
        beforeStep(step) {
          if (step === during) lift = sandbox.members[member]?.relay.blackHole();
        },
        async beforeWait() {
          const end = lift;
          if (!end) return undefined;
          // From here on a failure is the operator's, and not that of a scenario which misses its work.
          lift = undefined;
          await idle();
          if (restarts) {
            sandbox.crash()();
            await idle();
          }
          end();
          return undefined;
        },
        isOperatorAbsent: () => lift !== undefined,
      };
    },
  };
}
