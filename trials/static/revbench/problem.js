// Keeps a problem report in this browser until it is sent.
import { forget, keep, kept } from "./storage.js";

const form = document.getElementById("problem-form");
const field = document.getElementById("problem");
const key = form?.getAttribute("action");

export function forgetProblem() {
  if (!form) return;
  field.value = "";
  forget(kept(key));
}

if (form) {
  field.value = kept(key)[0]?.text ?? "";
  if (field.value) form.closest("details").open = true;
  field.addEventListener("input", () => (field.value ? keep(key, { text: field.value }) : forgetProblem()));
  form.addEventListener("htmx:beforeRequest", () => (field.readOnly = true));
  form.addEventListener("htmx:afterRequest", ({ detail }) => {
    field.readOnly = false;
    if (detail.successful) forgetProblem();
  });
}
