import { createResource } from "./api.js";
import { renderCard, renderSection } from "./components.js";
import { h } from "./dom.js";

const [initialLineCount, maxLineCount] = [200, 5000];

export function createLogCard(redraw, client) {
  // The card shows the latest run while selectedRun is null.
  let selectedRun = null;
  let shownRun, selectedLog, lines;
  let lineCount = initialLineCount;
  let isFollowing = true;
  let search = "";

  // The view stays at the end unless the user has scrolled up.
  function redrawLines(isAtEnd = false) {
    const view = document.querySelector(".log");
    isAtEnd ||= !view || view.scrollHeight - view.scrollTop - view.clientHeight < 30;
    redraw();
    if (isAtEnd) document.querySelector(".log")?.scrollTo({ top: 1e9 });
  }

  function refresh(job) {
    const run = selectedRun ?? (job.run || job.runCount); // A first run that was withdrawn is not the job's.
    if (run !== shownRun) [shownRun, lines] = [run, createResource(redrawLines, () => client.get("/logs", { run, tail: getTail() }))];
    const isGrowing = run === job.run && ["starting", "running", "unknown"].includes(job.state);
    if (run > 0) lines.refresh(getTail(), isFollowing && [job.record, isGrowing && Math.floor(Date.now() / 2000)]);
  }

  const getTail = () => (search ? maxLineCount : lineCount);

  function render(job, runs) {
    const createHandler = (applyChange) => ({ target }) => {
      applyChange(target);
      refresh(job);
      redrawLines(target.name !== "more");
    };
    const logNames = [...new Set(lines.value?.map((line) => line.log))];
    const shownLog = logNames.includes(selectedLog) ? selectedLog : (logNames.find((log) => log.endsWith(".log")) ?? logNames[0]);
    const shownLines = lines.value?.filter(({ log }) => log === shownLog) ?? [];
    const matches = shownLines.filter(({ line }) => line.toLowerCase().includes(search));
    const toolbar = h("div", { class: "toolbar" },
      h("select", { name: "run", "aria-label": "Run", oninput: createHandler(({ value }) => (selectedRun = Number(value) || null)) },
        h("option", { value: "" }, "Latest run"), runs.map(({ run, state }) => h("option", { "data-key": run, value: run }, `Run ${run}, ${state}`))),
      h("select", { name: "log", "aria-label": "Log", oninput: createHandler(({ value }) => (selectedLog = value)) },
        logNames.map((log) => h("option", { "data-key": log, selected: log === shownLog }, log))),
      h("input", { type: "search", name: "search", placeholder: "Search", "aria-label": "Search the log", oninput: createHandler(({ value }) => (search = value.toLowerCase())) }),
      h("button", { "aria-pressed": String(isFollowing), onclick: createHandler(() => (isFollowing = !isFollowing)) }, "Follow"),
      h("button", {
        name: "more", "aria-disabled": String(shownLines.length < getTail() || getTail() === maxLineCount),
        onclick: createHandler(() => (lineCount = Math.min(maxLineCount, 5 * lineCount))),
      }, "Load more"));
    return renderCard("Logs", toolbar, renderSection(lines, `The logs of run ${shownRun} are empty.`, () =>
      h("pre", { class: "log", tabindex: "0", role: "region", "aria-label": shownLog, "data-key": "log" },
        matches.map(renderLine), matches.length === 0 && `None of the last ${shownLines.length} lines matches.`)));
  }

  return { refresh, render };
}

function renderLine({ line }) {
  const level = line.match(/\b(ERROR|WARN)\b/)?.[1];
  return h("span", { class: { ERROR: "error", WARN: "warning" }[level] }, line, "\n");
}
