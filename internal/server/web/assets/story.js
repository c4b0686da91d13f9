// What happened to a job, the newest first: its runs, the commands that started none, and the lag and checkpoints between them.
import { createResource } from "./api.js";
import { getSeverity, renderCard, renderChanges, renderMoreButton, renderSection } from "./components.js";
import { h } from "./dom.js";
import { capitalize, formatCount, formatDuration, formatTime } from "./format.js";
import { getRunDuration, renderTimeline } from "./timeline.js";

const [pageSize, maxCount] = [20, 1000];
const cardInset = 40;

function describeStart(run, rollbackButton) {
  const isStarted = !["held", "withdrawn"].includes(run.state);
  const source = run.restoredFrom ? ["From ", run.parent > 0 && `run ${run.parent}: `, h("code", {}, run.restoredFrom)] : "From no state";
  return {
    key: `start ${run.run}`, time: run.started, severity: run.ended ? "neutral" : getSeverity(run.state), action: isStarted && rollbackButton,
    title: `Run ${run.run}: ${run.purpose}`, by: run.by, reason: run.reason || run.rescale?.reason, changes: run.changes,
    lines: [
      [h("code", {}, run.release), `, parallelism ${run.parallelism}, on ${run.cluster}`],
      run.due && `Scheduled for ${formatTime(run.due)}`, run.arguments && h("code", {}, run.arguments), isStarted && source,
    ],
  };
}

const describeEnd = (run) => ({
  key: `end ${run.run}`, time: run.ended, severity: getSeverity(run.state), lines: [run.cause],
  title: `Run ${run.run} ${{ lost: "was lost", withdrawn: "was withdrawn" }[run.state] ?? run.state} after ${formatDuration(getRunDuration(run))}`,
});

const describeChange = (entry) => ({
  key: `change ${entry.time}`, time: entry.time, severity: entry.result === "failed" ? "error" : "neutral", by: entry.by, reason: entry.reason,
  title: capitalize(entry.action) + (entry.result === "done" ? "" : `: ${entry.result}`), lines: [entry.detail || entry.summary],
});

// A change that has raised the number of runs is shown as the start of that run.
const listChangesWithoutRun = (entries) => entries.filter((entry, i) =>
  entry.action !== "track" && entry.run <= (entries.slice(i + 1).find((older) => older.run > 0)?.run ?? 0));

function summarizeSamples(samples) {
  const lags = samples.map((sample) => sample.lagSeconds).filter((seconds) => seconds !== null);
  const [first, peak, last] = [lags[0], Math.max(...lags), lags.at(-1)].map((seconds) => formatDuration(seconds * 1000));
  const [completedCount, failedCount] = ["checkpoints", "failedCheckpoints"].map((key) => samples.reduce((sum, sample) => sum + sample[key], 0));
  return capitalize([
    lags.length > 0 && (first === peak && peak === last ? `lag ${last}` : `lag from ${first} to ${last}, at most ${peak}`),
    completedCount > 0 && `${formatCount(completedCount, "checkpoint")} completed`, failedCount > 0 && `${formatCount(failedCount, "checkpoint")} failed`,
  ].filter(Boolean).join("; "));
}

function renderEvents(events, samples) {
  return h("ol", { class: "story" }, events.map((event, i) => {
    const [start, end] = [event, events[i - 1]].map((bound) => (bound ? Date.parse(bound.time) : Infinity));
    const summary = summarizeSamples(samples.filter((sample) => Date.parse(sample.time) >= start && Date.parse(sample.time) < end));
    return [
      summary && h("li", { class: "interval", "data-key": `after ${event.key}` }, h("p", {}, summary)),
      h("li", { class: event.severity, "data-key": event.key },
        h("time", { datetime: event.time }, formatTime(event.time)),
        h("div", {},
          h("h3", {}, event.title, event.by && h("small", {}, ` by ${event.by}`)),
          [event.reason && `Reason: ${event.reason}`, ...event.lines].filter(Boolean).map((line) => h("p", {}, line)),
          renderChanges(event.changes ?? [])),
        event.action),
    ];
  }));
}

export function createStoryCard(redraw, client, commands) {
  let runCount = pageSize;
  const showRuns = () => {
    redraw();
    document.querySelector(".timeline")?.scrollTo({ left: 1e9 });
  };
  const runs = createResource(showRuns, () => client.get("/history", { runs: runCount }));
  const changes = createResource(redraw, () => client.get("/audit", { limit: Math.min(maxCount, 3 * runCount) }));

  function refresh(job) {
    runs.refresh(runCount, job.record, job.state);
    changes.refresh(runCount, job.record);
  }

  function listEvents(job) {
    const current = runs.value.find((run) => run.state !== "withdrawn" && run.state !== "held");
    const renderRollback = (run) => run !== current && commands.renderButton(job, "rollback", { label: `Roll back to run ${run.run}`, parameters: { to: run.run } });
    const since = Date.parse(runs.value.at(-1).started);
    return [
      ...runs.value.flatMap((run) => [run.ended && describeEnd(run), describeStart(run, renderRollback(run))]),
      ...listChangesWithoutRun(changes.value ?? []).map(describeChange).filter((event) => Date.parse(event.time) >= since),
    ].filter(Boolean).sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  }

  function render(job, samples) {
    const showOlder = () => {
      runCount += pageSize;
      refresh(job);
    };
    const emptyText = `The job has never run. ${job.scheduled ? "It waits for its schedule." : "Start it with drey up or drey run."}`;
    return renderCard("Timeline", null, renderSection({ value: runs.value, error: runs.error ?? changes.error }, emptyText, (value) => [
      renderTimeline(value, (document.querySelector(".page")?.clientWidth ?? 0) - cardInset),
      h("div", { class: "scroll", tabindex: "0", role: "region", "aria-label": "Events" }, renderEvents(listEvents(job), samples)),
      value.length >= runCount && value.at(-1).run > 1 && runCount < maxCount && renderMoreButton("Show older runs", showOlder),
    ]));
  }

  return { refresh, render, listRuns: () => runs.value ?? [] };
}
