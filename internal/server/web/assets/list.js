import { getCached } from "./api.js";
import {
  formatJobLink, isRunning, listNotices, needsAttention, renderBadge, renderFlinkLink, renderHealth, renderMoreButton, renderPlaceholder, renderStandby,
} from "./components.js";
import { h } from "./dom.js";
import { abbreviateError, formatAge, formatElapsed, formatRate } from "./format.js";
import { renderLag } from "./lag.js";

const filters = [
  { label: "All jobs", severity: "plain", matches: () => true },
  { label: "Healthy", severity: "success", matches: (job) => job.health === "healthy" },
  { label: "Need attention", severity: "error", matches: needsAttention },
  { label: "Not running", severity: "plain", matches: (job) => ["new", "stopped", "finished"].includes(job.state) },
];

const pageSize = 100;
const columns = ["Job", "State", "Health", "Cluster", "Uptime", "Throughput", "Lag", "Checkpoint", "Flink"];

export function createListPage(redraw) {
  let jobs = null;
  let filter = filters[0];
  let search = "";
  let rowCount = pageSize;
  let focusSelector, scrollTop;

  const createHandler = (applyChange) => (event) => {
    applyChange(event.target);
    redraw();
  };

  const renderFilterTile = (candidate) => {
    const count = jobs.filter(candidate.matches).length;
    return h("button", { class: `tile ${count ? candidate.severity : "plain"}`, "aria-pressed": String(candidate === filter), onclick: createHandler(() => (filter = candidate)) },
      h("span", { class: "label" }, candidate.label), h("span", { class: "value" }, String(count)));
  };

  function render(projects) {
    if (!jobs) return null;
    const formatName = (job) => (projects.length > 1 ? `${job.project}/${job.job}` : job.job);
    const matches = jobs.filter((job) => filter.matches(job) && `${formatName(job)} ${job.cluster}`.toLowerCase().includes(search.trim().toLowerCase()));
    return h("div", { class: "page", "data-key": "list" },
      h("div", { class: "heading" },
        h("h1", {}, "Jobs"),
        h("label", { class: "search" },
          h("input", {
            type: "search", id: "search", value: search, placeholder: "Find a job or cluster", "aria-label": "Find a job or cluster",
            oninput: createHandler(({ value }) => (search = value)),
          }),
          h("kbd", { "aria-hidden": "true" }, "/"))),
      h("div", { class: "tiles", role: "group", "aria-label": "Filter" }, filters.map(renderFilterTile)),
      h("div", { class: "card" },
        h("table", { class: "jobs" },
          h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col", class: name.toLowerCase() }, name)))),
          h("tbody", {}, matches.slice(0, rowCount).map((job) => renderRow(job, formatName(job))))),
        matches.length === 0 && h("p", { class: "empty" }, jobs.length ? "No job matches." : "There are no jobs that you may see."),
        matches.length > rowCount && renderMoreButton(`Show more of ${matches.length} jobs`, createHandler(() => (rowCount *= 4)))));
  }

  async function load(projects) {
    jobs = (await Promise.all(projects.map(async ({ project }) => (await getCached("jobs", { project })).map((job) => ({ ...job, project }))))).flat();
  }

  function leave() {
    const rowKey = document.activeElement.closest("tr")?.dataset.key;
    [focusSelector, scrollTop] = [rowKey ? `tr[data-key="${CSS.escape(rowKey)}"] a` : document.activeElement.id === "search" && "#search", scrollY];
  }

  function enter() {
    if (focusSelector) document.querySelector(focusSelector)?.focus();
    scrollTo({ top: scrollTop });
  }

  return { title: "Jobs", render, load, leave, enter };
}

const renderNote = ({ severity, title, text }) => h("small", { class: severity }, title && title !== "Unhealthy" && `${title}: `, abbreviateError(text));

function renderRow(job, name) {
  const throughput = job.watch.recordsPerSecond;
  const renderCell = (column, content) => h("td", { class: column.toLowerCase(), "data-label": column }, content || renderPlaceholder());
  return h("tr", { "data-key": name },
    h("th", { scope: "row" }, h("a", { href: formatJobLink(job) }, name), listNotices(job).map(renderNote)),
    renderCell("State", renderBadge(job.state)),
    renderCell("Health", [renderHealth(job), job.standby && h("br"), renderStandby(job)]),
    renderCell("Cluster", job.cluster),
    renderCell("Uptime", isRunning(job) && formatElapsed(job.started)),
    renderCell("Throughput", throughput !== null && formatRate(throughput)),
    renderCell("Lag", renderLag(job)),
    renderCell("Checkpoint", job.latestSnapshotTime && formatAge(job.latestSnapshotTime)),
    renderCell("Flink", renderFlinkLink(job, { "aria-label": `Open ${job.job} in Flink` }, "Open")));
}
