// A process with many loopback relays in front of one API server, each of which stands for a cluster. It is a process of
// its own so that its CPU and memory do not count as the operator's. A relay passes the encrypted bytes on, or drops them.
import { once } from "node:events";
import { connect, createServer } from "node:net";

const [server, count] = [new URL(process.argv[2]), Number(process.argv[3])];
const dropping = new Set();

const ports = await Promise.all(
  Array.from({ length: count }, async (_, at) => {
    const relay = createServer((near) => {
      const far = connect(Number(server.port), server.hostname);
      for (const [from, to] of [
        [near, far],
        [far, near],
      ]) {
        from.setNoDelay().on("data", (bytes) => dropping.has(at) || to.write(bytes));
        from.on("error", () => to.destroy()).on("close", () => to.destroy());
      }
    }).listen(0, "127.0.0.1");
    await once(relay, "listening");
    return relay.address().port;
  }),
);
process.on("message", (numbers) => {
  for (const at of numbers) dropping.add(at);
  process.send("dropping");
});
process.on("disconnect", () => process.exit());
process.send(ports);
