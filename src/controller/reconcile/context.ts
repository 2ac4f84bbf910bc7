import type { Kind } from "../../core/kind.js";
import type { Ref } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import type { FleetChildren } from "../children/fleet-children.js";
import { keep, prune } from "../children/prune.js";
import type { Context, RunContext } from "../define/context.js";
import { External } from "../define/external.js";
import type { Externals, Request } from "../externals/externals.js";
import { fleetMembersFor } from "./fleet-context.js";
import type { Session } from "./session.js";
import type { StatusWriter } from "./status.js";
import { book, verbsFor } from "./verbs.js";

/** What looks after an owner's children that are not in its cluster. */
export interface Elsewhere {
  readonly externals: Externals;
  readonly fleet: FleetChildren;
}

/** Builds the `ctx` that the user's `reconcile` and `cleanup` are given. */
export function contextFor(session: Session, status: StatusWriter, { externals, fleet }: Elsewhere): Context {
  const { run, state } = session;
  const methods: Record<Exclude<keyof Context, keyof RunContext>, unknown> = {
    ...verbsFor(session),
    ...fleetMembersFor(session, fleet),
    external: (external: External, options: Request = {}) =>
      book(session, "ctx.external", options, () => externals.get(external, options), [
        "key",
        "adopt",
        "vanished",
        "create",
      ]),
    keep(kind: Kind | External, name: string | Ref) {
      run.assertOpen();
      if (kind instanceof External) externals.keep("ctx.keep", kind, name);
      else keep(session, kind, name);
    },
    prune: (options: CallOptions = {}) =>
      book(session, "ctx.prune", options, () => prune(session, [fleet, externals], options)),
    remember: (create: () => unknown) =>
      state.memory.remember(create, state.runs, () =>
        session.warnOnce(
          "ctx.remember is given a new function in every run, so it remembers nothing. Define the function once, outside reconcile",
        ),
      ),
    isPlan: run.rehearsal !== undefined,
    now: () => run.env.clock.date(),
    saveStatus: (options: CallOptions = {}) =>
      book(session, "ctx.saveStatus", options, () => status.save(options)),
    setStatus: status.setFields.bind(status),
    setCondition: status.setCondition.bind(status),
  };
  return run.context(methods) as Context;
}
