import { getCached, sendRequest, setToken } from "./api.js";
import { h } from "./dom.js";
import { capitalize } from "./format.js";

const challengeKey = `drey-sign-in:${location.pathname}`;
const pageURL = location.origin + location.pathname;

// A token is checked before it replaces the stored one, so a wrong one signs nobody out.
async function acceptToken(token) {
  await sendRequest("GET", "projects", {}, { token }).catch((error) => {
    throw error.status === 401 ? new Error("That token was not accepted.") : error;
  });
  setToken(token);
}

async function redirectToProvider() {
  const challenge = await sendRequest("POST", "sign-in", {}, { body: { page: pageURL } });
  sessionStorage.setItem(challengeKey, JSON.stringify({ ...challenge, route: location.hash }));
  location.assign(challenge.url);
}

// completeSignIn takes a link's token or the provider's response, and removes it from the address bar.
export async function completeSignIn() {
  const token = new URLSearchParams(location.hash.slice(1)).getAll("token").join(",");
  const response = new URLSearchParams(location.search);
  if (token) {
    history.replaceState(null, "", pageURL);
    await acceptToken(token);
  } else if (response.has("state")) {
    const challenge = JSON.parse(sessionStorage.getItem(challengeKey));
    sessionStorage.removeItem(challengeKey);
    history.replaceState(null, "", pageURL + (challenge?.route ?? ""));
    if (challenge?.state !== response.get("state")) throw new Error("This tab has not begun that sign-in. Sign in again.");
    if (!response.get("code")) throw new Error(`The provider has refused the sign-in: ${response.get("error_description") ?? response.get("error")}`);
    await acceptToken((await sendRequest("POST", "sign-in", {}, { body: { page: pageURL, code: response.get("code"), verifier: challenge.verifier } })).token);
  }
}

export function createSignInPage(redraw, onSignedIn, errorText) {
  let hasProvider = false;
  const showError = (error) => {
    errorText = capitalize(error.message);
    redraw();
  };
  const submitToken = (event) => {
    event.preventDefault();
    acceptToken(event.target.elements.token.value.replace(/\s*,\s*/g, ",").trim()).then(onSignedIn, showError);
  };
  const render = () => h("form", { class: "card sign-in", "data-key": "sign-in", onsubmit: submitToken },
    h("h1", {}, "Sign in"),
    errorText && h("p", { class: "error", role: "alert", "data-key": "error" }, errorText),
    hasProvider && h("button", { type: "button", class: "primary", "data-key": "provider", onclick: () => redirectToProvider().catch(showError) }, "Use single sign-on"),
    h("p", {}, "For a token, run ", h("code", {}, "drey serve token"), " in the job file's directory, as the user who runs ", h("code", {}, "drey serve"), "."),
    h("label", { for: "token" }, "Token"),
    h("input", { id: "token", name: "token", type: "password", autocomplete: "current-password", required: true, autofocus: true }),
    h("button", { class: !hasProvider && "primary" }, "Sign in"));
  return { title: "Sign in", render, load: async () => (hasProvider = (await getCached("sign-in")).oidc) };
}
