// A control plane of its own, on which the old and the new revision of operator.js run as real processes.
import { readFileSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { startCluster, startRelay } from "../../src/testing/index.js";
import { objectsIn, start, temporaryFolder } from "../cli/support.js";
import { projectOf } from "./project.js";

export type Revision = "old" | "new";

export async function startRollout(release: string, coordination: object) {
  // With no garbage collector, every child that goes was deleted by keelson.
  const cluster = await startCluster({ controllerManager: false });
  onTestFinished(() => cluster.stop());
  const journalPath = join(await temporaryFolder({ journal: "" }), "journal");

  /** The start and end of every run so far, in order. The last line is empty, or is still being written. */
  const journal = () =>
    readFileSync(journalPath, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));

  /** Installs a revision's CRD and starts one replica of it, behind a relay that records its requests. */
  async function deploy(revision: Revision) {
    const project = await projectOf(release, revision === "old" ? "released" : "present");
    await cp(new URL("operator.js", import.meta.url), join(project.folder, "operator.js"));
    const manifests = objectsIn(await project.node(project.command, "manifests", "operator.js"));
    await cluster.install(manifests.filter(({ kind }) => kind === "CustomResourceDefinition"));

    const relay = await startRelay(cluster.config);
    onTestFinished(() => relay.stop());
    const { stop } = start(
      process.execPath,
      [project.command, "run", "operator.js", "--kubeconfig", relay.kubeconfigPath],
      {
        cwd: project.folder,
        env: { REVISION: revision, JOURNAL: journalPath, COORDINATION: JSON.stringify(coordination) },
      },
    );
    return { relay, stop };
  }

  /** Waits until each of these objects has had two more whole runs, on whichever replica. */
  async function runsOf(names: string[]) {
    const from = journal().length;
    const behind = () => {
      const ends = journal()
        .slice(from)
        .filter(({ edge }) => edge === "end");
      // The first of three ends may be that of a run which had already started.
      return names.filter((name) => ends.filter((end) => end.name === name).length < 3);
    };
    await expect.poll(behind, { message: "objects that no replica runs" }).toEqual([]);
  }

  return { client: cluster.client, deploy, journal, runsOf };
}
