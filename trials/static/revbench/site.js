// What every page shares: CSRF for scripted requests, and making their failures visible.

export function csrfToken() {
  // Read afresh each time, because signing in again in another tab changes it.
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}

function showFailure(message) {
  const toast = document.getElementById("request-failed");
  toast.textContent = message;
  toast.hidden = !message;
}

document.addEventListener("htmx:configRequest", ({ detail }) => {
  delete detail.parameters.csrfmiddlewaretoken;
  detail.headers["X-CSRFToken"] = csrfToken();
});

document.addEventListener("htmx:afterRequest", ({ detail: { successful, xhr } }) => {
  if (successful) return showFailure("");
  const explained = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  showFailure(explained ? xhr.responseText : "The server did not answer. Nothing on this page is lost, so try again.");
});
