import { membersOf } from "../members.js";
import { type Leases, loopsOf, type Part, type Runtime } from "../runtime.js";
import type { Answer, Route } from "../serve.js";
import { accountOf, accountsNamed, type Moment } from "./account.js";
import { Activity } from "./activity.js";
import { assets } from "./assets.generated.js";
import { unseenClusters } from "./clusters.js";
import { listingOf } from "./listing.js";
import { overviewOf } from "./overview.js";
import { Recorder } from "./recorder.js";
import { Subjects } from "./subject.js";
import { allWatches, warningsOf } from "./watches.js";

/** Any port will do, since `kubectl port-forward` changes it. Any other name may be a rebound one. */
const loopbackHost = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;
const [defaultRows, mostRows] = [100, 1000];

export function openInspector(runtime: Runtime, leases: Leases): Part {
  const { clock } = runtime.env;
  const openedAt = clock.now();
  const activity = new Activity(runtime);
  const recorder = new Recorder(runtime, activity);
  activity.start(() => recorder.sweep());

  const route: Route = ({ pathname, searchParams }, { host = "" }) => {
    if (!loopbackHost.test(host))
      return { status: 403, body: "Open the inspector as localhost or 127.0.0.1.\n" };
    const asset = assets.get(pathname);
    if (asset) return { status: 200, ...asset };
    const now = clock.now();
    if (pathname === "/api/overview")
      return json({ ...overviewOf(runtime, leases, activity), uptimeMs: now - openedAt });
    recorder.sweep();
    const all = loopsOf(runtime).map((loop) => new Subjects(runtime, recorder, loop));
    return answerAbout(
      runtime,
      { all, history: recorder.history, now, members: membersOf(runtime) },
      pathname,
      (name) => searchParams.get(name) ?? "",
    );
  };
  return { instruments: recorder.instruments, route, close: () => activity.stop() };
}

function answerAbout(
  runtime: Runtime,
  moment: Moment,
  pathname: string,
  query: (name: string) => string,
): Answer | undefined {
  const controller = query("controller");
  const chosen = moment.all.filter(({ loop }) => !controller || loop.name === controller);
  switch (pathname) {
    case "/api/objects": {
      const limit = Math.min(mostRows, Math.max(1, Math.trunc(Number(query("limit"))) || defaultRows));
      const around = {
        controller: query("chosenController"),
        cluster: query("chosenCluster"),
        key: query("chosenKey"),
      };
      return json(
        listingOf(chosen, { search: query("search"), state: query("state"), limit, chosen: around }),
      );
    }
    case "/api/object": {
      const subjects = chosen.find(
        (each) => (each.loop.cluster ?? "") === query("cluster") && each.has(query("key")),
      );
      return json(subjects ? accountOf(moment, subjects, query("key")) : null);
    }
    case "/api/why": {
      const accounts = accountsNamed(moment, query("kind"), {
        namespace: query("namespace"),
        name: query("name"),
        cluster: query("cluster"),
      });
      const kinds = [...new Set(moment.all.map(({ loop }) => loop.kind.kind))];
      const unseen = unseenClusters(runtime, query("cluster"));
      return json({ accounts, kinds, unseen, warnings: warningsOf(allWatches(runtime), moment.now) });
    }
    default:
      return undefined;
  }
}

function json(value: unknown): Answer {
  return { status: 200, type: "application/json", body: JSON.stringify(value) };
}
