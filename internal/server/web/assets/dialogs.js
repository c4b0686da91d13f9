// The modal dialog and toast notifications.
import { h, patchChildren } from "./dom.js";

const dialog = document.querySelector("dialog");
const toasts = document.querySelector(".toasts");

// openDialog returns a function that redraws the dialog, and reports whether it still shows render.
export function openDialog(render) {
  const content = render();
  dialog.replaceChildren(content);
  dialog.showModal();
  return () => {
    if (content.isConnected) patchChildren(dialog, render());
    return content.isConnected;
  };
}

export function closeDialog() {
  dialog.close();
  dialog.replaceChildren();
}
dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());

// An error stays until the user dismisses it.
export function showToast(severity, title, text) {
  const element = h("div", { class: `toast ${severity}` },
    h("div", {}, h("strong", {}, title), h("p", {}, text)),
    h("button", { class: "borderless", "aria-label": "Dismiss", onclick: () => element.remove() }, "×"));
  toasts.append(element);
  if (severity === "success") setTimeout(() => element.remove(), 10_000);
}

export const clearToasts = () => toasts.replaceChildren();
