// `ctx.ensure` makes a child once, for what must never be made again: a password, a key pair, a Job.
import { ConflictError, UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, ObjectMeta, Ref } from "../../core/object.js";
import { type CallOptions, checkBoolean } from "../../core/options.js";
import type { Session } from "../reconcile/session.js";
import type { Target } from "../view/view.js";
import { clearDeadOwner } from "./dead-owners.js";
import { controllerLabel, ensuredAnnotation } from "./marks.js";
import { fitRetention, retie } from "./retention.js";
import {
  assertMayCreate,
  assertMayCreateLast,
  isAdoptable,
  refuseServerSetMetadata,
  tieToOwner,
} from "./ties.js";

export interface EnsureOptions extends CallOptions {
  readonly retain?: boolean | undefined;
  readonly adopt?: boolean | undefined;
}

const mostAttempts = 3;

/** Gives the child, and creates it from what `make` returns only if the server has none. */
export async function ensure(
  session: Session,
  kind: Kind,
  name: string | Ref,
  make: () => Promise<unknown>,
  options: EnsureOptions,
): Promise<KubeObject> {
  const { view } = session;
  for (const flag of ["retain", "adopt"] as const) checkBoolean("ctx.ensure", flag, options[flag]);
  const target = await view.locate(kind, name, "write");
  if (session.isOwner(target))
    throw new UsageError(`ctx.ensure: ${target.id} is the object being reconciled. Name a child.`);
  session.kept.add(target.id);
  view.dependOn(target);

  const fetch = () => view.lookUp(target, "server", options);
  // A miss in the cache does not prove absence, and `make` may be costly or have effects.
  let existing = (await view.lookUp(target, "cache")) ?? (await fetch());
  for (let attempt = 1; ; attempt++) {
    try {
      const child = await claim(session, target, existing, options);
      return child ?? (await create(session, target, make, options));
    } catch (error) {
      if (!(error instanceof ConflictError) || attempt === mostAttempts) throw error;
      const tried = existing?.metadata.resourceVersion;
      existing = await fetch();
      if (existing?.metadata.resourceVersion === tried) throw error;
    }
  }
}

/** Resolves to what has the name, once that is this owner's child. It throws for an object that must not be taken. */
async function claim(
  session: Session,
  target: Target,
  found: KubeObject | undefined,
  options: EnsureOptions,
): Promise<KubeObject | undefined> {
  const { adopt = false } = options;
  const fitted = await fitRetention(session, target, found, options);
  const existing = await clearDeadOwner(session, target, fitted, options);
  if (!existing) return undefined;
  if (await isAdoptable(session, target, existing, { adopt, call: "ensure(Kind, name, make" }))
    return shielded(session, target, await retie(session, target, existing, options), options);
  if (existing === found) session.view.skip("create", target, { given: existing });
  return shielded(session, target, existing, options);
}

/** Only a child that has been applied too, as by an earlier version of the code, needs a mark against `prune`. */
async function shielded(session: Session, target: Target, child: KubeObject, { signal }: CallOptions) {
  const { resourceVersion, labels, annotations, deletionTimestamp } = child.metadata;
  if (!labels?.[controllerLabel] || annotations?.[ensuredAnnotation] || deletionTimestamp) return child;
  const merge = { metadata: { resourceVersion, annotations: { [ensuredAnnotation]: "true" } } };
  return (await session.save({ verb: "patch", target, patch: { merge }, signal }, child)).object;
}

async function create(
  session: Session,
  target: Target,
  make: () => Promise<unknown>,
  { retain, signal }: EnsureOptions,
): Promise<KubeObject> {
  await (session.isCleanup ? assertMayCreateLast(session) : assertMayCreate(session));
  const made = await make();
  const given: unknown = isRecord(made) && (made.metadata ?? {});
  if (!isRecord(made) || !isRecord(given)) {
    throw new UsageError(
      `ctx.ensure: make() must give the ${target.entry.kind.kind} to create. Write it like () => ({ … }).`,
    );
  }
  const { name, namespace }: ObjectMeta = given;
  refuseServerSetMetadata("ctx.ensure", given);
  const { ref } = target;
  if ((name && name !== ref.name) || (namespace && ref.namespace && namespace !== ref.namespace)) {
    throw new UsageError(
      `ctx.ensure: make() names another object than ${target.id}. Leave the name and the namespace out of its metadata.`,
    );
  }
  const metadata = await tieToOwner(session, target, { ...given, name: ref.name }, { retain });
  return (await session.save({ verb: "create", target, body: { ...made, metadata }, signal })).object;
}
