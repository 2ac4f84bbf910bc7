// The libraries that the package carries inside itself. Installed from the registry, they take some fifteen times the room,
// and Node would load them file by file. Each becomes one CommonJS file in dist/vendor, which package.json's `imports`
// names as #vendor/NAME. CommonJS can require Node's own modules in whatever form a user bundles it again.
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { licencesOf } from "./licences.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const require = createRequire(import.meta.url);

/** No value or type of theirs may be part of the public API, since a user's own copy would be another one. */
const libraries = [
  "@peculiar/x509",
  "chokidar",
  "commander",
  "fast-json-patch",
  "pino",
  "prom-client",
  "socks",
  "tar",
  "ws",
  "yaml",
];

/** Files that give just what keelson uses of a module, where importing the whole of it would load much more. */
const excerpts: Record<string, string> = {
  // Its index also loads the default metrics, node:cluster and OpenTelemetry's API: 2 MB and 45 ms.
  "prom-client": `exports.Counter = require("prom-client/lib/counter.js");
exports.Gauge = require("prom-client/lib/gauge.js");
exports.Histogram = require("prom-client/lib/histogram.js");
exports.Registry = require("prom-client/lib/registry.js");
`,
  // From Node 22, an ES module's import of it also loads undici, for its WebSocket: 3.5 MB and 40 ms.
  "node:http": `const http = require("node:http");
exports.Agent = http.Agent;
exports.createServer = http.createServer;
exports.METHODS = http.METHODS;
exports.request = http.request;
exports.ServerResponse = http.ServerResponse;
exports.STATUS_CODES = http.STATUS_CODES;
exports.validateHeaderName = http.validateHeaderName;
exports.validateHeaderValue = http.validateHeaderValue;
`,
};

/** What the package imports in place of each name. */
export const vendorAliases = Object.fromEntries(
  [...libraries, ...Object.keys(excerpts)].map((name) => [name, `#vendor/${fileOf(name)}`]),
);

function fileOf(name: string): string {
  return basename(name).replace(/^node:/, "");
}

export function vendor(outdir: string): void {
  for (const name of libraries) {
    const names = Object.keys(require(name) as object).filter((key) => key !== "default");
    buildSync({
      stdin: { contents: excerpts[name] ?? `module.exports = require("${name}");`, resolveDir: root },
      outfile: join(outdir, `${fileOf(name)}.cjs`),
      // Node finds the names that an ES module may import by reading the text, and understands this form.
      footer: { js: `0 && (module.exports = { ${names.join(", ")} });` },
      // ws would look for two optional native addons, which a user's bundler cannot resolve.
      define: { "process.env.WS_NO_BUFFER_UTIL": "true", "process.env.WS_NO_UTF_8_VALIDATE": "true" },
      bundle: true,
      minify: true,
      // Where a package comes in both forms, its ES modules shrink further.
      mainFields: ["module", "main"],
      // Node prints the whole line of an uncaught error.
      lineLimit: 200,
      legalComments: "eof",
      format: "cjs",
      platform: "node",
      target: "node20.19",
    });
  }
  const write = (file: string, text: string) => writeFileSync(join(outdir, file), text);
  for (const [name, text] of Object.entries(excerpts))
    if (!libraries.includes(name)) write(`${fileOf(name)}.cjs`, text);
  write("LICENSES.txt", licencesOf(libraries, root));
}
