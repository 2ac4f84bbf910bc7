/*
 * The tenant campaign runs an operator with 8 workers over namespaces that are chosen by label. Each run makes a call of
 * 20 ms to an outside service and writes a status. A quiet tenant changes one of its 50 objects 25 times a second, and
 * each change is timed until a watch shows the operator's write. That is done alone, and then beside hostile tenants,
 * under a leader that started with these in place:
 *
 * - 6 objects nested 3,500 to 9,500 deep, 10 of 0.9 MB, and 1,000 that are changed and woken in a flood;
 * - 2,000 objects that always fail, and 10 whose errors quote a password and 200 KB of JSON;
 * - a namespace whose RoleBinding is revoked, one that is stuck terminating, and others that come and go.
 *
 * The quiet tenant's p99 must stay within 3 times its figure alone. No Lease may be lost, the heap must stay flat,
 * /readyz must name the missing namespaces, and the password may reach no log, Event or status. At the end the hostile
 * tenants stop misbehaving, and all must then be served.
 *
 * A further measurement is taken while they also rewrite the deep and huge objects. It is reported and not judged,
 * because those writes slow the API server itself, and no operator can shield a tenant from that.
 *
 * The seed fixes what each tenant does, but not the timing. The figures in docs/guarantees.md come from the defaults,
 * which take about five minutes on two cores. CI runs a short form, which has too few samples to judge a p99.
 */
import { statSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Namespace, RoleBinding } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { Replica } from "../replica.js";
import { growthProblems } from "../verdict.js";
import { createAccount, revoke } from "./access.js";
import { HostileTenants, tenants } from "./hostile.js";
import { Gadget } from "./operator.js";
import { QuietTenant } from "./quiet.js";
import {
  healthProblems,
  judgeLatency,
  leaksInCluster,
  LeaseRecord,
  logProblems,
  percentile,
} from "./verdict.js";

const program = new URL("replica-process.ts", import.meta.url);
const patienceMs = 2 * 60_000;

/**
 * Three replicas lead in turn. The first serves the quiet tenant alone. The second meets the hostile tenants, and has
 * its watches cut by a relay. The third starts with all the damage already there, and serves the timed rounds. The
 * first and the third reach the server directly, so that no relay's delay is in either figure.
 */
export async function runTenantCampaign(options, { dice, say, log, logPath }) {
  const { samples, rounds, misdeeds } = options;
  await using cluster = await startCluster({
    crds: [Gadget],
    controllerManager: { controllers: ["namespace"] },
  });
  if (!cluster.hasControllerManager) throw new Error("The campaign needs kube-controller-manager.");
  const { client } = cluster;
  await createAccount(client);
  using lease = new LeaseRecord(client);
  using quiet = await QuietTenant.start(client, dice(4), options["call-ms"]);
  const hostile = new HostileTenants(client, options, dice);
  const replicas = [];

  /** Waits until `findProblems` finds none. It gives up at once if a replica has died, as one that loses its Lease does. */
  async function until(goal, findProblems, everyMs = 100) {
    for (const deadline = performance.now() + patienceMs; ; await setTimeout(everyMs)) {
      const exits = replicas.flatMap((replica) => replica.unexpectedExits);
      const problems = exits.length > 0 ? exits : await findProblems();
      if (problems.length === 0) return;
      if (exits.length > 0 || performance.now() > deadline)
        throw new Error(`Waited in vain until ${goal}:\n${problems.slice(0, 20).join("\n")}`);
    }
  }
  async function serveQuiet(count, when) {
    const made = await quiet.change(count);
    await until(`the quiet tenant is served ${when}`, () => quiet.unanswered());
    return made;
  }
  /** Stops the leader as a rollout would, and waits until its successor serves the quiet tenant. */
  async function handOverTo(successor) {
    await replicas.at(-1)?.kill("SIGTERM");
    replicas.push(successor);
    await serveQuiet(1, `by the ${successor.name} replica`);
  }

  await using first = await Replica.start("first", cluster, log, { program });
  await handOverTo(first);
  // Code that is not yet compiled would raise the figure alone, and so flatter the ratio.
  await serveQuiet(Math.ceil(samples / 8), "while warming up");
  await first.ask("effort");
  const alone = await serveQuiet(samples, "alone");
  say(`The quiet tenant alone: ${summary(alone)}. ${JSON.stringify(await first.ask("effort"))}`);

  await using second = await Replica.start("second", cluster, log, { program, relay: {} });
  await handOverTo(second);
  await hostile.moveIn();
  await until("the hostile tenants are served", () => hostile.unservedOnArrival(), 2000);
  await hostile.turn();

  // The server checks permissions only when a watch opens, so an open one outlives its RoleBinding until it is cut.
  const missing = ["revoked", "deleted"].filter((name) => misdeeds.has(name)).map((name) => tenants[name]);
  if (misdeeds.has("revoked")) await revoke(client, tenants.revoked);
  if (misdeeds.has("deleted")) await client.delete(Namespace, tenants.deleted);
  for (const namespace of missing) {
    await until(`the operator is refused in ${namespace}`, async () => {
      if (await client.get(RoleBinding, { namespace, name: "soak" }))
        return ["its RoleBinding is still there"];
      const open = second.relay.openWatches({ namespace });
      if (open.length > 0) second.relay.cutWatches({ namespace });
      const isRefused = second.relay.requests({ namespace }).some(({ status }) => status === 403);
      return isRefused && open.length === 0 ? [] : ["it has not asked to watch again"];
    });
  }
  await serveQuiet(25, "beside the hostile tenants");
  say(`The hostile tenants have moved in, and the operator is refused in: ${missing.join(", ") || "none"}`);

  await using third = await Replica.start("third", cluster, log, { program });
  await handOverTo(third);
  say("A new leader serves the quiet tenant");

  const loaded = [];
  /** Times the quiet tenant while the others misbehave. */
  async function serveRounds(count, how) {
    const all = [];
    for (let left = rounds; left > 0; left--) {
      const round = loaded.length + 1;
      const calm = new AbortController();
      await third.ask("effort");
      const serving = serveQuiet(Math.ceil(count / rounds), `in round ${round}`).finally(() => calm.abort());
      const [made] = await Promise.all([serving, hostile.run(calm.signal, how)]);
      all.push(...made);
      // The heap is measured with the backlog still in the queue. That takes a full collection, so nothing is timed.
      const effort = await third.ask("effort");
      const { heapMb, sockets } = await third.ask("resources");
      loaded.push({ heapMb, sockets });
      say(`Round ${round}: ${summary(made)}. ${JSON.stringify({ ...effort, heapMb, sockets })}`);
    }
    return all;
  }
  const beside = await serveRounds(samples, { rewritesLarge: false });
  // Rewriting the deep and the huge objects slows the API server itself several times over, and for a while afterwards,
  // as the control shows. No operator can make up for that, so those rounds come last and their ratio is only shown.
  const besideRewrites = await serveRounds(samples / 2, { rewritesLarge: true });
  const latency = judgeLatency(alone, beside);
  console.log(latency.table.join("\n"));
  say("While the deep and the huge objects are being rewritten too, which is not judged:");
  console.log(judgeLatency(alone, besideRewrites).table.join("\n"));

  const problems = [...latency.problems, ...growthProblems(loaded[0], loaded.at(-1))];
  for await (const leak of leaksInCluster(client)) problems.push(leak);
  await until("health names what is missing", () => healthProblems(third, missing), 500);
  say("Health names what is missing, and the hostile tenants start to behave");

  await hostile.reform();
  await until("the hostile tenants are served again", () => hostile.unservedAfterReform(), 2000);
  await until("health is restored", () => healthProblems(third, []), 500);
  const idleMb = (await third.ask("resources")).heapMb;
  const peakMb = Math.max(...loaded.map(({ heapMb }) => heapMb));
  if (peakMb > 2 * idleMb)
    problems.push(`the heap was ${peakMb} MB under load, over twice its ${idleMb} MB at rest`);
  say(
    `Every tenant is served. The heap is ${idleMb} MB at rest, the log has ${Math.ceil(statSync(logPath).size / 1e6)} MB, ` +
      `and the longest time between renewals of the Lease was ${lease.longestGapMs} ms`,
  );

  problems.push(
    ...lease.problems(replicas.length),
    ...(await logProblems(logPath, { expectsQuotes: misdeeds.has("quoting") })),
    ...replicas.flatMap((replica) => replica.unexpectedExits),
  );
  if (problems.length > 0) throw new Error(problems.join("\n"));
  say(`Passed, with these hostile changes in the rounds: ${JSON.stringify(hostile.changes)}`);
}

function summary(samples) {
  const p99 = (time) => percentile(samples, (sample) => sample[time], 99).toFixed(1);
  return `p99 ${p99("total")} ms, and ${p99("control")} ms for the control`;
}
