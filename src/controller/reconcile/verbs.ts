// The reads and writes of `ctx`, which the view of each other cluster has too. Each call's options are checked here.
import type { Patch } from "../../client/client.js";
import { abortable } from "../../core/async.js";
import { UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { isKind, type Kind } from "../../core/kind.js";
import { parseLabels } from "../../core/labels.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { type CallOptions, checkFunction, checkOptions } from "../../core/options.js";
import { isSecret } from "../../core/secrets.js";
import { apply, type ApplyOptions } from "../children/apply.js";
import { ensure, type EnsureOptions } from "../children/ensure.js";
import type { ContextListOptions } from "../define/context.js";
import type { Body } from "../view/view.js";
import { modify } from "./modify.js";
import { create, patch, remove, update } from "./plain-writes.js";
import type { Session } from "./session.js";

/** Books a write of the user's, so that `prune` and the end of the run know of it. */
export function book<T>(
  session: Session,
  call: string,
  options: CallOptions,
  work: () => Promise<T>,
  others?: string[],
): Promise<T> {
  return session.writes.add(async () => {
    session.run.assertOpen();
    checkCall(call, options, others);
    const result = await work();
    if (result === session.owner) session.shown = session.owner;
    return result;
  });
}

export function verbsFor(session: Session) {
  const { run, view } = session;
  const write = <T>(call: string, options: CallOptions, work: () => Promise<T>, others?: string[]) =>
    book(session, call, options, work, others);

  /** The user's code knows the values that it writes to a Secret, even if the cache gives it none of them back. */
  const noted = <T>(kind: Kind, written: T): T => {
    if (isKind(kind) && isSecret(kind)) for (const secret of secretsIn(written)) run.handedOut(secret);
    return written;
  };

  // The kinds' shapes exist only for the compiler. At run time every object is a KubeObject.
  return {
    async get(kind: Kind, name: string | Ref, options: CallOptions = {}) {
      checkCall("ctx.get", options);
      if (await abortable(view.lacks(kind), options.signal)) return undefined;
      return view.get(await view.locate(kind, name, "read"), options);
    },
    list: (kind: Kind, options: ContextListOptions = {}) => list(session, kind, options),
    async owned(kind: Kind, options: CallOptions = {}) {
      checkCall("ctx.owned", options);
      if (await abortable(view.lacks(kind), options.signal)) return [];
      return (await view.owned(kind, session, options)).filter(({ metadata }) => session.isHere(metadata));
    },
    async serves(kind: Kind, options: CallOptions = {}) {
      checkCall("ctx.serves", options);
      return abortable(view.serves(kind), options.signal);
    },
    apply: (kind: Kind, object: Body, options: ApplyOptions = {}) =>
      write("ctx.apply", options, () => apply(session, kind, noted(kind, object), options), [
        "adopt",
        "handOver",
        "retain",
        "replace",
      ]),
    ensure(kind: Kind, name: string | Ref, make: () => unknown, options: EnsureOptions = {}) {
      const work = () => {
        checkFunction("ctx.ensure(Kind, name, make)", "make", make);
        return ensure(session, kind, name, async () => noted(kind, await make()), options);
      };
      return write("ctx.ensure", options, work, ["retain", "adopt"]);
    },
    create: (kind: Kind, object: Body, options: CallOptions = {}) =>
      write("ctx.create", options, () => create(session, kind, noted(kind, object), options)),
    update: (kind: Kind, object: Body, options: CallOptions = {}) =>
      write("ctx.update", options, () => update(session, kind, noted(kind, object), options)),
    patch: (kind: Kind, name: string | Ref, change: Patch, options: CallOptions = {}) =>
      write("ctx.patch", options, () => patch(session, kind, name, noted(kind, change), options), [
        "subresource",
      ]),
    modify(
      kind: Kind,
      name: string | Ref,
      change: (object: KubeObject) => unknown,
      options: CallOptions = {},
    ) {
      const work = () => {
        checkFunction("ctx.modify(Kind, name, change)", "change", change);
        return modify(session, kind, name, change, options);
      };
      return write("ctx.modify", options, work, ["subresource"]);
    },
    delete: (kind: Kind, name: string | Ref, options: CallOptions = {}) =>
      write("ctx.delete", options, () => remove(session, kind, name, options), ["propagationPolicy"]),
  };
}

/** An ignored `subresource` would send a write elsewhere, and ignored `labels` would widen a read or a prune. */
export function checkCall(call: string, options: CallOptions, others: readonly string[] = []): void {
  checkOptions(call, options, [...others, "signal"]);
  options.signal?.throwIfAborted();
}

async function list({ view }: Session, kind: Kind, options: ContextListOptions): Promise<KubeObject[]> {
  checkCall("ctx.list", options, ["namespace", "allNamespaces", "labels", "index"]);
  const { allNamespaces, index, signal } = options;
  if (index) checkOptions("ctx.list, index", index, ["name", "value"]);
  if (allNamespaces && options.namespace)
    throw new UsageError("ctx.list: give namespace or allNamespaces, not both.");
  const namespace = allNamespaces ? undefined : options.namespace || view.subject.ref.namespace;
  const labels = parseLabels(options.labels);
  if (await abortable(view.lacks(kind), signal)) return [];
  return view.list(kind, { namespace, labels, index, signal });
}

/** The data in a body or a patch for a Secret, in the shape that the masker reads. */
function secretsIn(written: unknown): KubeObject[] {
  if (!isRecord(written)) return [];
  const steps = Array.isArray(written.json) ? written.json.filter(isRecord) : [];
  const values = steps
    .filter(({ path }) => /^\/(data|stringData)\b/.test(String(path)))
    .map(({ value }) => ({ data: isRecord(value) ? value : { value } }));
  return [written, written.merge, written.strategic, ...values]
    .filter(isRecord)
    .map(({ data, stringData }) => ({
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: "", uid: "", resourceVersion: "" },
      data,
      stringData,
    }));
}
