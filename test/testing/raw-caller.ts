import { once } from "node:events";
import { connect } from "node:http2";
import { request } from "node:https";
import { onTestFinished } from "vitest";
import type { Config } from "../../src/config/config.js";
import { deferred, ignore } from "../../src/core/async.js";

/** A caller with no retries and no healing, so that a test sees exactly what the relay did. */
export function rawCaller(config: Config, http2 = true) {
  const session = http2 ? connect(config.server, { ca: config.ca }).on("error", ignore) : undefined;
  onTestFinished(() => session?.destroy());

  /** The result's fields fill in as the reply arrives. */
  function open(method, path, body?, extraHeaders = {}) {
    const finished = deferred();
    const call = {
      status: undefined,
      headers: undefined,
      text: "",
      outcome: "open",
      finished: finished.promise,
      abandon: () => void outgoing.destroy(),
      get body() {
        return JSON.parse(call.text);
      },
      get events() {
        return call.text
          .split("\n")
          .slice(0, -1)
          .map((line) => JSON.parse(line));
      },
    };
    const finish = (clean) => {
      if (call.outcome === "open") call.outcome = clean ? "ended" : "cut";
      finished.resolve();
    };
    const read = (stream) => stream.setEncoding("utf8").on("data", (text) => (call.text += text));
    const headers = {
      "user-agent": "raw",
      "content-type": "application/json",
      ...(config.user?.token && { authorization: `Bearer ${config.user.token}` }),
      ...extraHeaders,
    };
    let outgoing;
    if (session) {
      outgoing = read(session.request({ ":method": method, ":path": path, ...headers }));
      outgoing.on("response", (got) => Object.assign(call, { status: got[":status"], headers: got }));
      outgoing.on("close", () => finish(outgoing.rstCode === 0 && call.status !== undefined));
      outgoing.on("error", ignore);
    } else {
      outgoing = request(config.server, { method, path, headers, ca: config.ca, agent: false }, (got) => {
        Object.assign(call, { status: got.statusCode, headers: got.headers });
        read(got)
          .on("error", ignore)
          .on("close", () => finish(got.complete));
      });
      outgoing.on("error", () => finish(false));
    }
    outgoing.end(typeof body === "object" ? JSON.stringify(body) : body);
    return call;
  }

  return {
    open,
    session,
    async send(...args: Parameters<typeof open>) {
      const call = open(...args);
      await call.finished;
      return call;
    },
    connected: () => once(session, "remoteSettings"),
  };
}
