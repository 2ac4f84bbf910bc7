import { isRecord } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import { checkNumber } from "../../core/options.js";
import { LineSplitter, parseObject, unexpectedReply } from "../encoding/body.js";
import { checkCall } from "../call/check-call.js";
import type { Caller } from "../caller.js";
import { ConnectionError } from "../call/connection-error.js";
import { refusal, statusOfEvent } from "../call/failures.js";
import type { WatchOptions } from "../options.js";
import { withQuery, type Query } from "../call/paths.js";
import { acceptMetadata, delivered, hasMetadata, listOptionNames, parserFor } from "./reads.js";
import { Call } from "../call/call.js";
import type { WatchEvent } from "../shapes.js";
import { locate, rethrow, selectorQuery } from "./target.js";

const optionNames = [
  ...listOptionNames,
  "resourceVersion",
  "sendInitialEvents",
  "timeoutMs",
  "bookmarks",
  "onOpen",
];

export async function* watch(
  caller: Caller,
  kind: Kind,
  options: WatchOptions,
): AsyncGenerator<WatchEvent<unknown>> {
  checkCall("client.watch", options, optionNames);
  checkNumber("client.watch", "timeoutMs", options.timeoutMs, { min: 1 });
  const { metadataOnly, signal, onOpen } = options;
  const query = watchQuery(options);
  const target = await locate(caller, "watch", kind, "everywhere", options);
  const { action } = target;
  const call = new Call(caller, {
    action,
    method: "GET",
    path: withQuery(target.path, query),
    headers: metadataOnly ? acceptMetadata("PartialObjectMetadata") : undefined,
    signal,
    repeat: "unseen",
    streams: true,
    watch: true,
  });
  const { reply, chunks, scope } = await call
    .stream()
    .catch((error: unknown) => rethrow(caller, target, error));

  let parse = parserFor(options);
  const parseChange = parserFor({ managedFields: options.managedFields });
  const decode = (line: Buffer): WatchEvent<unknown> => {
    const { type, object } = parse(line) ?? {};
    if (type === "ERROR" && isRecord(object)) throw refusal(action, statusOfEvent(object));
    const known = type === "MODIFIED" || type === "ADDED" || type === "DELETED" || type === "BOOKMARK";
    if (!known || !hasMetadata(object)) throw unexpectedReply(action);
    // Only the events of a list share parts with each other.
    if (type !== "ADDED") parse = parseChange;
    return { type, object: delivered(caller, kind, object, metadataOnly) };
  };

  try {
    onOpen?.({ pinged: reply.pinged });
    const splitter = new LineSplitter(action);
    for await (const chunk of chunks) {
      for (const line of splitter.lines(chunk)) {
        scope.signal.throwIfAborted();
        // Some proxies send empty lines to keep a stream open.
        if (line.length > 1) yield decode(line);
      }
    }
    const rest = splitter.rest().toString().trim();
    if (!rest) return;
    if (!parseObject(rest)) throw new ConnectionError(`Cannot ${action}: the stream ended inside an event.`);
    yield decode(Buffer.from(rest));
  } finally {
    scope.abort();
  }
}

function watchQuery(options: WatchOptions): Query {
  const { resourceVersion, sendInitialEvents, timeoutMs, bookmarks } = options;
  return {
    watch: true,
    ...selectorQuery(options),
    resourceVersion,
    timeoutSeconds: timeoutMs === undefined ? undefined : Math.ceil(timeoutMs / 1000),
    ...(bookmarks || sendInitialEvents ? { allowWatchBookmarks: true } : {}),
    ...(sendInitialEvents ? { sendInitialEvents: true, resourceVersionMatch: "NotOlderThan" } : {}),
  };
}
