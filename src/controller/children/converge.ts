// The steps around an apply that make it end as asked whatever others have written. The usual apply takes none of them.
import { InvalidError } from "../../core/errors.js";
import { jsonEqual } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import type { Reply } from "../view/view.js";
import { type Application, contentOf, editClaims, isPlainUpdate } from "./claims.js";
import { digest } from "./digest.js";
import { endSharing, legacyIn, removableOf, takeRestated } from "./earlier-writers.js";
import { describePath, type Path } from "./field-set.js";
import { checkHandOver, locate, release } from "./hand-over.js";
import type { HandedField } from "./hand-over-paths.js";
import { claimedUid, controllerFieldManager } from "./marks.js";
import { complaintsIn, findObstacles, Trials } from "./obstacles.js";
import { Overlay, type Part } from "./overlay.js";
import { droppedStringData } from "./string-data.js";

/** How many removed fields a log line names. */
const mostLogged = 20;

/** One apply of one child, with the edits of its claims that come before and after. */
export class Convergence {
  readonly #application: Application;
  readonly #handed: readonly HandedField[];
  readonly #isOwner: boolean;
  /** The child as last heard of, which is absent until it is created. */
  #child: KubeObject | undefined;
  /** The fields of others that the apply is to remove, and the child as it was with them. */
  #removal: { readonly paths: readonly Path[]; readonly from: Overlay } | undefined;

  constructor(application: Application, existing: KubeObject | undefined, handed: readonly HandedField[]) {
    this.#application = application;
    this.#child = existing;
    this.#handed = handed;
    this.#isOwner = application.session.isOwner(application.target);
  }

  get child(): KubeObject | undefined {
    return this.#child;
  }

  /**
   * Before an apply: lets go of what is handed over, and takes over what an earlier writer left. Resolves to the whole
   * child as it was before.
   */
  async prepare({ isAdoption }: { isAdoption: boolean }): Promise<KubeObject> {
    const overlay = await this.#look();
    await checkHandOver(this.#application, overlay, this.#handed, { checksSpelling: true });
    const spared = locate(overlay, this.#handed);
    const legacy = this.#isOwner
      ? undefined
      : legacyIn(overlay, { ownManager: this.#ownManager, isAdoption, spared });
    const paths = droppedStringData(overlay, spared);
    if (legacy) {
      const trials = new Trials(this.#application, overlay);
      const refusal = await this.#rehearse(overlay.live);
      const obstacles = refusal ? await this.#obstaclesBehind(refusal, trials) : [];
      if (refusal && obstacles.length === 0) throw this.#givenUp(refusal);
      paths.push(...obstacles);
      paths.push(...(await removableOf(trials, legacy, paths)));
    }
    const edited = await editClaims(this.#application, overlay.live, (claims) => {
      if (legacy) takeRestated(claims, legacy, overlay.isInBody);
      claims.condemn(paths, overlay.isInBody);
      release(claims, spared);
    });
    this.#child = edited?.object ?? this.#child;
    this.#removal = { paths, from: overlay };
    return overlay.live;
  }

  /** After an apply was refused: readies what is in its way for removal, or throws the refusal if nothing is. */
  async clearWay(refusal: unknown): Promise<void> {
    if (!(refusal instanceof InvalidError) || !this.#child || this.#isOwner || !this.#isWorthSearch(refusal))
      throw refusal;
    const overlay = await this.#look();
    const trials = new Trials(this.#application, overlay);
    const paths = await this.#obstaclesBehind(refusal, trials);

    // Where an apply removes the last thing in a map or list that stays, the server leaves null, and a custom kind
    // refuses that. One that the body leaves out can go whole. One that must stay is emptied by a patch instead.
    const emptied = refusal.message.includes('"null"') ? overlay.emptiedWithout(paths) : [];
    const unwanted = emptied.filter(({ path }) => !overlay.isInBody(path)).map(({ path }) => path);
    if (await trials.isValidWithout([...paths, ...unwanted])) paths.push(...unwanted);
    const staying = emptied.filter(({ path }) => !paths.includes(path));

    const edited =
      paths.length > 0
        ? await editClaims(this.#application, overlay.live, (claims) =>
            claims.condemn(paths, overlay.isInBody),
          )
        : await this.#empty(overlay, staying);
    if (!edited) throw this.#givenUp(refusal);
    this.#child = edited.object;
    this.#removal = {
      paths: [...(this.#removal?.paths ?? []), ...paths],
      from: this.#removal?.from ?? overlay,
    };
  }

  /** After an apply: makes sure that the next one will remove what it leaves out, and spare what is handed over. */
  async finish({ whole }: Reply): Promise<Reply | undefined> {
    const { body, fieldManager } = this.#application;
    this.#logRemoval(whole);
    let spared: Path[] = [];
    if (this.#handed.length > 0) {
      const overlay = new Overlay(whole, body, fieldManager);
      await checkHandOver(this.#application, overlay, this.#handed, { checksSpelling: !this.#child });
      spared = locate(overlay, this.#handed);
    } else if (this.#isOwner || !whole.metadata.managedFields?.some(isPlainUpdate)) {
      return undefined;
    }
    return editClaims(this.#application, whole, (claims) => {
      release(claims, spared);
      if (!this.#isOwner) endSharing(claims, this.#ownManager);
    });
  }

  get #ownManager(): string {
    return controllerFieldManager(this.#application.session.definition.name);
  }

  /** Reads the child with its claims, which caches lack. It must still be the one that the apply was allowed to write. */
  async #look(): Promise<Overlay> {
    const { session, target, body, fieldManager, signal } = this.#application;
    const live = await session.view.lookUp(target, "whole", { signal });
    const known = this.#child?.metadata;
    if (!live || live.metadata.uid !== known?.uid || claimedUid(live.metadata) !== claimedUid(known))
      throw session.view.outdated(target, `${target.id} changed while it was being applied`);
    return new Overlay(live, body, fieldManager);
  }

  /** Resolves to the server's refusal of the apply as it stands, if there is one. */
  async #rehearse({ metadata: { uid } }: KubeObject): Promise<InvalidError | undefined> {
    const { session, target, body, fieldManager, signal } = this.#application;
    const guarded = { ...body, metadata: { ...body.metadata, uid } };
    try {
      await session.view.dryRun({ verb: "apply", target, body: guarded, fieldManager, signal });
      return undefined;
    } catch (error) {
      if (error instanceof InvalidError) return error;
      throw error;
    }
  }

  /** What must go for the apply to be valid. It throws the refusal if no removal is enough. */
  async #obstaclesBehind(refusal: InvalidError, trials: Trials): Promise<Path[]> {
    const spared = locate(trials.overlay, this.#handed);
    const paths = this.#isWorthSearch(refusal) ? await findObstacles(trials, spared) : undefined;
    if (!paths) throw this.#givenUp(refusal);
    return paths;
  }

  async #empty(overlay: Overlay, parts: readonly Part[]): Promise<Reply | undefined> {
    if (parts.length === 0) return undefined;
    const { session, target, signal } = this.#application;
    const { resourceVersion } = overlay.live.metadata;
    const merge = { ...overlay.patchEmptying(parts), metadata: { resourceVersion } };
    return session.save({ verb: "patch", target, patch: { merge }, signal });
  }

  #givenUp(refusal: InvalidError): InvalidError {
    this.#application.session.state.note(this.#searchId);
    return refusal;
  }

  /** A search that found nothing is not repeated by retries, until the body or the child changes. */
  #isWorthSearch(refusal: InvalidError): boolean {
    const canBeAnswered = complaintsIn(refusal)?.every(({ names }) => names[0] !== "metadata") ?? false;
    return canBeAnswered && !this.#application.session.state.recalls(this.#searchId);
  }

  get #searchId(): string {
    const { target, body } = this.#application;
    // A busy child's status changes all the time, and is never in the way. A partial copy can hide any other change.
    const child =
      this.#child && (target.entry.isPartial ? this.#child.metadata.resourceVersion : contentOf(this.#child));
    return digest(["nothing in the way", target.id, child, body]);
  }

  /** Names what others had written and is gone. A default that the server put back is not worth a mention. */
  #logRemoval(after: KubeObject): void {
    if (!this.#removal?.paths.length) return;
    const { session, target } = this.#application;
    const { paths, from } = this.#removal;
    const gone = paths.filter((path) => !jsonEqual(from.valueAt(path, from.live), from.valueAt(path, after)));
    if (gone.length === 0) return;
    session.run.log.info(
      { fields: gone.slice(0, mostLogged).map(describePath) },
      `Removed fields of ${session.nameOf(target)} that an earlier writer had left, or that made the apply invalid`,
    );
  }
}
