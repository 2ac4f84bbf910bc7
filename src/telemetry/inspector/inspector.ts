import type { Instruments } from "../../core/instruments.js";
import { keyOf } from "../../core/object.js";
import { maskSecrets, touchedBy } from "../mask-secrets.js";
import { isFailure, messageOf } from "../outcome.js";
import { type Leases, loopsOf, type Part, type Runtime } from "../runtime.js";
import type { Answer, Route } from "../serve.js";
import { accountOf, accountsNamed, type Moment } from "./account.js";
import { Activity } from "./activity.js";
import { assets } from "./assets.generated.js";
import { History } from "./history.js";
import { listingOf } from "./listing.js";
import { overviewOf } from "./overview.js";
import { storyOf } from "./story.js";
import { Subjects } from "./subject.js";

/** Any port will do, since `kubectl port-forward` changes it. Any other name may be a rebound one. */
const loopbackHost = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;
const [defaultRows, mostRows] = [100, 1000];

export function openInspector(runtime: Runtime, leases: Leases): Part {
  const { clock } = runtime.client;
  const openedAt = clock.now();
  const history = new History();
  const activity = new Activity(runtime);
  activity.start();

  const route: Route = ({ pathname, searchParams }, { host = "" }) => {
    if (!loopbackHost.test(host))
      return { status: 403, body: "Open the inspector as localhost or 127.0.0.1.\n" };
    const asset = assets.get(pathname);
    if (asset) return { status: 200, ...asset };
    const now = clock.now();
    if (pathname === "/api/overview")
      return json({ ...overviewOf(runtime, leases, activity), uptimeMs: now - openedAt });
    const all = loopsOf(runtime).map((loop) => new Subjects(runtime, history, loop));
    return answerAbout({ all, history, now }, pathname, (name) => searchParams.get(name) ?? "");
  };
  return { instruments: recording(runtime, history, activity), route, close: () => activity.stop() };
}

function recording(runtime: Runtime, history: History, activity: Activity): Instruments {
  /** What a run must find unchanged as it ends, or its controller has stopped meanwhile. */
  const lives = new Map<string, object>();
  return {
    async aroundRun(run, work) {
      const { controller, id, object } = run;
      const life = lives.get(controller) ?? {};
      lives.set(controller, life);
      const report = await work();
      if (lives.get(controller) !== life) return report;

      const { error, result, durationMs, reads } = report;
      const text = error && describeError(error);
      const story = storyOf(run, report, text && maskSecrets(runtime, touchedBy(run, report), text));
      history.add(controller, keyOf(object), {
        id,
        endedAt: runtime.client.clock.now(),
        durationMs,
        story,
        reads,
      });
      activity.count(controller, { hasFailed: isFailure(result) });
      return report;
    },
    keyForgotten: (controller, key) => history.forget(controller, key),
    controllerStopped(controller) {
      lives.delete(controller);
      history.forgetAll(controller);
    },
  };
}

/** The name is left out where it says nothing that the result does not. */
function describeError(error: Error): string {
  const isPlain = error.name === "Error" || error.name === "TerminalError";
  return (isPlain && messageOf(error)) || `${error.name}: ${messageOf(error)}`;
}

function answerAbout(moment: Moment, pathname: string, query: (name: string) => string): Answer | undefined {
  const controller = query("controller");
  const chosen = moment.all.filter(({ loop }) => !controller || loop.name === controller);
  switch (pathname) {
    case "/api/objects": {
      const limit = Math.min(mostRows, Math.max(1, Math.trunc(Number(query("limit"))) || defaultRows));
      return json(listingOf(chosen, query("search"), limit));
    }
    case "/api/object": {
      const subjects = chosen.find((each) => each.has(query("key")));
      return json(subjects ? accountOf(moment, subjects, query("key")) : null);
    }
    case "/api/why": {
      const accounts = accountsNamed(moment, query("kind"), {
        namespace: query("namespace"),
        name: query("name"),
      });
      return json({ accounts, kinds: [...new Set(moment.all.map(({ loop }) => loop.kind.kind))] });
    }
    default:
      return undefined;
  }
}

function json(value: unknown): Answer {
  return { status: 200, type: "application/json", body: JSON.stringify(value) };
}
