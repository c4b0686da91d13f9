// A job's lag, its bottleneck and the load of its vertices.
import { renderPairs, renderPlaceholder, renderTable } from "./components.js";
import { h } from "./dom.js";
import { capitalize, formatAge, formatDuration, formatRate } from "./format.js";
import { renderGraph } from "./graph.js";

const trendSymbols = { growing: " ↑", shrinking: " ↓" };
const formatSeconds = (seconds) => (seconds === null ? null : formatDuration(seconds * 1000));
const formatShare = (share) => (share === null ? renderPlaceholder() : `${Math.round(share * 100)}%`);

export const renderLag = ({ lag }) =>
  lag && lag.seconds !== null && h("span", { title: formatBacklog(lag) }, formatSeconds(lag.seconds), trendSymbols[lag.trend]);

function formatBacklog({ backlog, trend, backlogGrowth }) {
  if (backlog === null) return "";
  const change = trend in trendSymbols ? `${trend} by ${formatRate(Math.abs(backlogGrowth))}` : trend;
  return [`${backlog.toLocaleString("en")} records`, change].filter(Boolean).join(", ");
}

export function renderDiagnosis(job) {
  const { lag, lagDetail, bottleneck, vertices } = job;
  if (!lag) return h("p", { class: "empty" }, capitalize(lagDetail || "not every task is running"));
  const pairs = [
    ["Lag", formatSeconds(lag.seconds) ?? `unknown: ${lagDetail}`],
    ["Backlog", formatBacklog(lag)],
    ["Watermark", lag.watermarkSeconds !== null && `${formatSeconds(lag.watermarkSeconds)} behind`],
    ["Bottleneck", bottleneck.summary],
    ["Measured", formatAge(lag.measured)],
  ];
  const listCells = (vertex, index) => [
    h("div", { class: "text" }, `${index + 1}. ${vertex.name}`), String(vertex.parallelism), formatRate(vertex.recordsPerSecond),
    ...[vertex.busy, vertex.maxBusy, vertex.backPressured].map(formatShare),
  ];
  return [
    renderPairs(pairs),
    vertices.length > 0 && renderGraph(vertices, bottleneck.vertexId),
    h("div", { class: "vertices" }, renderTable("Vertices", ["Vertex", "Parallelism", "Records", "Busy", "Busiest", "Back-pressured"], vertices.map(listCells))),
  ];
}
