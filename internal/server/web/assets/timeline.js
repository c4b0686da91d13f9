// Draws runs from left to right, each joined to the snapshot that it resumed from.
import { getSeverity } from "./components.js";
import { h, svg } from "./dom.js";
import { formatDuration, formatSnapshotName, getServerTime } from "./format.js";

const [barTop, barHeight, minBarWidth, gap, margin, height] = [40, 44, 84, 76, 2, 128];
const middle = barTop + barHeight / 2;

export const getRunDuration = (run) => (run.ended ? Date.parse(run.ended) : getServerTime()) - Date.parse(run.started);

// A run may last seconds or months, so its share of the spare width is logarithmic in its duration.
const getWeight = (run) => Math.ceil(Math.log2(2 + Math.max(0, getRunDuration(run)) / 5000));
const getGapBefore = (run, i) => (run.restoredFrom ? gap : i && gap / 3);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export function renderTimeline(newestFirst, availableWidth) {
  const bars = new Map();
  const runs = newestFirst.toReversed();
  const spareWidth = Math.max(0, availableWidth - 2 * margin - runs.length * minBarWidth - sum(runs.map(getGapBefore)));
  const widthPerWeight = spareWidth / sum(runs.map(getWeight));
  let x = margin;
  runs.forEach((run, i) => {
    x += getGapBefore(run, i);
    bars.set(run.run, { run, left: x, right: (x += minBarWidth + Math.floor(widthPerWeight * getWeight(run))) });
  });
  const width = x + margin;
  const description = runs.map((run) => `run ${run.run}, ${run.state}${run.parent ? `, resumed from run ${run.parent}` : ""}`).join("; ");
  return h("div", { class: "timeline", tabindex: "0", role: "img", "aria-label": `Timeline: ${description}` },
    svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` },
      [...bars.values()].map((bar) => renderLink(bar, bars.get(bar.run.parent))),
      [...bars.values()].map(renderRun)));
}

function renderRun({ run, left, right }) {
  const renderText = (y, className, content) => svg("text", { x: (left + right) / 2, y, class: className }, content);
  return svg("g", { class: `run ${getSeverity(run.state)} ${run.state}` },
    svg("rect", { x: left, y: barTop, width: right - left, height: barHeight, rx: 8 }),
    renderText(middle - 3, "name", `Run ${run.run}`),
    renderText(middle + 13, "state", run.state),
    renderText(barTop + barHeight + 19, "purpose", run.purpose),
    renderText(barTop + barHeight + 35, "muted", formatDuration(getRunDuration(run))));
}

function renderLink({ run, left }, parent) {
  if (!run.restoredFrom) return null;
  const x = left - gap / 2;
  let path = `M${x} ${middle}`;
  if (parent?.right === left - gap) path = `M${parent.right} ${middle}`;
  else if (parent) path = `M${parent.right - 16} ${barTop}v-14q0 -10 10 -10H${x - 10}q10 0 10 10V${middle}`;
  return svg("g", { class: "link" },
    svg("path", { d: `${path}H${left - 2}m-5 -4l5 4l-5 4` }),
    svg("path", { class: "snapshot", d: `M${x} ${middle - 7}l7 7l-7 7l-7 -7z` }),
    svg("text", { x, y: middle + 23 }, formatSnapshotName(run.restoredFrom).slice(0, 11)));
}
