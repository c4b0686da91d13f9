import { createResource, get } from "./api.js";
import { formatJobLink, renderBadge, renderMoreButton, renderNotice, renderSection, renderTable } from "./components.js";
import { h } from "./dom.js";
import { formatTime } from "./format.js";

const [pageSize, maxEntryCount] = [50, 1000];
// The log is read from every job's journal, which is too slow for each poll.
const refreshIntervalMillis = 30_000;

export function createAuditPage(redraw) {
  let [projects, failures] = [[], []];
  let limit = pageSize;
  const entries = createResource(redraw, async () => {
    const results = await Promise.allSettled(projects.map(async ({ project }) => (await get("audit", { project, limit })).map((entry) => ({ ...entry, project }))));
    if (results.length > 0 && results.every((result) => result.reason)) throw results[0].reason;
    failures = results.flatMap(({ reason }, i) => (reason ? { severity: "error", title: `Without ${projects[i].project}`, text: reason.message } : []));
    return results.flatMap((result) => result.value ?? []).sort((a, b) => Date.parse(b.time) - Date.parse(a.time)).slice(0, limit);
  });
  const refresh = () => entries.refresh(limit, Math.floor(Date.now() / refreshIntervalMillis));
  const showOlder = () => {
    limit += pageSize;
    refresh();
  };

  const listCells = (entry) => [
    formatTime(entry.time),
    [projects.length > 1 && h("small", {}, entry.project), entry.job && h("a", { href: formatJobLink(entry) }, entry.job)],
    [entry.by, h("small", {}, entry.source)],
    h("div", { class: "text" }, h("strong", {}, entry.action), " ", entry.summary, entry.reason && h("small", {}, `Reason: ${entry.reason}`)),
    h("div", { class: "text" }, renderBadge(entry.result), entry.detail !== entry.summary && h("small", {}, entry.detail)),
  ];

  const render = () => h("div", { class: "page", "data-key": "audit" },
    h("h1", {}, "Audit log"),
    h("div", { class: "notices" }, failures.map(renderNotice)),
    h("div", { class: "card audit" }, renderSection(entries, "Nothing has been changed yet.", (value) => [
      renderTable("Changes", ["Time", "Job", "By", "Change", "Result"], value.map(listCells)),
      value.length >= limit && limit < maxEntryCount && renderMoreButton("Show older changes", showOlder),
    ])));

  function load(visibleProjects) {
    projects = visibleProjects;
    refresh();
  }

  return { title: "Audit log", render, load };
}
