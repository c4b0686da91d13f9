import { createJobClient, createResource } from "./api.js";
import { renderChart } from "./chart.js";
import { createCommands } from "./commands.js";
import {
  isRunning, listNotices, renderBadge, renderCard, renderFlinkLink, renderHealth, renderNotice, renderPairs, renderPlaceholder, renderSection, renderStandby,
} from "./components.js";
import { h } from "./dom.js";
import { formatAge, formatBytes, formatElapsed, formatMillis, formatRate, formatSnapshotName } from "./format.js";
import { renderDiagnosis } from "./lag.js";
import { createLogCard } from "./logs.js";
import { createSnapshotCard } from "./snapshots.js";
import { createStoryCard } from "./story.js";

// createJobPage takes null for the server's first project.
export function createJobPage(redraw, pollServer, project, name) {
  let [job, checkpoints, samples] = [null, [], []];
  const client = createJobClient(project, name);
  const commands = createCommands(client, () => {
    redraw();
    pollServer();
  });
  const exception = createResource(redraw, () => client.get("/exception"));
  const warnings = createResource(redraw, () => client.get("/warnings"));
  const story = createStoryCard(redraw, client, commands);
  const snapshots = createSnapshotCard(redraw, client, commands);
  const logs = createLogCard(redraw, client);

  async function load() {
    [job, checkpoints, samples] = await Promise.all(["", "/checkpoints", "/samples"].map((suffix) => client.getCached(suffix)));
    exception.refresh(job.record, job.state, job.health, job.watch.restarts);
    warnings.refresh(job.record, job.state);
    for (const card of [story, snapshots, logs]) card.refresh(job);
  }

  function render() {
    if (!job) return null;
    const lastFailure = job.setback && !job.watch.recovery.gaveUp.includes(job.setback) && { severity: "neutral", title: "Last failure", text: job.setback };
    const lastException = job.lastException && { severity: "neutral", title: "Last exception", text: job.lastException };
    const stateWarnings = (warnings.value ?? []).map((text) => ({ severity: "warning", title: "Warning", text }));
    const lagSamples = samples.filter((sample) => sample.lagSeconds !== null);
    return h("div", { class: "page", "data-key": `job/${project}/${name}` },
      h("div", { class: "heading" },
        h("div", { class: "title" }, h("h1", {}, name), renderBadge(job.state), job.health && renderHealth(job), renderStandby(job)),
        h("div", { class: "actions" }, renderFlinkLink(job, { class: "button" }, "Flink"), commands.renderToolbar(job))),
      h("div", { class: "notices" }, [...listNotices(job), ...stateWarnings, lastFailure, lastException].filter(Boolean).map(renderNotice)),
      renderTiles(job),
      job.state === "running" && renderCard("Load", null, renderDiagnosis(job)),
      story.render(job, samples),
      h("div", { class: "charts", "data-key": "charts" },
        renderChart("Lag", lagSamples, (sample) => sample.lagSeconds * 1000, formatMillis),
        renderChart("Checkpoint size", checkpoints, (checkpoint) => checkpoint.bytes, formatBytes),
        renderChart("Checkpoint duration", checkpoints, (checkpoint) => checkpoint.durationMillis, formatMillis)),
      renderCard("Last exception", null, renderSection(exception, "None in the latest runs.", renderException)),
      job.runCount > 0 && logs.render(job, story.listRuns()),
      job.run > 0 && snapshots.render(job),
      renderCard("Details", null, renderDetails(job)));
  }

  return { title: name, project, render, load };
}

function renderTiles(job) {
  const { recordsPerSecond, restarts, recoverySeconds } = job.watch;
  const renderTile = (label, value, note) =>
    h("div", { class: "tile" }, h("span", { class: "label" }, label), h("span", { class: "value" }, value || renderPlaceholder()), h("small", {}, note));
  return h("div", { class: "tiles" },
    renderTile("Uptime", isRunning(job) && formatElapsed(job.started), job.run > 0 && `run ${job.run} on ${job.cluster}`),
    renderTile("Throughput", recordsPerSecond !== null && formatRate(recordsPerSecond), "records from its sources"),
    renderTile("Would resume from", job.latestSnapshot && formatSnapshotName(job.latestSnapshot), job.latestSnapshotTime && formatAge(job.latestSnapshotTime)),
    renderTile("Restarts in this run", job.run > 0 && String(restarts),
      recoverySeconds !== null && `last recovery took ${formatMillis(recoverySeconds * 1000)}`));
}

const renderException = (exception) => h("div", { class: "exception" },
  h("pre", { class: "cause" }, exception.cause),
  h("details", {},
    h("summary", {}, `Stack trace, from run ${exception.run}, ${formatAge(exception.time)}`),
    h("pre", { tabindex: "0" }, exception.trace)));

function renderDetails(job) {
  const release = job.release;
  const program = release?.jar ?? release?.sql ?? release?.python?.script ?? release?.pipeline;
  const checkpoints = job.checkpointInterval ? `a checkpoint every ${formatMillis(job.checkpointInterval / 1e6)}` : "no checkpoints";
  return renderPairs([
    ["Release", program && `${program.name}@${program.sha256.slice(0, 8)}`],
    ["Settings", program && `parallelism ${job.parallelism}, ${checkpoints}`],
    ["Scaling", job.scaling],
    ["Autoscaler", job.watch.autoscaler && `${job.autoscale}; ${job.watch.autoscaler.detail}`],
    ["Standby", [job.standby, job.standbyDetail].filter(Boolean).join(": ")],
    ["Cluster", [job.cluster, job.applicationId, job.flinkVersion && `Flink ${job.flinkVersion}`].filter(Boolean).join(", ")],
    ["Flink job id", job.flinkJobId],
    ["Restored from", job.restoredFrom],
    ["Latest snapshot", job.latestSnapshot],
    ["Directory", job.folder],
  ]);
}
