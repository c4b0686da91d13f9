import { createResource } from "./api.js";
import { renderBadge, renderCard, renderMoreButton, renderSection, renderTable } from "./components.js";
import { h } from "./dom.js";
import { formatBytes, formatTime } from "./format.js";

const [pageSize, maxRunCount] = [5, 1000];
// A listing verifies every snapshot, so it does not follow each checkpoint.
const refreshIntervalMillis = 30_000;

// The clipboard API is missing on a page without TLS, where the path is only selected.
function copyPath({ target }) {
  const path = target.closest("tr").querySelector("code");
  getSelection().selectAllChildren(path);
  navigator.clipboard?.writeText(path.textContent);
}

export function createSnapshotCard(redraw, client, commands) {
  let runCount = pageSize;
  const snapshots = createResource(redraw, () => client.get("/snapshots", { runs: runCount }));
  const refresh = (job) => snapshots.refresh(runCount, job.record, job.watch.activity, Math.floor(Date.now() / refreshIntervalMillis));

  const listCells = (job, snapshot) => [
    h("div", { class: "text" }, h("code", {}, snapshot.path), snapshot.problem && h("small", { class: "error" }, snapshot.problem)),
    [snapshot.kind, " ", snapshot.latest && renderBadge("latest"), !snapshot.whole && renderBadge("damaged")],
    [formatTime(snapshot.time), h("small", {}, `run ${snapshot.run}, ${formatBytes(snapshot.size)}`)],
    h("div", { class: "actions" },
      h("button", { onclick: copyPath }, "Copy path"),
      commands.renderButton(job, "restore", { isAvailable: snapshot.whole, parameters: { from: `run ${snapshot.run}, ${snapshot.path.split("/").pop()}` } })),
  ];

  function render(job) {
    const showOlder = () => {
      runCount += pageSize;
      refresh(job);
    };
    return renderCard("Snapshots", null, [
      renderSection(snapshots, `None in the latest ${runCount} runs.`, (value) =>
        renderTable("List of snapshots", ["Path", "Kind", "Taken", "Actions"], value.map((snapshot) => listCells(job, snapshot)))),
      job.run > runCount && runCount < maxRunCount && renderMoreButton("Show older snapshots", showOlder),
    ]);
  }

  return { refresh, render };
}
