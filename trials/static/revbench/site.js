// What every page shares: safe scripted requests, refusals in view, and pages that do not go stale.
import { forgetEnded } from "./storage.js";

export const NO_ANSWER = "The server did not answer. Nothing on this page is lost, so try again.";

let lastForm = {};
let sentAForm = false;

export function csrfToken() {
  // Read afresh each time, because signing in again in another tab changes it.
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}

// The same form sent twice in a row gets the same key, and so the server acts on it once.
function idempotencyKey(path, fields) {
  const content = `${path} ${new URLSearchParams(fields)}`;
  if (content !== lastForm.content) lastForm = { content, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  return lastForm.key;
}

export function showFailure(message) {
  const toast = document.getElementById("request-failed");
  toast.textContent = message;
  toast.hidden = !message;
}

function holdsTheSelection(element) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(element, true);
}

document.addEventListener("htmx:configRequest", ({ detail }) => {
  delete detail.parameters.csrfmiddlewaretoken;
  detail.headers["X-CSRFToken"] = csrfToken();
  if (detail.elt.matches("form")) detail.headers["Idempotency-Key"] = idempotencyKey(detail.path, detail.formData);
});

document.addEventListener("htmx:afterRequest", ({ detail: { successful, xhr } }) => {
  const type = xhr.getResponseHeader("Content-Type") ?? "";
  if (successful || type.includes("json")) return showFailure(""); // The page's own script reads a reply in JSON.
  const explained = type.startsWith("text/plain");
  showFailure(explained ? xhr.responseText : NO_ANSWER);
});

// A part that refreshes itself waits while someone is selecting its text.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target.matches("[hx-trigger^=every]") && holdsTheSelection(detail.target)) detail.shouldSwap = false;
});

// Back may bring a page out of memory as it was before its form was sent, which is no longer how things stand.
document.addEventListener("submit", () => (sentAForm = true));
window.addEventListener("pageshow", ({ persisted }) => persisted && sentAForm && location.reload());

const refusal = document.querySelector("[data-refusal], .errorlist");
if (refusal) {
  refusal.tabIndex = -1;
  refusal.focus({ preventScroll: true });
  refusal.scrollIntoView({ block: "center" });
}

// Someone from a crowd platform who has no answer yet keeps their seat only while one of their pages is open.
const { stillOpenUrl } = document.body.dataset;
if (stillOpenUrl) {
  const headers = () => ({ "HX-Request": "true", "X-CSRFToken": csrfToken() });
  const sayStillOpen = () => fetch(stillOpenUrl, { method: "POST", headers: headers(), keepalive: true }).catch(() => {});
  setInterval(sayStillOpen, 30 * 1000);
  document.addEventListener("visibilitychange", sayStillOpen);
}

forgetEnded().catch(() => {}); // The next page asks again.
