// A job's commands. The server's planner describes each one, and rejects it if the job has changed since.
import { createResource, hasToken } from "./api.js";
import { renderChanges } from "./components.js";
import { closeDialog, openDialog, showToast } from "./dialogs.js";
import { h } from "./dom.js";
import { capitalize } from "./format.js";

const retryDelayMillis = 2000;
const roles = ["viewer", "operator", "admin"];
const batchCommands = ["stop", "cancel"];
const isLive = (job) => ["running", "starting"].includes(job.state);

const commands = {
  savepoint: { label: "Savepoint", isAvailable: (job) => job.state === "running" },
  resume: { label: "Resume", path: "restart", isPrimary: true, isAvailable: (job) => job.run > 0 && ["stopped", "failed"].includes(job.state) },
  restart: { label: "Restart", isAvailable: isLive },
  scale: { label: "Scale", isAvailable: (job) => job.run > 0, renderFields: renderScaleFields },
  rollback: { label: "Roll back", isDestructive: true, isAvailable: (job) => job.watch.canRollBack && job.state !== "unknown" },
  stop: { label: "Stop", isDestructive: true, isAvailable: (job) => isLive(job) || job.state === "failed" || job.scheduled },
  cancel: { label: "Cancel run", isDestructive: true, isAvailable: (job) => isLive(job) || job.state === "unknown" },
  restore: { label: "Restore", role: "admin", isDestructive: true },
};

function renderScaleFields(job, parameters, setParameter) {
  return h("div", { class: "fields" },
    h("label", {}, "Parallelism", h("input", { type: "number", name: "parallelism", min: 1, required: true, value: parameters.parallelism, oninput: setParameter })),
    h("label", {}, "Of", h("select", { name: "vertex", oninput: setParameter },
      h("option", { value: "" }, "the whole job"), job.vertices.map((vertex) => h("option", { value: vertex.id }, vertex.name)))));
}

// createCommands calls onChange when a command starts and when it ends.
export function createCommands(client, onChange) {
  let pendingName = null;

  async function executeCommand(job, name, parameters) {
    const { label, path = name } = commands[name];
    const showResult = (severity, outcome, text) => hasToken() && showToast(severity, `${label}: ${outcome}`, `${job.job}: ${text}`);
    pendingName = name;
    onChange();
    await client.post(`/${path}`, parameters).then(
      (response) => showResult("success", "done", response.result ?? response.path),
      (error) => showResult("error", !error.status || error.status > 500 ? "outcome unknown" : "failed", error.message));
    pendingName = null;
    onChange();
  }

  function confirmCommand(job, name, parameters) {
    const { label, path = name, isDestructive, renderFields } = commands[name];
    // The preview holds the parameters that it is for, so that what is confirmed is what was shown.
    const preview = createResource(() => redraw(), async () => {
      const requested = { ...parameters };
      return { ...(await client.get(`/${path}/preview`, requested)), parameters: requested };
    });
    const isCurrent = () => !preview.error && JSON.stringify(preview.value?.parameters) === JSON.stringify(parameters);
    const setParameter = ({ target }) => {
      parameters[target.name] = target.value;
      refreshPreview();
    };
    const submit = (event) => {
      event.preventDefault();
      if (!isCurrent()) return;
      const reason = event.target.elements.reason.value.trim();
      const { run, live, current } = preview.value;
      closeDialog();
      executeCommand(job, name, { ...parameters, reason, run, live, current });
    };
    const redraw = openDialog(() => h("form", { onsubmit: submit },
      h("h2", { id: "question" }, `${label}: ${job.job}`),
      renderFields?.(job, parameters, setParameter),
      h("div", { class: "preview", "aria-live": "polite" }, isCurrent()
        ? [preview.value.effects.map((effect) => h("p", {}, effect)), renderChanges(preview.value.changes)]
        : h("p", { class: preview.error && "error" }, capitalize(preview.error?.message ?? "loading…"))),
      h("label", {}, "Reason, for the audit log", h("input", { name: "reason", maxlength: 250, autocomplete: "off" })),
      h("div", { class: "actions" },
        h("button", { type: "button", autofocus: !renderFields, onclick: closeDialog }, "Close"),
        h("button", { class: isDestructive ? "danger" : "primary", "aria-disabled": String(!isCurrent()) }, label))));
    async function refreshPreview() {
      if (!redraw()) return;
      await preview.refresh(parameters);
      if (preview.error && !(preview.error.status < 500)) setTimeout(refreshPreview, retryDelayMillis);
    }
    refreshPreview();
  }

  // A disabled button would drop the keyboard's focus.
  function renderButton(job, name, { label = commands[name].label, isAvailable = true, parameters = {} } = {}) {
    const { role = "operator", isPrimary } = commands[name];
    const isEnabled = isAvailable && (pendingName === null || (name === "cancel" && pendingName !== name)); // A cancel ends a stop that hangs.
    const isOffered = roles.indexOf(job.role) >= roles.indexOf(role) && (!job.batch || batchCommands.includes(name));
    return isOffered && h("button", {
      "data-key": name, class: isPrimary && isAvailable && "primary", "aria-disabled": String(!isEnabled), "aria-busy": String(pendingName === name),
      onclick: () => isEnabled && confirmCommand(job, name, { ...parameters }),
    }, label);
  }

  const renderToolbar = (job) => Object.entries(commands)
    .filter(([name, { isAvailable }]) => isAvailable && name !== (isLive(job) ? "resume" : "restart"))
    .map(([name, { isAvailable }]) =>
      renderButton(job, name, { isAvailable: isAvailable(job), parameters: name === "scale" ? { parallelism: job.parallelism } : {} }));

  return { renderButton, renderToolbar };
}
