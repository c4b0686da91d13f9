// Components that several pages share.
import { formatQuery } from "./api.js";
import { h } from "./dom.js";
import { capitalize, formatDuration, getServerTime } from "./format.js";

const severities = {
  running: "success", healthy: "success", starting: "pending", held: "pending", stopping: "pending",
  failed: "error", lost: "error", unhealthy: "warning", unknown: "warning",
  ready: "success", missing: "warning", unreachable: "warning",
  done: "success", unfinished: "pending", latest: "success", damaged: "error",
};
export const getSeverity = (state) => severities[state] ?? "neutral";

export const renderPlaceholder = () => h("span", { class: "placeholder", role: "img", "aria-label": "none" }, "–");
export const renderBadge = (state) => h("span", { class: `badge ${getSeverity(state)}` }, state);
export const renderHealth = (job) => (job.health ? h("span", { class: `health ${getSeverity(job.health)}` }, job.health) : renderPlaceholder());
export const renderStandby = (job) =>
  job.standby && h("span", { class: `health ${getSeverity(job.standby)}` }, `standby ${job.standby}`);
export const formatJobLink = ({ project, job }) => `#/jobs/${encodeURIComponent(job)}?${formatQuery({ project })}`;
export const isRunning = (job) => job.state === "running" && job.started;

export const needsAttention = (job) =>
  job.watch.looked && (["failed", "unknown"].includes(job.state) || ["unhealthy", "unknown"].includes(job.health));

// job.url comes from a cluster and is untrusted, so only an HTTP(S) URL becomes a link.
export const renderFlinkLink = (job, attributes, ...content) =>
  /^https?:\/\//i.test(job.url) &&
  h("a", { ...attributes, href: `${job.url}/#/job/running/${job.flinkJobId}/overview`, target: "_blank", rel: "noreferrer" },
    content, h("span", { "aria-hidden": "true" }, " ↗"));

// listNotices returns a job's notices, the most urgent first.
export function listNotices(job) {
  const { activity, autoscaler, problem, recovery } = job.watch;
  const delayMillis = recovery.nextAttempt && Date.parse(recovery.nextAttempt) - getServerTime();
  const attempt = `attempt ${recovery.attempts + 1} of ${recovery.budget}`;
  const detail = { severity: getSeverity(job.state === "running" ? "starting" : job.state), text: job.detail };
  return [
    activity && { severity: "pending", title: "In progress", text: activity },
    recovery.gaveUp && { severity: "error", title: "Manual action required", text: recovery.gaveUp },
    delayMillis > 0 && { severity: "warning", title: `Next recovery in ${formatDuration(delayMillis)}`, text: attempt },
    problem && !recovery.gaveUp && { severity: "warning", title: "Will retry", text: problem },
    job.healthDetail && { severity: "warning", title: job.health === "unhealthy" ? "Unhealthy" : "Health unknown", text: job.healthDetail },
    job.detail && !recovery.gaveUp.includes(job.detail) && { ...detail, title: job.state === "failed" ? "Cause" : "" },
    getSeverity(job.standby) === "warning" && { severity: "warning", title: "No standby", text: job.standbyDetail },
    autoscaler?.limited && { severity: "warning", title: "Cannot scale further", text: autoscaler.detail },
    autoscaler?.recommendation.length > 0 && !activity && { severity: "neutral", title: "Recommendation", text: autoscaler.detail },
    !job.inFile && job.watch.looked && { severity: "neutral", title: "", text: "not in the job file" },
  ].filter(Boolean);
}

export const renderNotice = ({ severity, title, text }) =>
  h("p", { class: `notice ${severity}` }, title && h("strong", {}, title), h("span", {}, text));

export const renderCard = (title, toolbar, content) =>
  h("section", { class: "card", "data-key": title }, h("header", {}, h("h2", {}, title), toolbar), content);

// renderSection shows a resource. After a failed request it keeps the last value below the error.
export function renderSection({ value, error }, emptyText, renderValue) {
  const renderText = (text) => h("p", { class: "empty" }, text);
  if (value === undefined && !error) return renderText("Loading…");
  return [
    error && h("p", { class: "empty error", "data-key": "error" }, capitalize(error.message)),
    value !== undefined && (value === null || value.length === 0 ? renderText(emptyText) : renderValue(value)),
  ];
}

// renderTable takes each row as a list of cells, of which the first is its header.
export const renderTable = (label, columns, rows) =>
  h("div", { class: "scroll", tabindex: "0", role: "region", "aria-label": label }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", {}, rows.map(([first, ...rest]) => h("tr", {}, h("th", { scope: "row" }, first), rest.map((cell) => h("td", {}, cell)))))));

export const renderPairs = (pairs) => h("dl", {}, pairs.filter(([, value]) => value).map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]));
export const renderChanges = (changes) => changes.length > 0 && h("ul", { class: "changes" }, changes.map((change) => h("li", {}, change)));
export const renderMoreButton = (label, onclick) => h("footer", { "data-key": "more" }, h("button", { onclick }, label));
