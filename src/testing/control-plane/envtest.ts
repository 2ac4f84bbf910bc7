import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { Reply } from "../../client/transport/exchange.js";
import { parseYaml } from "../../config/yaml.js";
import { type InstallOptions, kubernetesVersion, programNames } from "./binaries.js";
import { download } from "./download.js";

export const publishedIndexUrl =
  "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";

interface Archive {
  /** SHA-512, in hex. */
  readonly hash: string;
  readonly selfLink: string;
}

/** Archives by version, then by file name. */
interface Index {
  readonly releases?: Record<string, Record<string, Partial<Archive> | undefined> | undefined>;
}

/** Downloads controller-tools' archive for this machine, and unpacks it only if its checksum is right. */
export async function installFromEnvtest(
  scratch: string,
  target: string,
  options: InstallOptions,
): Promise<void> {
  const archive = await chooseArchive(options);
  const file = join(scratch, "envtest.tar.gz");
  options.onProgress(`Downloading ${archive.selfLink}`);
  const hash = await download(archive.selfLink, options, (reply) => save(reply, file, options));
  if (hash !== archive.hash.toLowerCase()) {
    throw new Error(`${archive.selfLink} does not have the SHA-512 checksum that its index gives.`);
  }
  const { extract } = await import("tar");
  await extract({
    file,
    cwd: target,
    strict: true,
    preserveOwner: false,
    // The programs are in controller-tools/envtest/.
    strip: 2,
    filter: (path, entry) =>
      "type" in entry && entry.type === "File" && programNames.includes(basename(path)),
  });
}

async function chooseArchive(options: InstallOptions): Promise<Archive> {
  const { envtestIndexUrl } = options;
  const yaml = await download(envtestIndexUrl, options, ({ body }) => text(body));
  const index = (await parseYaml(yaml, envtestIndexUrl)).value as Index | undefined;
  const platform = `${process.platform}-${{ x64: "amd64", ppc64: "ppc64le" }[process.arch as string] ?? process.arch}`;
  const newestFirst = Object.keys(index?.releases ?? {})
    .filter((version) => /^v(\d+\.\d+)\.\d+$/.exec(version)?.[1] === kubernetesVersion)
    .sort((a, b) => b.localeCompare(a, "en", { numeric: true }));
  for (const version of newestFirst) {
    const { hash, selfLink } = index?.releases?.[version]?.[`envtest-${version}-${platform}.tar.gz`] ?? {};
    if (typeof hash === "string" && typeof selfLink === "string") return { hash, selfLink };
  }
  throw new Error(`${envtestIndexUrl} lists no archive of Kubernetes ${kubernetesVersion} for ${platform}.`);
}

/** Resolves to the file's SHA-512. */
async function save({ headers, body }: Reply, file: string, { onProgress }: InstallOptions): Promise<string> {
  const totalBytes = Number(headers["content-length"]);
  const hash = createHash("sha512");
  const megabytes = (bytes: number) => Math.round(bytes / 1e6);
  const stepBytes = 10e6;
  let received = 0;
  await pipeline(async function* () {
    for await (const chunk of body) {
      hash.update(chunk);
      received += chunk.length;
      if (received % stepBytes < chunk.length) {
        onProgress(
          `Downloaded ${megabytes(received)}${totalBytes ? ` of ${megabytes(totalBytes)}` : ""} MB.`,
        );
      }
      yield chunk;
    }
  }, createWriteStream(file));
  return hash.digest("hex");
}
