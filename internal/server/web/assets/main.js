import { clearToken, getCached, getToken, hasToken } from "./api.js";
import { createAuditPage } from "./audit.js";
import { renderNotice } from "./components.js";
import { clearToasts, closeDialog, showToast } from "./dialogs.js";
import { h, patchChildren } from "./dom.js";
import { capitalize, setServerTime } from "./format.js";
import { createJobPage } from "./job.js";
import { createListPage } from "./list.js";
import { completeSignIn, createSignInPage } from "./sign-in.js";

const pollIntervalMillis = 2000;
const main = document.querySelector("main");

// The list outlives a visit to a job, with its search, scroll position and focus.
let listPage = createListPage(redraw);
let projects = [];
let page, timer;
// pollError is the error of the last poll, or null.
let pollError = null;

function selectPage(signInError) {
  if (!hasToken()) return createSignInPage(redraw, applyRoute, signInError);
  const [path, query] = location.hash.split("?");
  const job = new URLSearchParams(path.replace(/^#\/jobs\//, "job=")).get("job");
  if (job) return createJobPage(redraw, pollServer, new URLSearchParams(query).get("project"), job);
  return path === "#/audit" ? createAuditPage(redraw) : listPage;
}

function showPage(signInError) {
  closeDialog();
  page?.leave?.();
  page = selectPage(signInError);
  pollError = null;
  redraw();
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  page.enter?.();
  pollServer();
}

function resetProjects() {
  clearToasts();
  [projects, listPage] = [[], createListPage(redraw)];
}

async function applyRoute() {
  const token = getToken();
  const errorText = await completeSignIn().then(() => "", (error) => capitalize(error.message));
  if (token !== getToken()) resetProjects();
  showPage(errorText);
  if (errorText && hasToken()) showToast("error", "You are still signed in as before", errorText);
}

function signOut(errorText) {
  clearToken();
  resetProjects();
  if (!errorText) history.replaceState(null, "", location.pathname);
  showPage(errorText);
}

async function pollServer() {
  const polledPage = page;
  clearTimeout(timer);
  if (!document.hidden) {
    let loadError = null;
    try {
      const visibleProjects = hasToken() ? await getCached("projects") : [];
      if (polledPage !== page) return;
      if (!hasToken() && projects.length > 0) return signOut(); // Another tab has signed out.
      if ((projects = visibleProjects).length > 0) setServerTime(projects[0].time);
      await polledPage.load(projects);
    } catch (error) {
      loadError = error;
    }
    if (polledPage !== page) return;
    if (loadError?.status === 401) return signOut("Your token has expired or was revoked.");
    pollError = loadError;
    redraw();
  }
  clearTimeout(timer);
  timer = setTimeout(pollServer, pollIntervalMillis);
}

function redraw() {
  if (!page) return;
  const isOffline = Boolean(pollError) && ![403, 404].includes(pollError.status);
  const projectName = page.project ?? (projects.length === 1 && projects[0].project);
  document.title = [page.title, projectName, "drey"].filter(Boolean).join(" · ");
  main.classList.toggle("stale", isOffline);
  patchChildren(document.querySelector("header.top"), renderTopBar(projectName, isOffline));
  patchChildren(main, h("div", { class: "notices", role: "alert", "data-key": "notices" }, listWarnings().map(renderNotice)), page.render(projects));
}

const listWarnings = () => [
  pollError && (pollError.status && pollError.status < 502
    ? { severity: "error", title: "", text: capitalize(pollError.message) }
    : { severity: "error", title: "No answer from drey serve", text: "this page is out of date, and failed jobs may not be recovered" }),
  ...projects.map(({ project, fileProblem }) =>
    fileProblem && { severity: "warning", title: `The latest change to the job file of ${project} was not applied`, text: fileProblem }),
].filter(Boolean);

const renderTopBar = (projectName, isOffline) => h("div", { class: "bar" },
  h("nav", { "aria-label": "Breadcrumb" },
    h("a", { class: "brand", href: "#/" }, h("img", { src: "logo.svg", alt: "", width: 26, height: 26 }), "drey"),
    projectName && h("a", { class: "breadcrumb", href: "#/" }, projectName),
    hasToken() && page !== listPage && h("span", { class: "breadcrumb", "aria-current": "page" }, page.title)),
  hasToken() && h("div", { class: "session" },
    h("a", { href: "#/audit" }, "Audit log"),
    projects.length > 0 && h("span", { class: "user" }, projects[0].user),
    projects.length > 0 && projects.every(({ role }) => role === "viewer") && h("span", { class: "badge neutral" }, "read-only"),
    h("span", { class: `health ${isOffline ? "error" : "success"}` }, isOffline ? "offline" : "live"),
    h("button", { class: "borderless", "data-key": "sign-out", onclick: () => signOut() }, "Sign out")));

addEventListener("hashchange", applyRoute);
addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && !event.target.matches("input")) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("resize", redraw);
document.addEventListener("visibilitychange", () => page && pollServer());
history.scrollRestoration = "manual";
applyRoute();
