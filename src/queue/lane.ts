import { Line } from "./line.js";

/** A key's namespace. All the keys of a cluster-scoped kind share the empty one. */
export function namespaceOf(key: string): string {
  return key.slice(0, Math.max(0, key.indexOf("/")));
}

/** A line of up to this many keys is short. That is more than a tenant's everyday changes, and far less than a flood. */
const shortLine = 32;

/**
 * The waiting keys of one priority. Each namespace has a line of its own, and the lines take turns. Turns are counted in
 * runs and not in time, so slow runs in two or more namespaces can hold every worker until they time out.
 */
export class Lane {
  size = 0;
  /** Since when some key has been waiting here without a break. */
  busySince = 0;
  readonly #lines = new Map<string, { readonly keys: Line; hasHadTurn: boolean }>();
  readonly #turns = new Line();
  /** The order for turns that leave out a namespace. It is kept apart, so that those do not cost it its place. */
  readonly #spareTurns = new Line();
  /** The order among the namespaces whose lines are short. */
  readonly #shortTurns = new Line();

  /** Whether keys wait in a namespace other than these. */
  hasOtherThan(namespace: string, also?: string): boolean {
    const isSecond = also !== undefined && also !== namespace && this.#lines.has(also);
    return this.#lines.size > Number(this.#lines.has(namespace)) + Number(isSecond);
  }

  /** The key whose turn it is, leaving out one namespace. `isBacklog` says that its line has had a turn already. */
  peek(except?: string): { key: string; namespace: string; isBacklog: boolean } | undefined {
    if (except !== undefined && this.#spareTurns.peek()?.key === except) sendToBack(this.#spareTurns, except);
    const namespace = this.#order(except).peek()?.key;
    if (namespace === undefined || namespace === except) return undefined;
    const line = this.#lines.get(namespace);
    const key = line?.keys.peek()?.key;
    return line && key !== undefined ? { key, namespace, isBacklog: line.hasHadTurn } : undefined;
  }

  /** The key whose turn it is among the short lines. */
  peekShort(): string | undefined {
    const namespace = this.#shortTurns.peek()?.key;
    return namespace === undefined ? undefined : this.#lines.get(namespace)?.keys.peek()?.key;
  }

  push(key: string, since: number, now: number): void {
    const namespace = namespaceOf(key);
    let line = this.#lines.get(namespace);
    if (!line) {
      this.#lines.set(namespace, (line = { keys: new Line(), hasHadTurn: false }));
      for (const turns of [this.#turns, this.#spareTurns, this.#shortTurns]) turns.push(namespace, now);
    }
    line.keys.push(key, since);
    if (line.keys.size > shortLine) this.#shortTurns.remove(namespace);
    if (this.size++ === 0) this.busySince = now;
  }

  /** Removes a key that has had its turn, and returns when it arrived. */
  take(key: string, except: string | undefined): number | undefined {
    const since = this.remove(key);
    const namespace = namespaceOf(key);
    const line = this.#lines.get(namespace);
    if (line) {
      line.hasHadTurn = true;
      sendToBack(this.#order(except), namespace);
      if (line.keys.size <= shortLine) sendToBack(this.#shortTurns, namespace);
    }
    return since;
  }

  /** Returns when the key arrived, if it was waiting here. */
  remove(key: string): number | undefined {
    const namespace = namespaceOf(key);
    const keys = this.#lines.get(namespace)?.keys;
    const since = keys?.remove(key);
    if (since !== undefined) this.size--;
    if (keys?.size === 0) {
      this.#lines.delete(namespace);
      for (const turns of [this.#turns, this.#spareTurns, this.#shortTurns]) turns.remove(namespace);
    }
    return since;
  }

  #order(except: string | undefined): Line {
    return except === undefined ? this.#turns : this.#spareTurns;
  }
}

function sendToBack(turns: Line, namespace: string): void {
  turns.push(namespace, turns.remove(namespace) ?? 0);
}
