// Draws the job graph from left to right, with each vertex in the column after its last input.
import { h, svg } from "./dom.js";
import { formatRate } from "./format.js";

const [nodeWidth, nodeHeight, columnGap, rowGap, margin] = [210, 68, 44, 14, 2];
const maxNameLength = 22;

export function renderGraph(vertices, bottleneckId) {
  const nodes = new Map();
  const rowCounts = [];
  vertices.forEach((vertex, index) => {
    const inputs = vertex.inputs.map((id) => nodes.get(id)).filter(Boolean);
    const column = Math.max(-1, ...inputs.map((input) => input.column)) + 1;
    const row = (rowCounts[column] = (rowCounts[column] ?? 0) + 1) - 1;
    nodes.set(vertex.id, { vertex, index, inputs, column, x: margin + column * (nodeWidth + columnGap), y: margin + row * (nodeHeight + rowGap) });
  });
  const width = 2 * margin + rowCounts.length * (nodeWidth + columnGap) - columnGap;
  const height = 2 * margin + Math.max(...rowCounts) * (nodeHeight + rowGap) - rowGap;
  const edges = [...nodes.values()].flatMap((node) => node.inputs.map((input) => ({ input, node })));
  const description = edges.map(({ input, node }) => `vertex ${input.index + 1} feeds ${node.index + 1}`).join("; ");
  return h("div", { class: "graph", tabindex: "0", role: "img", "aria-label": `Job graph: ${description || "no edges"}` },
    svg("svg", { width, height }, edges.map(renderEdge), [...nodes.values()].map((node) => renderNode(node, node.vertex.id === bottleneckId))));
}

function renderEdge({ input, node }) {
  const [startY, endY] = [input.y + nodeHeight / 2, node.y + nodeHeight / 2];
  const bendX = node.x - columnGap / 2;
  return svg("path", { d: `M${input.x + nodeWidth} ${startY}H${node.x - columnGap}C${bendX} ${startY} ${bendX} ${endY} ${node.x - 2} ${endY}m-5 -4l5 4l-5 4` });
}

// The table below the graph has each vertex's whole name.
function renderNode({ vertex, index, x, y }, isBottleneck) {
  const name = `${index + 1}. ${vertex.name}`;
  const renderText = (line, className, text) => svg("text", { x: x + 12, y: y + 21 + 18 * line, class: className }, text);
  return svg("g", { class: isBottleneck ? "bottleneck error" : "neutral" },
    svg("rect", { x, y, width: nodeWidth, height: nodeHeight, rx: 8 }),
    renderText(0, "name", name.length > maxNameLength ? `${name.slice(0, maxNameLength - 1)}…` : name),
    renderText(1, "", `parallelism ${vertex.parallelism}, ${formatRate(vertex.recordsPerSecond)}`),
    renderText(2, "state", [isBottleneck && "bottleneck", vertex.busy !== null && `${Math.round(vertex.busy * 100)}% busy`].filter(Boolean).join(", ")));
}
