// `keelson plan`: runs a build once over a live cluster, with every write a dry run, and reports what it would do.
import { banWrites } from "../../client/call/write-ban.js";
import { Client } from "../../client/client.js";
import { Controller } from "../../controller/define/definition.js";
import { abortable, ignore, LinkedAbort } from "../../core/async.js";
import { groupKindOf } from "../../core/kind.js";
import { silence } from "../../core/logger.js";
import { idOf } from "../../core/refs.js";
import { checkEnabled, isEnabled } from "../../manager/enabled.js";
import { Manager } from "../../manager/manager.js";
import { counted } from "../counted.js";
import { divertConsole, FoundError, say } from "../exit.js";
import type { ClusterFlags, OperatorFlags } from "../flags.js";
import { addTo, loadOperator, type Operator, type Part } from "../operator/operator.js";
import { configFor, managerOptionsFor } from "../operator/settings.js";
import { audit, withoutKubeconfigs } from "./audit.js";
import { checkVersions, readEdits, rehearseEdits } from "./edits.js";
import { type Finding, planOf, type Risk } from "./findings.js";
import { ManagerPlanner } from "./planner.js";
import { printPlan } from "./print.js";
import { showProgress } from "./progress.js";

export interface PlanFlags extends ClusterFlags, OperatorFlags {
  readonly file?: readonly string[] | undefined;
  readonly json?: boolean | undefined;
  readonly failOn?: readonly Risk[] | undefined;
}

export async function plan(module: string | undefined, flags: PlanFlags): Promise<void> {
  banWrites();
  divertConsole();
  const report = planOf(await findAll(await loadOperator(module, flags.name), flags));
  process.stdout.write(flags.json ? `${JSON.stringify(report, undefined, 2)}\n` : printPlan(report));

  const found =
    flags.failOn?.filter((risk) => report.findings.some(({ classes }) => classes.includes(risk))) ?? [];
  if (found.length > 0)
    throw new FoundError(`The plan has changes that --fail-on names: ${[...new Set(found)].join(", ")}.`);
  if (report.unchecked.length > 0)
    throw new Error("The plan is incomplete. It lists what could not be checked.");
}

/** It holds back all that is added, since tasks and servers must not run, and controllers only if they have opted in. */
class PlanningManager extends Manager {
  readonly added: Part[] = [];

  override add(...parts: readonly Part[]): this {
    this.added.push(...parts);
    return this;
  }

  admit(controller: Controller): void {
    super.add(controller);
  }
}

async function findAll(operator: Operator, flags: PlanFlags): Promise<Finding[]> {
  const manifests = await readEdits(flags.file ?? []);
  const { namespace, enabled, fleet, workers, qps, burst } = managerOptionsFor(operator, flags);
  const options = { namespace, fleet, workers, qps, burst, resyncMs: 0, drainMs: 0 };
  const config = await configFor(flags);
  await using client = new Client({ config, qps, burst, logger: silence });
  say(`Planning ${operator.name} at ${config.server}. Nothing is changed there.`);
  // A cluster that cannot be reached is told of at once, and not as a list of watches that fail.
  const { resources } = await client.discovery.all();
  const edits = await rehearseEdits(client, manifests);

  const manager = new PlanningManager({ ...options, client });
  const planner = new ManagerPlanner(manager, edits, new Set(resources.map(groupKindOf)));
  await addTo(manager, operator);
  const controllers = manager.added.filter((part) => part instanceof Controller);
  checkEnabled(
    controllers.map(({ name }) => name),
    enabled,
  );
  const wanted = controllers.filter((each) => isEnabled(each, enabled));
  checkVersions(
    edits,
    wanted.map(({ definition }) => definition),
  );
  for (const controller of wanted) {
    if (controller.definition.plannable)
      manager.admit(new Controller({ ...controller.definition, enabledByDefault: true }));
    else planner.leaveOut(controller.name);
  }

  let isAuditing = false as boolean;
  const endProgress = showProgress(() =>
    isAuditing
      ? "Checking CRDs and looking for what is abandoned"
      : `Planned ${planner.planned.toLocaleString("en-US")} of ${counted(planner.total, "object")}`,
  );
  const failed = new LinkedAbort();
  manager.stopped.catch((error: unknown) => failed.abort(error));
  try {
    await abortable(planner.run(failed.signal), failed.signal);
    const ofRuns = [...planner.findings, ...unplanned(wanted, manager, flags)];
    isAuditing = true;
    const definitions = [...controllers, ...manager.engine.controllers].map(({ definition }) => definition);
    const ofAudit = await audit(
      { operator, manager, options, definitions, written: planner.written },
      failed.signal,
    );
    const others = manager.added.filter((part) => !(part instanceof Controller));
    return [...withoutRepeats(ofRuns, ofAudit), ...ofAudit, ...notRun(others, operator)].map((finding) =>
      withoutKubeconfigs(manager, finding),
    );
  } finally {
    endProgress();
    say(`Planned ${counted(planner.planned, "object")}.`);
    await manager.stop().catch(ignore);
  }
}

/** The controllers that opted in and did not run. A gate on what only runs can find must not pass when none did. */
function unplanned(
  wanted: readonly Controller[],
  { engine }: Manager,
  { failOn = [] }: PlanFlags,
): Finding[] {
  const findings = wanted
    .filter(({ name, definition }) => definition.plannable && !engine.isRunning(name))
    .map(({ name }): Finding => ({
      type: "unforeseen",
      sentence: `The controller "${name}" is not run, as its shouldStart declined.`,
    }));
  const hasRun = engine.controllers.some(
    ({ definition }) => definition.plannable && engine.isRunning(definition.name),
  );
  if (hasRun || failOn.every((risk) => risk === "breaking")) return findings;
  return [
    ...findings,
    { type: "unchecked", sentence: "No controller was planned, so no restart or deletion could be found." },
  ];
}

/** An object that breaks its schema also fails its run, which says nothing more. */
function withoutRepeats(ofRuns: readonly Finding[], ofAudit: readonly Finding[]): Finding[] {
  const misfits = new Set(
    ofAudit.flatMap(({ type, object }) => (type === "schema" && object ? idOf(object) : [])),
  );
  return ofRuns.filter(({ type, object }) => type !== "failure" || !object || !misfits.has(idOf(object)));
}

function notRun(others: readonly Part[], { webhooks }: Operator): Finding[] {
  const sentences = others.map(({ name }) => `The task or server "${name}" is not run.`);
  if (webhooks.length > 0)
    sentences.push("The dry runs went through the installed webhooks, and not through this build's.");
  return sentences.map((sentence) => ({ type: "unforeseen", sentence }));
}
