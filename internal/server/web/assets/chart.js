import { h, svg } from "./dom.js";
import { formatAge, formatTime } from "./format.js";

const [minSlotCount, slotWidth, height] = [30, 10, 100];

function roundUpAxisMaximum(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [2, 3, 4, 6, 8, 10].map((step) => step * power).find((candidate) => candidate > value);
}

// renderChart draws a bar for each point, the newest on the right. A failed one has the full height.
export function renderChart(title, points, getValue, formatValue) {
  const completed = points.filter((point) => !point.failed);
  const maximum = roundUpAxisMaximum(Math.max(1, ...completed.map(getValue)));
  const slotCount = Math.max(minSlotCount, points.length);
  const failedCount = points.length - completed.length;
  const description = `${title}, up to ${formatValue(maximum)}`;
  const renderBar = (point, i) => {
    const size = point.failed ? height : Math.max(1.5, (getValue(point) / maximum) * height);
    const x = (slotCount - points.length + i) * slotWidth + 1;
    return svg("rect", { x, y: height - size, width: slotWidth - 2, height: size, class: point.failed ? "failed" : "completed" },
      svg("title", {}, `${formatTime(point.time)}: ${point.failed ? "failed" : formatValue(getValue(point))}`));
  };
  return h("section", { class: "card chart" },
    h("header", {}, h("h2", {}, title), completed.length > 0 && h("strong", {}, formatValue(getValue(completed.at(-1))))),
    points.length === 0 ? h("p", { class: "empty" }, "Not measured yet.") : h("div", { class: "plot" },
      h("div", { class: "scale", "aria-hidden": "true" }, h("span", {}, formatValue(maximum)), h("span", {}, formatValue(maximum / 2)), h("span", {}, "0")),
      svg("svg", { viewBox: `0 0 ${slotCount * slotWidth} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": description },
        [0, height / 2, height].map((y) => svg("line", { x1: 0, x2: slotCount * slotWidth, y1: y, y2: y })),
        points.map(renderBar)),
      h("div", { class: "axis" },
        h("span", {}, `the latest ${points.length}`, failedCount > 0 && h("span", { class: "error" }, `, ${failedCount} failed`)),
        h("span", {}, formatAge(points.at(-1).time)))));
}
