import type { LinkedAbort } from "../../core/async.js";
import { ApiError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import { checkNumber } from "../../core/options.js";
import { Call, type Request } from "../call/call.js";
import { checkCall } from "../call/check-call.js";
import { ConnectionError } from "../call/connection-error.js";
import { type Query, withQuery } from "../call/paths.js";
import type { Caller } from "../caller.js";
import { parseObject, TooLargeError, unexpectedReply } from "../encoding/body.js";
import { ItemSplitter } from "../encoding/item-splitter.js";
import type { ListOptions, PagesOptions } from "../options.js";
import type { Page } from "../shapes.js";
import { acceptMetadata, delivered, hasMetadata, listOptionNames, parserFor } from "./reads.js";
import { locate, rethrow, selectorQuery, type Target } from "./target.js";

const defaultPageSize = 500;

export async function list(caller: Caller, kind: Kind, options: ListOptions): Promise<unknown[]> {
  checkCall("client.list", options, listOptionNames);
  const all: unknown[] = [];
  const onRestart = () => (all.length = 0);
  for await (const { items } of pages(caller, kind, { ...options, onRestart })) {
    for (const item of items) all.push(item);
  }
  return all;
}

export async function* pages(
  caller: Caller,
  kind: Kind,
  options: PagesOptions,
): AsyncGenerator<Page<unknown>> {
  checkCall("client.pages", options, [...listOptionNames, "limit", "onRestart"]);
  checkNumber("client.pages", "limit", options.limit, { min: 1, integer: true });
  const selectors = selectorQuery(options);
  const target = await locate(caller, "list", kind, "everywhere", options);
  const lister = new Lister(caller, target, selectors, options);
  try {
    yield* lister.paged();
  } catch (error) {
    if (!options.onRestart || !(error instanceof ApiError && error.code === 410)) throw error;
    // The server keeps a list's version for a few minutes. Going on without it would mix two moments in one list, and
    // paging afresh would take as long again. One request cannot expire, so client-go falls back on that too.
    await options.onRestart();
    yield* lister.whole();
  }
}

/** A page, with the token of the one that follows it. */
type Linked = Page<unknown> & { readonly next: string | undefined };

/** The requests of one list. */
class Lister {
  readonly #caller: Caller;
  readonly #target: Target;
  readonly #selectors: Query;
  readonly #options: PagesOptions;
  readonly #parse: ReturnType<typeof parserFor>;
  #limit: number;

  constructor(caller: Caller, target: Target, selectors: Query, options: PagesOptions) {
    this.#caller = caller;
    this.#target = target;
    this.#selectors = selectors;
    this.#options = options;
    this.#parse = parserFor(options);
    this.#limit = options.limit ?? defaultPageSize;
  }

  /** Fetches page after page, from the start or from a token. */
  async *paged(token?: string): AsyncGenerator<Page<unknown>> {
    do {
      const { next, ...page } = await this.#fetchPage(token);
      token = next;
      yield page;
    } while (token);
  }

  /** Fetches everything in one request, and passes it on as it arrives. Only the last page has the version. */
  async *whole(): AsyncGenerator<Page<unknown>> {
    const { chunks, scope } = await new Call(this.#caller, { ...this.#request({}), streams: true })
      .stream()
      .catch((error: unknown) => rethrow(this.#caller, this.#target, error));
    const splitter = new ItemSplitter(this.#target.action);
    let cancelDeadline = this.#limitSilence(scope);
    try {
      for await (const chunk of chunks) {
        cancelDeadline();
        // The parser finds managedFields only in a page or a watch event, so each item is given as an event.
        const items = splitter
          .items(chunk)
          .map((text) => this.#parse(Buffer.from(`{"object":${text}}`))?.object);
        yield { items: this.#checked(items), resourceVersion: "" };
        cancelDeadline = this.#limitSilence(scope);
      }
    } finally {
      cancelDeadline();
      scope.abort();
    }
    const { next, ...last } = this.#toPage(parseObject(splitter.rest()));
    yield last;
    // A server may page even when it is not asked to.
    if (next) yield* this.paged(next);
  }

  async #fetchPage(token: string | undefined): Promise<Linked> {
    const request = this.#request({ limit: this.#limit, continue: token });
    try {
      const { bytes } = await new Call(this.#caller, request).whole();
      return this.#toPage(this.#parse(bytes));
    } catch (error) {
      if (!(error instanceof TooLargeError) || this.#limit === 1)
        return rethrow(this.#caller, this.#target, error);
      this.#limit = Math.ceil(this.#limit / 8);
      return this.#fetchPage(token);
    }
  }

  #request(paging: Query): Request {
    const { action, path, signal } = this.#target;
    return {
      action,
      method: "GET",
      path: withQuery(path, { ...this.#selectors, ...paging }),
      headers: this.#options.metadataOnly ? acceptMetadata("PartialObjectMetadataList") : undefined,
      signal,
      repeat: "lost",
    };
  }

  /** A whole list may take any time, so the client's deadline applies to each wait for more of it. */
  #limitSilence(scope: LinkedAbort): () => void {
    const { clock, timeoutMs } = this.#caller;
    return clock.after(timeoutMs, () => {
      const message = `Cannot ${this.#target.action}: the answer stopped for ${timeoutMs} ms. Try again.`;
      scope.abort(new ConnectionError(message, { code: "ETIMEDOUT" }));
    });
  }

  #toPage(page: JsonObject | undefined): Linked {
    if (!hasMetadata(page)) throw unexpectedReply(this.#target.action);
    const { resourceVersion = "", continue: next } = page.metadata as Partial<Record<string, string>>;
    // Go writes an empty list as null. Any other answer without items must not pass for an empty list.
    return { items: this.#checked(page.items === null ? [] : page.items), resourceVersion, next };
  }

  #checked(items: unknown): JsonObject[] {
    const { kind, action } = this.#target;
    if (!Array.isArray(items) || !items.every(hasMetadata)) throw unexpectedReply(action);
    return items.map((item) => delivered(this.#caller, kind, item, this.#options.metadataOnly));
  }
}
